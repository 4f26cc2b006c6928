//! What an operator can do with a store that is damaged or gone: back up what is left, or run `duta accept-loss`.

use std::path::Path;

use duta_store::{AcceptedLoss, DatabaseUrl, SalvageReport, StoreLocation};

use crate::error::CommandError;
use crate::output::{counted, say};

pub(crate) const KEEP_IT_SAFE: &str =
    "It holds the server's private keys and its callers' content: keep it safe.";

/// The exit code of a backup that was written, but of a damaged store. A script that keeps only the
/// latest backups must not take it for a whole one.
const INCOMPLETE: u8 = 3;

/// If the store is damaged, saves what is readable to `file`, and fails with what is not.
pub(crate) async fn salvage_if_damaged(
    from: &StoreLocation,
    file: &Path,
) -> Result<(), CommandError> {
    let StoreLocation::Directory(directory) = from else { return Ok(()) };
    let salvage = duta_store::salvage(directory, file).await?;
    let Some(SalvageReport { tasks, damage, losses }) = salvage else { return Ok(()) };
    duta_trust::gitignore::ignore_file(file);
    let file = file.display();
    say(format_args!("Copied {} to {file}.\n{KEEP_IT_SAFE}", counted(tasks, "task")));
    let losses = match losses.is_empty() {
        true => "Nothing is known to be missing from the backup.".to_owned(),
        false => format!("These could not be saved:\n- {}", losses.join("\n- ")),
    };
    let problem = format!(
        "the store in {from} is damaged: {damage}. {losses}\n\
         To serve what was saved, stop the server, move {from} aside, and run \
         `duta restore {file} --data-dir {from}`."
    );
    Err(CommandError { text: problem, exit_code: INCOMPLETE })
}

pub(crate) async fn accept(
    directory: &Path,
    database: Option<&DatabaseUrl>,
) -> Result<(), CommandError> {
    let store = database.map_or_else(|| directory.display().to_string(), DatabaseUrl::to_string);
    let risk = "A message whose task is lost can take effect again.";
    say(match duta_store::accept_loss(directory, database).await? {
        AcceptedLoss::EmptyStore => format!("There is now an empty store in {store}. {risk}"),
        AcceptedLoss::LostCommits => {
            format!("A server will now go on with {store} as it is. {risk}")
        }
        AcceptedLoss::NewKeys => format!(
            "There are now new keys in {store}. Partners who pinned an old one must accept the new one, \
             and `duta audit verify` needs the old public key for earlier records."
        ),
        AcceptedLoss::Nothing => {
            format!("No loss keeps a server from {store}. Nothing is changed.")
        }
    });
    Ok(())
}
