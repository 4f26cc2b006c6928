//! Connections, and the ways in which using one can fail.

use std::error::Error as _;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, ManagerConfig, Object, PoolError};
use duta_engine::store::StoreError;
use futures_util::future::{OptionFuture, join_all};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::DatabaseUrl;
use super::history::History;
use super::hosts::Hosts;
use super::sql::Sql;
use super::url::CONNECT_TIMEOUT;

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    tls: MakeRustlsConnect,
    patience: Duration,
    /// While this is true, nothing is waited for.
    away: Option<watch::Receiver<bool>>,
}

/// One connection. It is closed after a failure, since it may be in a transaction or out of step.
pub(super) struct Session<'a> {
    pool: &'a Pool,
    connection: Option<Object>,
}

#[derive(Debug)]
pub(super) enum Fault {
    /// No connection could be had, or none answered. Another try at once would fare no better.
    Unreachable(String),
    Statement(tokio_postgres::Error),
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl Pool {
    /// Nothing is dialled yet. With a `history`, no connection leads to a standby or an old primary.
    pub(super) fn new(
        url: &DatabaseUrl,
        size: usize,
        patience: Duration,
        history: Option<&Arc<History>>,
    ) -> Result<Self> {
        let tls = url.tls().connector().map_err(Fault::Unreachable)?;
        let hosts = Hosts::new(url.hosts().to_vec(), tls.clone(), history.cloned());
        let manager = Manager::from_connect(url.config().clone(), hosts, ManagerConfig::default());
        let mut builder = deadpool_postgres::Pool::builder(manager).max_size(size);
        if let Some(history) = history {
            builder = builder.post_create(check_new(history)).pre_recycle(check_kept(history));
        }
        let connections = builder.build().map_err(|error| Fault::Unreachable(error.to_string()))?;
        Ok(Self { connections, tls, patience, away: None })
    }

    pub(super) fn giving_up_when(self, away: watch::Receiver<bool>) -> Self {
        Self { away: Some(away), ..self }
    }

    pub(super) async fn session(&self) -> Result<Session<'_>> {
        let connection = self.within_patience(self.connections.get()).await?;
        let connection = connection.map_err(|error| match error {
            PoolError::Backend(error) => Fault::Unreachable(Fault::from(error).to_string()),
            PoolError::PostCreateHook(refusal) => Fault::Unreachable(refusal.to_string()),
            other => Fault::Unreachable(other.to_string()),
        })?;
        Ok(Session { pool: self, connection: Some(connection) })
    }

    /// Runs one statement that is safe to repeat.
    pub(super) async fn query(&self, statement: Sql<'_>) -> Result<Vec<Row>> {
        match self.session().await?.query(&statement).await {
            Err(fault) if fault.is_cut() => self.session().await?.query(&statement).await,
            answer => answer,
        }
    }

    /// Checks a connection that is already open, since a pooler may have led it to another server.
    pub(super) async fn check(&self, history: &History) -> Result<()> {
        let mut session = self.session().await?;
        let checked = self.within_patience(history.check(session.client()?)).await;
        checked.flatten().inspect_err(|_| session.discard())
    }

    /// Closes the connections that are not in use. Whatever broke one has likely broken them.
    pub(super) fn clear(&self) {
        self.connections.retain(|_, _| false);
    }

    pub(super) fn close(&self) {
        self.connections.close();
    }

    /// A backend that waits for a lock does not notice that its connection has closed. Left alone,
    /// they would pile up to `max_connections`.
    fn cancel(&self, client: &Client) {
        let (token, tls) = (client.cancel_token(), self.tls.clone());
        tokio::spawn(async move { timeout(CONNECT_TIMEOUT, token.cancel_query(tls)).await });
    }

    async fn within_patience<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut away = self.away.clone();
        let away = OptionFuture::from(
            away.as_mut().map(async |away| away.wait_for(|away| *away).await.map(drop)),
        );
        tokio::select! {
            biased;
            Some(Ok(())) = away => Err(Fault::Unreachable("the database is away".to_owned())),
            done = timeout(self.patience, work) => done.map_err(|_| {
                Fault::Unreachable(format!("no answer within {} s", self.patience.as_secs()))
            }),
        }
    }
}

fn check_new(history: &Arc<History>) -> Hook {
    let history = Arc::clone(history);
    Hook::async_fn(move |client, _| {
        let history = Arc::clone(&history);
        Box::pin(async move {
            history.check(client).await.map_err(|fault| HookError::message(fault.to_string()))
        })
    })
}

fn check_kept(history: &Arc<History>) -> Hook {
    let history = Arc::clone(history);
    Hook::sync_fn(move |_, metrics| match history.is_current(metrics.created) {
        true => Ok(()),
        false => Err(HookError::message("the primary has changed")),
    })
}

impl Session<'_> {
    pub(super) async fn query(&mut self, statement: &Sql<'_>) -> Result<Vec<Row>> {
        Ok(self.pipeline(std::slice::from_ref(statement)).await?.pop().unwrap_or_default())
    }

    /// Sends all of `statements` before it waits for any, and returns the rows of each.
    pub(super) async fn pipeline(&mut self, statements: &[Sql<'_>]) -> Result<Vec<Vec<Row>>> {
        let client = self.client()?;
        // Each is sent when it is first polled, and these are polled in order.
        let answers = join_all(Vec::from_iter(statements.iter().map(|one| one.run(client))));
        let answers = self.pool.within_patience(answers).await;
        // A cancelled commit would be seen before a synchronous standby has it.
        if answers.is_err() && !statements.iter().any(Sql::is_commit) {
            self.pool.cancel(client);
        }
        let rows = answers.and_then(|all| all.into_iter().map(|one| Ok(one?)).collect());
        if let Err(fault) = &rows {
            self.discard();
            if fault.is_cut() {
                self.pool.clear();
            }
        }
        rows
    }

    pub(super) fn client(&self) -> Result<&Client> {
        let connection = self.connection.as_ref().map(|connection| &***connection);
        connection.ok_or_else(|| Fault::Unreachable("the connection has failed".to_owned()))
    }

    /// Closes the connection, which rolls back whatever is open on it.
    pub(super) fn discard(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}

impl Fault {
    /// The class of its SQLSTATE, if the database has given one.
    fn class(&self) -> Option<&str> {
        let Self::Statement(error) = self else { return None };
        error.code().and_then(|state| state.code().get(..2))
    }

    /// Whether this connection is at fault, and a new one may serve.
    pub(super) fn is_cut(&self) -> bool {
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
    pub(super) fn is_locked_out(&self) -> bool {
        self.class() == Some("55")
    }

    /// Whether the database lacks room or has trouble with its disk.
    pub(super) fn is_distress(&self) -> bool {
        matches!(self.class(), Some("53" | "58"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => f.write_str(why),
            // Without its detail, which can quote a row.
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

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Statement(error)
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        // The lease's keeper tells of an absence, once.
        if matches!(fault, Fault::Statement(_)) && !fault.is_cut() {
            tracing::error!("the database refused a statement: {fault}");
        }
        Self(fault.to_string())
    }
}
