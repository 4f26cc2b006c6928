//! Erasing one caller's data, while servers may be using the store.

use duta_engine::ERASED;
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;

use super::documents::amend;
use super::{StoreLocation, blocking};
use crate::maintenance::CallerErasure;
#[cfg(feature = "postgres")]
use crate::postgres::Database;
use crate::{Amendment, OpenError, sqlite};

/// Deletes the tasks of the caller with this name, and returns how many there were. Each task that
/// had not ended leaves an [`ErasedTask`](duta_engine::ErasedTask), for a server to act on.
pub async fn erase(at: &StoreLocation, caller: &str) -> Result<u64, OpenError> {
    let erasure = CallerErasure(caller.to_owned());
    match at.clone() {
        StoreLocation::Directory(directory) => {
            blocking(move || sqlite::erase(&directory, &erasure)).await
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.erase(&erasure).await,
    }
}

/// Erases the audit records and the spending of the caller with this name, and returns how many
/// records were erased.
pub async fn erase_name(at: &StoreLocation, caller: &str) -> Result<u64, OpenError> {
    let name = caller.to_owned();
    let count = match at.clone() {
        StoreLocation::Directory(directory) => {
            blocking(move || sqlite::erase_name(&directory, &name)).await?
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.erase_name(caller).await?,
    };
    let record = AuditRecord {
        time: Timestamp::now(),
        caller: ERASED,
        operation: "EraseRecords",
        outcome: "erased",
        count: Some(count),
        ..AuditRecord::default()
    };
    amend(at, Amendment { audit: record.line(), ..Amendment::default() }).await.map(|_| count)
}

/// Rewrites the store's files, so that no deleted data is left in them.
pub async fn scrub(at: &StoreLocation) -> Result<(), OpenError> {
    match at.clone() {
        StoreLocation::Directory(directory) => blocking(move || sqlite::scrub(&directory)).await,
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(&url).await?.scrub().await,
    }
}
