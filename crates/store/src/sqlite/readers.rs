//! The connections that run queries beside the writer.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use duta_engine::store::{Bounded, StoreError};
use parking_lot::Mutex;
use rusqlite::{Connection, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{diagnose, open};
use crate::change::closed;

/// How many queries run at once.
const SLOTS: u32 = 4;
/// How many of them may be long reads, so that the others always have slots.
const LONG_SLOTS: u32 = 2;
/// A read of more bytes than this is long.
const LONG_READ: usize = 1 << 20;
/// A write-ahead log of this size has missed several restarts.
const OVERGROWN_WAL: u64 = 48 << 20;

pub(super) struct Readers {
    connections: Arc<ReadConnections>,
    slots: Arc<Semaphore>,
    long_slots: Semaphore,
}

enum ReadConnections {
    /// Read-only connections, opened as they are needed. The write-ahead log lets them read while
    /// the writer writes.
    File { path: PathBuf, idle: Mutex<Vec<Connection>> },
    /// The writer's own connection. A database in memory has no write-ahead log, so a second
    /// connection would fail on the writer's locks. Here a query waits for the commit instead.
    Memory(Arc<Mutex<Connection>>),
}

impl Readers {
    pub(super) fn read_a_file(&self) -> bool {
        matches!(*self.connections, ReadConnections::File { .. })
    }

    pub(super) fn of_file(path: PathBuf) -> Self {
        Self::new(ReadConnections::File { path, idle: Mutex::default() })
    }

    pub(super) fn sharing(connection: Arc<Mutex<Connection>>) -> Self {
        Self::new(ReadConnections::Memory(connection))
    }

    fn new(connections: ReadConnections) -> Self {
        Self {
            connections: connections.into(),
            slots: Semaphore::new(SLOTS as usize).into(),
            long_slots: Semaphore::new(LONG_SLOTS as usize),
        }
    }

    /// Runs `query` on a blocking thread, against the database as it is at one moment.
    pub(super) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let slot = Arc::clone(&self.slots).acquire_owned().await.map_err(|_| closed())?;
        let connections = Arc::clone(&self.connections);
        let answer = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            connections.run(query)
        });
        answer.await.map_err(|_| closed())?.map_err(|error| {
            let reason = error.to_string();
            match &*self.connections {
                ReadConnections::File { path, .. } => {
                    tracing::error!("{}", diagnose::explain(path, error));
                }
                ReadConnections::Memory(_) => tracing::error!("cannot read from memory: {error}"),
            }
            StoreError(reason)
        })
    }

    /// Runs a query that keeps within the room that it is given. A long read waits for its turn.
    pub(super) async fn query_within<T: Send + 'static>(
        &self,
        room: usize,
        query: impl Fn(&Connection, usize) -> Result<Bounded<T>> + Clone + Send + 'static,
    ) -> Result<Bounded<T>, StoreError> {
        let short = query.clone();
        match self.query(move |db| short(db, room.min(LONG_READ))).await? {
            Bounded::Needs(bytes) if bytes <= room => {
                let _turn = self.long_slots.acquire().await.map_err(|_| closed())?;
                self.query(move |db| query(db, room)).await
            }
            answer => Ok(answer),
        }
    }

    /// Holds up long reads if the write-ahead log has overgrown. It cannot restart while they overlap.
    pub(super) async fn pause_for_wal(&self) -> Option<SemaphorePermit<'_>> {
        let ReadConnections::File { path, .. } = &*self.connections else { return None };
        let wal = path.with_file_name(open::WAL).metadata();
        wal.ok().filter(|wal| wal.len() > OVERGROWN_WAL)?;
        self.long_slots.acquire_many(LONG_SLOTS).await.ok()
    }

    /// Waits for the queries that are running. Later ones fail.
    pub(super) async fn close(&self) {
        let _all = self.slots.acquire_many(SLOTS).await;
        self.slots.close();
        if let ReadConnections::File { idle, .. } = &*self.connections {
            idle.lock().clear();
        }
    }
}

impl ReadConnections {
    fn run<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self {
            Self::File { path, idle } => {
                let reused = idle.lock().pop();
                let mut connection = reused.map_or_else(|| open::open_reader(path), Ok)?;
                let answer = connection.transaction().and_then(|snapshot| query(&snapshot))?;
                idle.lock().push(connection);
                Ok(answer)
            }
            Self::Memory(connection) => query(&connection.lock()),
        }
    }
}

impl fmt::Display for Readers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.connections {
            ReadConnections::File { path, .. } => path.display().fmt(f),
            ReadConnections::Memory(_) => f.write_str("memory"),
        }
    }
}
