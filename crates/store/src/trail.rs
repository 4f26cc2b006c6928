//! Reading a store's audit trail whole, beside any server.

use std::io;

use duta_trust::Keyring;
use duta_trust::audit::{AuditFilter, ExportWriter};

use crate::postgres::Database;
use crate::sqlite::Snapshot;
use crate::{Location, OpenError};

/// Passes `out` each line of an export of the trail as it is at one moment, and returns how many
/// records that has. On SQLite this blocks.
pub async fn export_audit(
    from: &Location,
    filter: AuditFilter,
    out: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<u64, OpenError> {
    let unwritten = |error| OpenError::of("the export", error);
    let begin = |keys: Option<&[u8]>| {
        let keys = keys.and_then(Keyring::decode).filter(|(_, is_lacking)| !is_lacking);
        let (keys, _) = keys.ok_or_else(|| OpenError::of(from, "its keys are missing"))?;
        ExportWriter::begin(&keys, filter, out).map_err(unwritten)
    };
    let add = |export: &mut ExportWriter<_>, link| export.add(link).map_err(unwritten);
    let export = match from {
        Location::Directory(directory) => Snapshot::of_directory(directory)?.read_links(begin, add),
        Location::Database(url) => Database::existing(url).await?.read_links(begin, add).await,
    };
    export?.finish().map_err(unwritten)
}
