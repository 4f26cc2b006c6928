//! A database with Duta's tables: making or migrating them, the keys that it holds, and whether a
//! replica may start on it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::{KeyFile, Keyring};

use super::error::{PgError, Result};
use super::history::DatabaseHistory;
use super::hosts;
use super::pool::{PgPool, PgSession};
use super::sql::sql;
use super::url::DatabaseUrl;
use super::usage;
use crate::{AcceptedLoss, FORMAT, OpenError};

/// The SQL that takes a database from each format version to the next, starting at an empty one.
const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("schema.sql"), include_str!("format_2.sql")];
/// The advisory lock that lets one replica migrate at a time. It is "Duta" in ASCII.
const MIGRATION_LOCK: i64 = 0x4475_7461;
/// This is short, so that a wrong address is reported soon.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// This is long, because one statement of a migration or a copy can take long.
const LONG_STATEMENT_TIMEOUT: Duration = Duration::from_secs(3600);

/// What the operator is told about a database that has been emptied.
const EMPTIED_ADVICE: &str = "it is empty, though a server with this data directory has kept tasks there. \
    A message whose task is lost could take effect again.\n\
    - If the URL leads to the wrong server or schema, correct it.\n\
    - To restore a backup, run `duta restore FILE`, or use PostgreSQL's own tools.\n\
    - To start afresh, run `duta accept-loss`.\n\
    Give those commands the server's --config, or its --database and --data-dir.";

/// A PostgreSQL database in the current format, for an operator's command or a replica to use.
pub struct Database {
    pub(super) url: DatabaseUrl,
    pub(super) pool: PgPool,
}

impl Database {
    /// Connects, and makes or migrates the tables if need be.
    pub async fn open(url: &DatabaseUrl) -> Result<Self, OpenError> {
        let (database, found) = Self::connect(url, None).await?;
        database.migrated_from(found).await
    }

    /// As [`Self::open`], but an old primary is refused, and so is a database that has been emptied.
    pub(super) async fn open_checked(
        url: &DatabaseUrl,
        history: &Arc<DatabaseHistory>,
    ) -> Result<Self, OpenError> {
        hosts::check_all(url, history).await;
        let (database, format) = Self::connect(url, Some(history)).await?;
        if history.was_used() && !database.is_used(format).await? {
            return Err(database.failure(EMPTIED_ADVICE));
        }
        database.migrated_from(format).await
    }

    /// Connects to a database that a server has used, and changes nothing in it. An old primary is
    /// passed over or refused, as it is by a replica.
    pub async fn existing(url: &DatabaseUrl) -> Result<Self, OpenError> {
        let history = DatabaseHistory::for_operator(url);
        hosts::check_all(url, &history).await;
        let (database, found) = Self::connect(url, Some(&history)).await?;
        match database.is_used(found).await? {
            true => database.readable(found),
            false => Err(database.failure("no Duta server has used it, or it has been emptied")),
        }
    }

    /// Applies `change` to the database's keys and returns them. A database that has no keys yet
    /// gets `first`, or else new ones.
    pub async fn keys(
        &self,
        first: Option<Keyring>,
        change: impl FnOnce(&mut Keyring),
    ) -> Result<Keyring, OpenError> {
        let first = first.unwrap_or_else(Keyring::generate).encode();
        let changed = async {
            let mut session = self.pool.session().await?;
            let lock = "INSERT INTO duta_keys (document) VALUES ($1) ON CONFLICT (only_row)
                        DO UPDATE SET document = duta_keys.document RETURNING document";
            let opening = [sql(BEGIN), sql(LOCKING_SETTINGS), sql(lock).bind(first)];
            let locked = session.pipeline(&opening).await?;
            let document = locked.concat().pop().map(|row| row.try_get::<_, Vec<u8>>(0));
            let Some((mut keys, _)) = Keyring::decode(&document.transpose()?.unwrap_or_default())
            else {
                session.discard();
                return Err(PgError::Unreachable("the keys in duta_keys are damaged".to_owned()));
            };
            change(&mut keys);
            let update = sql("UPDATE duta_keys SET document = $1").bind(keys.encode());
            session.pipeline(&[update, sql("COMMIT")]).await.map(|_| keys)
        };
        changed.await.map_err(|error| self.failure(error))
    }

    pub(super) fn failure(&self, reason: impl fmt::Display) -> OpenError {
        OpenError::database(&self.url, reason)
    }

    /// Makes or migrates the tables, which have the format `found`.
    async fn migrated_from(self, mut found: u32) -> Result<Self, OpenError> {
        if found < FORMAT {
            found = self.migrate().await.map_err(|error| self.failure(error))?;
        }
        self.readable(found)
    }

    /// Whether the database has data, and not just the bare tables that a failed restore leaves.
    async fn is_used(&self, format: u32) -> Result<bool, OpenError> {
        if !(1..=FORMAT).contains(&format) {
            return Ok(format > 0);
        }
        let any = "SELECT WHERE EXISTS (SELECT FROM duta_keys) OR EXISTS (SELECT FROM duta_tasks)";
        let found = self.pool.query(sql(any)).await.map_err(|error| self.failure(error))?;
        Ok(!found.is_empty())
    }

    /// Connects, and returns the database with the format that it has.
    async fn connect(
        url: &DatabaseUrl,
        history: Option<&Arc<DatabaseHistory>>,
    ) -> Result<(Self, u32), OpenError> {
        let pool = PgPool::new(url, 1, LONG_STATEMENT_TIMEOUT, history)
            .map_err(|error| OpenError::database(url, error))?;
        let database = Self { url: url.clone(), pool };
        let asking = async { format_of(&mut database.pool.session().await?).await };
        let found = tokio::time::timeout(FIRST_ANSWER_TIMEOUT, asking).await;
        let found = found.map_err(|_| database.failure("it does not answer"))?;
        let found = found.map_err(|error| database.failure(error))?;
        Ok((database, found))
    }

    fn readable(self, found: u32) -> Result<Self, OpenError> {
        match found > FORMAT {
            true => Err(OpenError::Newer { store: self.url.to_string(), found }),
            false => Ok(self),
        }
    }

    /// Returns the format that the database then has.
    async fn migrate(&self) -> Result<u32> {
        let mut session = self.pool.session().await?;
        let lock = sql("SELECT FROM pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK);
        session.pipeline(&[sql(BEGIN), sql(LOCKING_SETTINGS), lock]).await?;
        // Another replica may have come first.
        let found = format_of(&mut session).await?;
        for migration in MIGRATIONS.get(found as usize..).unwrap_or_default() {
            session.client()?.batch_execute(migration).await?;
        }
        if found < FORMAT {
            session.pipeline(&usage::recount()).await?;
        }
        let record = sql("UPDATE duta_format SET version = $1 WHERE version < $1");
        session.pipeline(&[record.bind(FORMAT.cast_signed()), sql("COMMIT")]).await?;
        Ok(found.max(FORMAT))
    }
}

pub(crate) async fn accept_loss(
    url: &DatabaseUrl,
    directory: &Path,
) -> Result<AcceptedLoss, OpenError> {
    let (database, format) = Database::connect(url, None).await?;
    let history = DatabaseHistory::new(url, Some(directory));
    hosts::check_all(url, &history).await;
    let checked = Database::connect(url, Some(&history)).await;
    let is_emptied = history.was_used() && !database.is_used(format).await?;
    if !is_emptied && !history.has_refused() {
        return checked.map(|_| AcceptedLoss::Nothing);
    } else if !is_emptied && checked.is_ok() {
        // Another of the URL's hosts is the new primary.
        return Ok(AcceptedLoss::Nothing);
    }
    if is_emptied {
        database.migrated_from(format).await?.keys(KeyFile::read(directory)?, |_| {}).await?;
    }
    let forgotten = history.forget_primary();
    forgotten.map_err(OpenError::of_directory(directory))?;
    Ok(if is_emptied { AcceptedLoss::EmptyStore } else { AcceptedLoss::LostCommits })
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({})", self.url)
    }
}

pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// The settings of a transaction that takes locks. Its commit is synced whatever the server's
/// default. If its process is paused, the session is soon ended: by the idle timeout, or else by
/// another replica, which finds it by its application name.
pub(super) const LOCKING_SETTINGS: &str = "
    SELECT set_config('idle_in_transaction_session_timeout', '3s', true),
           set_config('application_name', 'duta writing', true),
           set_config('jit', 'off', true),
           CASE current_setting('synchronous_commit')
               WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";

/// Lifts the server's timeouts, which were set with short transactions in mind, for a long command.
pub(super) const NO_TIMEOUTS: &str = "SELECT set_config('statement_timeout', '0', true),
                                set_config('idle_in_transaction_session_timeout', '0', true)";

/// Operators' commands share one audit chain, so each holds this lock while it adds a link.
pub(super) const LOCK_COMMANDS_CHAIN: &str =
    "SELECT FROM duta_replicas WHERE number = 0 FOR NO KEY UPDATE";

/// The stored format, or zero if there are no tables. Tables further along the search path belong
/// to another Duta.
pub(super) async fn format_of(session: &mut PgSession<'_>) -> Result<u32> {
    let exists =
        "SELECT FROM pg_tables WHERE tablename = 'duta_format' AND schemaname = current_schema";
    if session.query(&sql(exists)).await?.is_empty() {
        return Ok(0);
    }
    let found = session.query(&sql("SELECT version FROM duta_format")).await?.pop();
    Ok(found.map_or(Ok(0), |row| row.try_get::<_, i32>(0))?.cast_unsigned())
}
