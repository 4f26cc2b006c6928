//! Letting a server start on a store that has lost commits, once an operator has agreed.

use std::path::Path;

use super::blocking;
use crate::{AcceptedLoss, DatabaseUrl, OpenError, Sqlite, postgres};

/// Lets a server with this data directory start on its own store, or on `database`, as that store
/// now is. The loss is recorded in the audit trail.
pub async fn accept_loss(
    directory: &Path,
    database: Option<&DatabaseUrl>,
) -> Result<AcceptedLoss, OpenError> {
    if let Some(url) = database {
        return postgres::accept_loss(url, directory).await;
    }
    let directory = directory.to_owned();
    blocking(move || Sqlite::accept_loss(&directory)).await
}
