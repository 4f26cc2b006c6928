//! The ways in which a statement can fail, told apart by what should be done next.

use std::error::Error as _;
use std::fmt;

use duta_engine::store::StoreError;
use tokio_postgres::error::SqlState;

#[derive(Debug)]
pub(super) enum PgError {
    /// No connection could be had, or none answered. Another try at once would fare no better.
    Unreachable(String),
    Statement(tokio_postgres::Error),
}

pub(super) type Result<T, E = PgError> = std::result::Result<T, E>;

impl PgError {
    /// The class of the error's SQLSTATE, if the database has given one.
    fn class(&self) -> Option<&str> {
        let Self::Statement(error) = self else { return None };
        error.code().and_then(|state| state.code().get(..2))
    }

    /// Whether this connection is at fault, and a new one may serve.
    pub(super) fn is_disconnect(&self) -> bool {
        matches!(self, Self::Statement(_))
            && matches!(self.class(), None | Some("08" | "25" | "57"))
    }

    /// Whether another replica's transaction was in the way.
    pub(super) fn is_conflict(&self) -> bool {
        let Self::Statement(error) = self else { return false };
        let constraint = error.as_db_error().and_then(|error| error.constraint());
        self.class() == Some("40")
            || matches!(
                constraint,
                Some("duta_claimed_once" | "duta_entered_once" | "duta_links_by_chain")
            )
    }

    /// Whether the server lacks a function, or keeps it from this user.
    pub(super) fn is_unsupported(&self) -> bool {
        matches!(self.class(), Some("0A" | "42" | "55"))
    }

    /// Whether a lock did not come in time.
    pub(super) fn is_lock_timeout(&self) -> bool {
        self.class() == Some("55")
    }

    /// Whether the database lacks room or has trouble with its disk.
    pub(super) fn is_out_of_resources(&self) -> bool {
        matches!(self.class(), Some("53" | "58"))
    }
}

impl fmt::Display for PgError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => f.write_str(why),
            // The error's detail is left out, since it can quote a row.
            Self::Statement(error) if let Some(said) = error.as_db_error() => {
                f.write_str(said.message())?;
                f.write_str(match *said.code() {
                    SqlState::INVALID_CATALOG_NAME => "; create it, since Duta makes only its tables",
                    SqlState::INSUFFICIENT_PRIVILEGE => {
                        "; Duta's user needs its own tables, and `GRANT CREATE ON SCHEMA` to make them"
                    }
                    _ => "",
                })
            }
            Self::Statement(error) => match error.source() {
                Some(cause) => write!(f, "{error}: {cause}"),
                None => error.fmt(f),
            },
        }
    }
}

impl From<tokio_postgres::Error> for PgError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Statement(error)
    }
}

impl From<PgError> for StoreError {
    fn from(error: PgError) -> Self {
        // An unreachable database is logged once, by the task that renews the lease.
        if matches!(error, PgError::Statement(_)) && !error.is_disconnect() {
            tracing::error!("the database refused a statement: {error}");
        }
        Self(error.to_string())
    }
}
