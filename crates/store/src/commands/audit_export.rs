//! Exporting a store's audit trail, while servers may be using it.

use std::io;

use duta_trust::Keyring;
use duta_trust::audit::{AuditFilter, ExportWriter};

use super::StoreLocation;
use crate::OpenError;
#[cfg(feature = "postgres")]
use crate::postgres::Database;
use crate::sqlite::Snapshot;

/// Exports the trail as it is at one moment, passing each line to `out`. Returns how many records
/// the export has. On SQLite this blocks.
pub async fn export_audit(
    from: &StoreLocation,
    filter: AuditFilter,
    out: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<u64, OpenError> {
    let unwritten = |error| OpenError::database("the export", error);
    let begin = |keys: Option<&[u8]>| {
        let keys = keys.and_then(Keyring::decode).filter(|(_, is_lacking)| !is_lacking);
        let (keys, _) = keys.ok_or_else(|| OpenError::database(from, "its keys are missing"))?;
        ExportWriter::begin(&keys, filter, out).map_err(unwritten)
    };
    let add = |export: &mut ExportWriter<_>, link| export.add(link).map_err(unwritten);
    let export = match from {
        StoreLocation::Directory(directory) => {
            Snapshot::of_directory(directory)?.read_links(begin, add)
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Database(url) => Database::existing(url).await?.read_links(begin, add).await,
    };
    export?.finish().map_err(unwritten)
}
