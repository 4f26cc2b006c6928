//! Which PostgreSQL server a connection has reached, and whether a later one has taken its place.

use serde::{Deserialize, Serialize};
use tokio_postgres::Client;

use super::pool::{Fault, Result};

/// The name of a WAL file starts with the timeline. The control file has that only from the first
/// checkpoint after a promotion.
const IDENTIFY: &str = "
    SELECT system_identifier, format('%I.%I', current_database(), coalesce(current_schema, '')),
           CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
           to_regclass('duta_format') IS NOT NULL
    FROM pg_control_system()";

/// A server that takes writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Primary {
    /// Its system identifier, which its standbys share.
    pub(super) system: i64,
    /// Rises with each promotion.
    pub(super) timeline: u32,
    /// The database and the schema that hold the tables.
    pub(super) schema: String,
}

pub(super) enum Identity {
    Primary {
        primary: Primary,
        has_tables: bool,
    },
    Standby,
    /// The server will not say, for this reason, as some hosted ones do not.
    Withheld(String),
}

pub(super) async fn identify(client: &Client) -> Result<Identity> {
    let row = match client.query_typed(IDENTIFY, &[]).await.map_err(Fault::from) {
        Ok(mut rows) => rows.pop(),
        Err(fault) if fault.is_unsupported() => return Ok(Identity::Withheld(fault.to_string())),
        Err(fault) => return Err(fault),
    };
    let Some(row) = row else { return Ok(Identity::Withheld("it has no control file".to_owned())) };
    let Some(timeline) = row.try_get::<_, Option<&str>>(2)? else { return Ok(Identity::Standby) };
    let Ok(timeline) = u32::from_str_radix(timeline, 16) else {
        return Ok(Identity::Withheld(format!("its timeline is {timeline:?}")));
    };
    let primary = Primary { system: row.try_get(0)?, timeline, schema: row.try_get(1)? };
    Ok(Identity::Primary { primary, has_tables: row.try_get(3)? })
}
