//! Which PostgreSQL server a connection has reached, and whether a later one has taken its place.

use serde::{Deserialize, Serialize};
use tokio_postgres::Client;

use super::error::{PgError, Result};

/// Reads a server's identity. The timeline is taken from the name of a WAL file, because the
/// control file has it only from the first checkpoint after a promotion.
const IDENTIFY: &str = "
    SELECT system_identifier, format('%I.%I', current_database(), coalesce(current_schema, '')),
           CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
           to_regclass('duta_format') IS NOT NULL
    FROM pg_control_system()";

/// A server that takes writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Primary {
    /// The server's system identifier, which its standbys share.
    pub(super) system: i64,
    /// Rises with each promotion.
    pub(super) timeline: u32,
    /// The database and the schema that hold the tables.
    pub(super) schema: String,
}

pub(super) enum ServerIdentity {
    Primary {
        primary: Primary,
        has_tables: bool,
    },
    Standby,
    /// The server does not report its identity, for this reason. Some hosted servers do not.
    Hidden(String),
}

pub(super) async fn identify(client: &Client) -> Result<ServerIdentity> {
    let row = match client.query_typed(IDENTIFY, &[]).await.map_err(PgError::from) {
        Ok(mut rows) => rows.pop(),
        Err(error) if error.is_unsupported() => {
            return Ok(ServerIdentity::Hidden(error.to_string()));
        }
        Err(error) => return Err(error),
    };
    let Some(row) = row else {
        return Ok(ServerIdentity::Hidden("it has no control file".to_owned()));
    };
    let Some(timeline) = row.try_get::<_, Option<&str>>(2)? else {
        return Ok(ServerIdentity::Standby);
    };
    let Ok(timeline) = u32::from_str_radix(timeline, 16) else {
        return Ok(ServerIdentity::Hidden(format!("its timeline is {timeline:?}")));
    };
    let primary = Primary { system: row.try_get(0)?, timeline, schema: row.try_get(1)? };
    Ok(ServerIdentity::Primary { primary, has_tables: row.try_get(3)? })
}
