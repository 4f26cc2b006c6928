//! A database with Duta's tables: making or migrating them, and the keys that it holds.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::Keyring;

use super::history::History;
use super::pool::{Fault, Pool, Result, Session};
use super::sql::sql;
use super::{DatabaseUrl, hosts};
use crate::{FORMAT, OpenError};

/// The SQL that takes a database from each format version to the next, starting at an empty one.
const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("schema.sql"), include_str!("format_2.sql")];
/// The advisory lock that replicas take turns under: "Duta" in ASCII.
const MIGRATION_LOCK: i64 = 0x4475_7461;
/// For a first answer, so that a wrong address is soon told.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
/// For a migration or a copy, whose statements can be long.
const PATIENCE: Duration = Duration::from_secs(3600);

/// A PostgreSQL database in the current format, for an operator's command or a replica to use.
pub struct Database {
    pub(super) url: DatabaseUrl,
    pub(super) pool: Pool,
}

impl Database {
    /// Connects, and makes or migrates the tables if need be.
    pub async fn open(url: &DatabaseUrl) -> std::result::Result<Self, OpenError> {
        let (database, found) = Self::connect(url, None).await?;
        database.brought_up_from(found).await
    }

    /// Connects to a database that a server has used, and changes nothing in it. An old primary is
    /// passed over or refused, as it is by a replica.
    pub async fn existing(url: &DatabaseUrl) -> std::result::Result<Self, OpenError> {
        let history = History::for_operator(url);
        hosts::survey(url, &history).await;
        let (database, found) = Self::connect(url, Some(&history)).await?;
        match database.is_used(found).await? {
            true => database.readable(found),
            false => Err(database.failure("no Duta server has used it, or it has been emptied")),
        }
    }

    /// Its keys, after `change`. If it has none yet, it gets `first`, or else new ones.
    pub async fn keys(
        &self,
        first: Option<Keyring>,
        change: impl FnOnce(&mut Keyring),
    ) -> std::result::Result<Keyring, OpenError> {
        let first = first.unwrap_or_else(Keyring::generate).encode();
        let changed = async {
            let mut session = self.pool.session().await?;
            let lock = "INSERT INTO duta_keys (document) VALUES ($1) ON CONFLICT (only_row)
                        DO UPDATE SET document = duta_keys.document RETURNING document";
            let locked = session.pipeline(&[sql(BEGIN), sql(HOLD), sql(lock).bind(first)]).await?;
            let document = locked.concat().pop().map(|row| row.try_get::<_, Vec<u8>>(0));
            let Some((mut keys, _)) = Keyring::decode(&document.transpose()?.unwrap_or_default())
            else {
                session.discard();
                return Err(Fault::Unreachable("the keys in duta_keys are damaged".to_owned()));
            };
            change(&mut keys);
            let update = sql("UPDATE duta_keys SET document = $1").bind(keys.encode());
            session.pipeline(&[update, sql("COMMIT")]).await.map(|_| keys)
        };
        changed.await.map_err(|fault| self.failure(fault))
    }

    pub(super) fn failure(&self, reason: impl fmt::Display) -> OpenError {
        OpenError::of(&self.url, reason)
    }

    /// Makes or migrates the tables, which have the format `found`.
    pub(super) async fn brought_up_from(
        self,
        mut found: u32,
    ) -> std::result::Result<Self, OpenError> {
        if found < FORMAT {
            found = self.migrate().await.map_err(|fault| self.failure(fault))?;
        }
        self.readable(found)
    }

    /// Whether it has more than bare tables, such as a restore that failed leaves behind.
    pub(super) async fn is_used(&self, format: u32) -> std::result::Result<bool, OpenError> {
        if !(1..=FORMAT).contains(&format) {
            return Ok(format > 0);
        }
        let any = "SELECT WHERE EXISTS (SELECT FROM duta_keys) OR EXISTS (SELECT FROM duta_tasks)";
        let found = self.pool.query(sql(any)).await.map_err(|fault| self.failure(fault))?;
        Ok(!found.is_empty())
    }

    /// Returns its format too.
    pub(super) async fn connect(
        url: &DatabaseUrl,
        history: Option<&Arc<History>>,
    ) -> std::result::Result<(Self, u32), OpenError> {
        let pool =
            Pool::new(url, 1, PATIENCE, history).map_err(|fault| OpenError::of(url, fault))?;
        let database = Self { url: url.clone(), pool };
        let asking = async { format_of(&mut database.pool.session().await?).await };
        let found = tokio::time::timeout(FIRST_PATIENCE, asking).await;
        let found = found.map_err(|_| database.failure("it does not answer"))?;
        let found = found.map_err(|fault| database.failure(fault))?;
        Ok((database, found))
    }

    fn readable(self, found: u32) -> std::result::Result<Self, OpenError> {
        match found > FORMAT {
            true => Err(OpenError::Newer { store: self.url.to_string(), found }),
            false => Ok(self),
        }
    }

    /// Returns the format that the database then has.
    async fn migrate(&self) -> Result<u32> {
        let mut session = self.pool.session().await?;
        let lock = sql("SELECT FROM pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK);
        session.pipeline(&[sql(BEGIN), sql(HOLD), lock]).await?;
        // Another replica may have come first.
        let found = format_of(&mut session).await?;
        for migration in MIGRATIONS.get(found as usize..).unwrap_or_default() {
            session.client()?.batch_execute(migration).await?;
        }
        let record = sql("UPDATE duta_format SET version = $1 WHERE version < $1");
        session.pipeline(&[record.bind(FORMAT.cast_signed()), sql("COMMIT")]).await?;
        Ok(found.max(FORMAT))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({})", self.url)
    }
}

pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// For a transaction that takes locks. It is synced whatever the server's default, and a process
/// that is paused in it is soon cut off: by the timeout, or else by its name.
pub(super) const HOLD: &str = "
    SELECT set_config('idle_in_transaction_session_timeout', '3s', true),
           set_config('application_name', 'duta writing', true),
           set_config('jit', 'off', true),
           CASE current_setting('synchronous_commit')
               WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";

/// Zero if there are no tables. Any that are further along the search path are another Duta's.
pub(super) async fn format_of(session: &mut Session<'_>) -> Result<u32> {
    let exists =
        "SELECT FROM pg_tables WHERE tablename = 'duta_format' AND schemaname = current_schema";
    if session.query(&sql(exists)).await?.is_empty() {
        return Ok(0);
    }
    let found = session.query(&sql("SELECT version FROM duta_format")).await?.pop();
    Ok(found.map_or(Ok(0), |row| row.try_get::<_, i32>(0))?.cast_unsigned())
}
