//! Going on, at an operator's word, with a store that a server refuses for what it has lost.

use std::path::Path;

use tokio::task::spawn_blocking;

use crate::copy::finished;
use crate::{DatabaseUrl, OpenError, postgres, sqlite};

/// What a server will no longer refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepted {
    /// The store was gone, and there is now an empty one.
    EmptyStore,
    /// The store lacks commits that were once acknowledged.
    LostCommits,
    /// The keys were gone, and there are now new ones.
    NewKeys,
    /// Nothing was lost, and nothing is changed.
    Nothing,
}

/// Lets a server with this data directory start on its own store, or on `database`, as that now is.
/// The loss goes on record in the audit trail.
pub async fn accept_loss(
    directory: &Path,
    database: Option<&DatabaseUrl>,
) -> Result<Accepted, OpenError> {
    match database {
        Some(url) => postgres::accept_loss(url, directory).await,
        None => {
            let directory = directory.to_owned();
            finished(spawn_blocking(move || sqlite::accept_loss(&directory))).await
        }
    }
}
