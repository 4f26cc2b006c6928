//! Reads a whole collection of a store's documents, for an operator's command.

use duta_engine::store::{DocumentQuery, StoredDocument};
use duta_store::StoreLocation;

use crate::error::CommandError;

const PAGE: u16 = 500;

/// Gives `take` each document of a collection, the newest first.
pub(crate) async fn read_collection(
    store: &StoreLocation,
    collection: &str,
    only_open: bool,
    mut take: impl FnMut(StoredDocument) -> Result<(), CommandError>,
) -> Result<(), CommandError> {
    let mut query =
        DocumentQuery { collection: collection.to_owned(), only_open, after: None, limit: PAGE };
    loop {
        let page = duta_store::documents(store, &query).await?;
        query.after = page.get(usize::from(PAGE) - 1).map(|last| (last.time, last.key.clone()));
        page.into_iter().try_for_each(&mut take)?;
        if query.after.is_none() {
            return Ok(());
        }
    }
}
