//! `duta backup`, `restore`, `migrate` and `erase`.

use std::path::PathBuf;

use clap::Subcommand;
use duta_store::StoreLocation;
use duta_trust::gitignore::ignore_file;

use crate::erase::Erasure;
use crate::error::CommandError;
use crate::loss::{self, KEEP_IT_SAFE};
use crate::output::{counted, note, say};
use crate::store_flags::{StoreFlags, caller_name};

#[derive(Subcommand)]
pub(crate) enum DataCommand {
    /// Copy the tasks and keys to a new file, as they are at one moment; the server may be running
    Backup {
        /// The file to write
        file: PathBuf,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Fill an empty data directory or database from a backup
    Restore {
        /// The backup
        file: PathBuf,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Let a stopped server go on with a store that is gone or has lost commits, or with an old primary
    AcceptLoss(StoreFlags),
    /// Copy a stopped server's SQLite store, whole, to an empty PostgreSQL database
    Migrate(StoreFlags),
    /// Remove all of a caller's tasks and their content, for good; the server may be running
    Erase {
        /// An API key's name, ISSUER#SUBJECT, local, front, console or anonymous
        #[arg(long, value_name = "NAME", value_parser = caller_name)]
        caller: String,
        /// Also remove the caller from payments, evidence, quotas and the audit trail
        #[arg(long)]
        everything: bool,
        /// Do not write the database's files anew, which holds up a server and leaves no remains
        #[arg(long)]
        no_rewrite: bool,
        #[command(flatten)]
        store: StoreFlags,
    },
}

pub(crate) async fn run(command: DataCommand) -> Result<(), CommandError> {
    let (copied, to, advice) = match command {
        DataCommand::Erase { caller, everything, no_rewrite, store } => {
            let left_over = store.resolve(true).map(|(directory, _)| directory.join("duta.db"));
            let store = store.location()?;
            if let (StoreLocation::Database(_), Ok(file)) = (&store, left_over)
                && file.exists()
            {
                let file = file.display();
                note(format_args!("warning: {file} may hold the same tasks; delete it"));
            }
            let rewrites = !no_rewrite;
            return Erasure { store: &store, caller: &caller, everything, rewrites }.run().await;
        }
        DataCommand::AcceptLoss(store) => {
            // The data directory records the last commit, so one that is named may be a replica's.
            let (directory, database) = store.resolve(true)?;
            return loss::accept(&directory, database.as_ref()).await;
        }
        DataCommand::Backup { file, store } => {
            let from = store.location()?;
            loss::salvage_if_damaged(&from, &file).await?;
            let copied = duta_store::backup(&from, &file).await;
            (copied.inspect(|_| ignore_file(&file)), file.display().to_string(), KEEP_IT_SAFE)
        }
        DataCommand::Restore { file, store } => {
            let to = store.location()?;
            let advice = "Work that was done after the backup is unknown to it, and a repeated \
                          message may do it again. Erase callers and revoke accounts again.";
            (duta_store::restore(&file, &to).await, to.to_string(), advice)
        }
        DataCommand::Migrate(store) => {
            let (directory, database) = store.resolve(true)?;
            let to =
                database.ok_or("name the database, with --database or in the configuration")?;
            let advice = "Serve from the database now. The SQLite file is unchanged but retired, and can go.";
            (duta_store::migrate(&directory, &to).await, to.to_string(), advice)
        }
    };
    say(format_args!("Copied {} to {to}.\n{advice}", counted(copied?, "task")));
    Ok(())
}
