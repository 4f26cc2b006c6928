//! Removing all of one caller's tasks, beside any server.

use duta_engine::{ANONYMOUS, ERASED};
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;
use tokio::task::spawn_blocking;

use crate::copy::finished;
use crate::postgres::Database;
use crate::{Amendment, Location, OpenError, amend, sqlite};

/// How many tasks one commit deletes, since a server's own commits may wait for it.
pub(crate) const BATCH: u32 = 2000;

/// How long to wait for those who keep the files from being written anew.
pub(crate) const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

/// Whose tasks are to go.
pub(crate) struct Erasure(pub(crate) String);

impl Erasure {
    pub(crate) fn is_of_anonymous(&self) -> bool {
        self.0 == ANONYMOUS
    }

    /// The audit record of a commit that deletes so many.
    pub(crate) fn record(&self, tasks: u64) -> Vec<u8> {
        let (time, caller, count) = (Timestamp::now(), &*self.0, Some(tasks));
        let (operation, outcome) = ("EraseCaller", "erased");
        AuditRecord { time, caller, operation, outcome, count, ..AuditRecord::default() }.line()
    }
}

/// Deletes the tasks of the caller with this name, and returns how many there were. Each that had
/// not ended leaves an [`ErasedTask`](duta_engine::ErasedTask), for a server to act on.
pub async fn erase(at: &Location, caller: &str) -> Result<u64, OpenError> {
    let erasure = Erasure(caller.to_owned());
    match at.clone() {
        Location::Directory(directory) => {
            finished(spawn_blocking(move || sqlite::erase(&directory, &erasure))).await
        }
        Location::Database(url) => Database::existing(&url).await?.erase(&erasure).await,
    }
}

/// Erases the audit records and the quota of the caller with this name, and returns how many records
/// those were.
pub async fn erase_name(at: &Location, caller: &str) -> Result<u64, OpenError> {
    let name = caller.to_owned();
    let count = match at.clone() {
        Location::Directory(directory) => {
            finished(spawn_blocking(move || sqlite::erase_name(&directory, &name))).await?
        }
        Location::Database(url) => Database::existing(&url).await?.erase_name(caller).await?,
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

/// Writes the store's files anew, so that nothing is left in them of what was ever deleted.
pub async fn scrub(at: &Location) -> Result<(), OpenError> {
    match at.clone() {
        Location::Directory(directory) => {
            finished(spawn_blocking(move || sqlite::scrub(&directory))).await
        }
        Location::Database(url) => Database::existing(&url).await?.scrub().await,
    }
}
