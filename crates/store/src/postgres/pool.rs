//! A pool of connections, with a time limit on each use.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, ManagerConfig, Object, PoolError};
use futures_util::future::{OptionFuture, join_all};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::{Client, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::{PgError, Result};
use super::history::DatabaseHistory;
use super::hosts::HostConnector;
use super::sql::Sql;
use super::url::{CONNECT_TIMEOUT, DatabaseUrl};

pub(super) struct PgPool {
    connections: deadpool_postgres::Pool,
    tls: MakeRustlsConnect,
    time_limit: Duration,
    /// While this is true, every call fails at once.
    unreachable: Option<watch::Receiver<bool>>,
}

/// One connection. It is closed after a failure, since it may be in a transaction or out of step.
pub(super) struct PgSession<'a> {
    pool: &'a PgPool,
    connection: Option<Object>,
}

impl PgPool {
    /// Makes no connection yet. With a `history`, standbys and old primaries are refused.
    pub(super) fn new(
        url: &DatabaseUrl,
        size: usize,
        time_limit: Duration,
        history: Option<&Arc<DatabaseHistory>>,
    ) -> Result<Self> {
        let tls = url.tls().connector().map_err(PgError::Unreachable)?;
        let hosts = HostConnector::new(url.hosts().to_vec(), tls.clone(), history.cloned());
        let manager = Manager::from_connect(url.config().clone(), hosts, ManagerConfig::default());
        let mut builder = deadpool_postgres::Pool::builder(manager).max_size(size);
        if let Some(history) = history {
            builder = builder.post_create(check_new(history)).pre_recycle(check_kept(history));
        }
        let connections =
            builder.build().map_err(|error| PgError::Unreachable(error.to_string()))?;
        Ok(Self { connections, tls, time_limit, unreachable: None })
    }

    pub(super) fn failing_fast_when(self, unreachable: watch::Receiver<bool>) -> Self {
        Self { unreachable: Some(unreachable), ..self }
    }

    pub(super) async fn session(&self) -> Result<PgSession<'_>> {
        let connection = self.with_timeout(self.connections.get()).await?;
        let connection = connection.map_err(|error| match error {
            PoolError::Backend(error) => PgError::Unreachable(PgError::from(error).to_string()),
            PoolError::PostCreateHook(refusal) => PgError::Unreachable(refusal.to_string()),
            other => PgError::Unreachable(other.to_string()),
        })?;
        Ok(PgSession { pool: self, connection: Some(connection) })
    }

    /// Runs one statement that is safe to repeat.
    pub(super) async fn query(&self, statement: Sql<'_>) -> Result<Vec<Row>> {
        match self.session().await?.query(&statement).await {
            Err(error) if error.is_disconnect() => self.session().await?.query(&statement).await,
            answer => answer,
        }
    }

    /// Checks a connection that is already open, since a pooler may have led it to another server.
    pub(super) async fn check(&self, history: &DatabaseHistory) -> Result<()> {
        let mut session = self.session().await?;
        let checked = self.with_timeout(history.check(session.client()?)).await;
        checked.flatten().inspect_err(|_| session.discard())
    }

    /// Closes the idle connections, since whatever broke one has probably broken them all.
    pub(super) fn clear(&self) {
        self.connections.retain(|_, _| false);
    }

    pub(super) fn close(&self) {
        self.connections.close();
    }

    /// Cancels a statement that was given up. A backend that waits for a lock does not notice that
    /// its connection has closed, so such backends would pile up to `max_connections`.
    fn cancel(&self, client: &Client) {
        let (token, tls) = (client.cancel_token(), self.tls.clone());
        tokio::spawn(async move { timeout(CONNECT_TIMEOUT, token.cancel_query(tls)).await });
    }

    async fn with_timeout<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut unreachable = self.unreachable.clone();
        let unreachable = OptionFuture::from(unreachable.as_mut().map(async |unreachable| {
            unreachable.wait_for(|unreachable| *unreachable).await.map(drop)
        }));
        tokio::select! {
            biased;
            Some(Ok(())) = unreachable => Err(PgError::Unreachable("the database is away".to_owned())),
            done = timeout(self.time_limit, work) => done.map_err(|_| {
                PgError::Unreachable(format!("no answer within {} s", self.time_limit.as_secs()))
            }),
        }
    }
}

fn check_new(history: &Arc<DatabaseHistory>) -> Hook {
    let history = Arc::clone(history);
    Hook::async_fn(move |client, _| {
        let history = Arc::clone(&history);
        Box::pin(async move {
            history.check(client).await.map_err(|error| HookError::message(error.to_string()))
        })
    })
}

fn check_kept(history: &Arc<DatabaseHistory>) -> Hook {
    let history = Arc::clone(history);
    Hook::sync_fn(move |_, metrics| match history.is_current(metrics.created) {
        true => Ok(()),
        false => Err(HookError::message("the primary has changed")),
    })
}

impl PgSession<'_> {
    pub(super) async fn query(&mut self, statement: &Sql<'_>) -> Result<Vec<Row>> {
        Ok(self.pipeline(std::slice::from_ref(statement)).await?.pop().unwrap_or_default())
    }

    /// Sends all of `statements` before it waits for any, and returns the rows of each.
    pub(super) async fn pipeline(&mut self, statements: &[Sql<'_>]) -> Result<Vec<Vec<Row>>> {
        let client = self.client()?;
        // Each is sent when it is first polled, and these are polled in order.
        let answers = join_all(Vec::from_iter(statements.iter().map(|one| one.run(client))));
        let answers = self.pool.with_timeout(answers).await;
        // A cancelled commit would be seen before a synchronous standby has it.
        if answers.is_err() && !statements.iter().any(Sql::is_commit) {
            self.pool.cancel(client);
        }
        let rows = answers.and_then(|all| all.into_iter().map(|one| Ok(one?)).collect());
        if let Err(error) = &rows {
            self.discard();
            if error.is_disconnect() {
                self.pool.clear();
            }
        }
        rows
    }

    pub(super) fn client(&self) -> Result<&Client> {
        let connection = self.connection.as_ref().map(|connection| &***connection);
        connection.ok_or_else(|| PgError::Unreachable("the connection has failed".to_owned()))
    }

    /// Closes the connection, which rolls back whatever is open on it.
    pub(super) fn discard(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}
