//! Whether a replica may start on a database, given what its data directory remembers.

use std::path::Path;
use std::sync::Arc;

use duta_trust::KeyFile;

use super::database::Database;
use super::history::DatabaseHistory;
use super::hosts;
use super::url::DatabaseUrl;
use crate::{AcceptedLoss, OpenError};

/// What the operator is told about a database that has been emptied.
const EMPTIED_ADVICE: &str = "it is empty, though a server with this data directory has kept tasks there. \
    A message whose task is lost could take effect again.\n\
    - If the URL leads to the wrong server or schema, correct it.\n\
    - To restore a backup, run `duta restore FILE`, or use PostgreSQL's own tools.\n\
    - To start afresh, run `duta accept-loss`.\n\
    Give those commands the server's --config, or its --database and --data-dir.";

impl Database {
    /// As [`Self::open`], but an old primary is refused, and so is a database that has been emptied.
    pub(super) async fn open_checked(
        url: &DatabaseUrl,
        history: &Arc<DatabaseHistory>,
    ) -> Result<Self, OpenError> {
        hosts::check_all(url, history).await;
        let (database, format) = Self::connect(url, Some(history)).await?;
        if history.was_used() && !database.is_used(format).await? {
            return Err(database.failure(EMPTIED_ADVICE));
        }
        database.migrated_from(format).await
    }
}

pub(crate) async fn accept_loss(
    url: &DatabaseUrl,
    directory: &Path,
) -> Result<AcceptedLoss, OpenError> {
    let (database, format) = Database::connect(url, None).await?;
    let history = DatabaseHistory::new(url, Some(directory));
    hosts::check_all(url, &history).await;
    let checked = Database::connect(url, Some(&history)).await;
    let is_emptied = history.was_used() && !database.is_used(format).await?;
    if !is_emptied && !history.has_refused() {
        return checked.map(|_| AcceptedLoss::Nothing);
    } else if !is_emptied && checked.is_ok() {
        // Another of the URL's hosts is the new primary.
        return Ok(AcceptedLoss::Nothing);
    }
    if is_emptied {
        database.migrated_from(format).await?.keys(KeyFile::read(directory)?, |_| {}).await?;
    }
    let forgotten = history.forget_primary();
    forgotten.map_err(|error| OpenError::Directory { path: directory.to_owned(), error })?;
    Ok(if is_emptied { AcceptedLoss::EmptyStore } else { AcceptedLoss::LostCommits })
}
