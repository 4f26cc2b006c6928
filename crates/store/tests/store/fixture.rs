//! An empty store, and writes to give it.

use std::ops::Deref;
use std::time::Duration;

use duta_engine::store::{Fence, Segment, TaskHead, TaskQuery, TaskWrite};
use duta_engine::{Owner, Scopes, Store, TaskId};
use duta_store::{Postgres, Sqlite, StoreLocation};
use duta_types::{TaskState, Timestamp};
use tempfile::TempDir;

use crate::scratch::{self, Scratch};

pub(crate) struct Fixture {
    store: Box<dyn Store>,
    pub(crate) directory: TempDir,
    database: Option<String>,
    is_in_memory: bool,
}

impl Fixture {
    /// A store of the kind that `DUTA_TEST_STORE` names: `postgres`, `memory`, or else a SQLite file.
    pub(crate) async fn new() -> Self {
        match std::env::var("DUTA_TEST_STORE").as_deref() {
            Ok("memory") => Self::in_memory(),
            _ => Self::durable().await,
        }
    }

    /// A store that an operator's commands can reach, which one in memory is not.
    pub(crate) async fn durable() -> Self {
        match scratch::is_chosen() {
            true => Self::on(Some(Scratch::new().await.url())).await,
            false => Self::on(None).await,
        }
    }

    pub(crate) fn in_memory() -> Self {
        let store = Box::new(Sqlite::in_memory().unwrap());
        Self { store, directory: TempDir::new().unwrap(), database: None, is_in_memory: true }
    }

    pub(crate) async fn on(database: Option<String>) -> Self {
        Self::open(TempDir::new().unwrap(), database).await
    }

    /// Closes the store and opens it again. A store in memory would be lost, so it stays open.
    pub(crate) async fn reopen(self) -> Self {
        if self.is_in_memory {
            return self;
        }
        self.store.close().await;
        Self::open(self.directory, self.database).await
    }

    async fn open(directory: TempDir, database: Option<String>) -> Self {
        let store: Box<dyn Store> = match &database {
            Some(url) => Box::new(join(url).await),
            None => Box::new(Sqlite::open(directory.path()).unwrap()),
        };
        Self { store, directory, database, is_in_memory: false }
    }

    pub(crate) fn location(&self) -> StoreLocation {
        match &self.database {
            Some(url) => StoreLocation::Database(url.parse().unwrap()),
            None => StoreLocation::Directory(self.directory.path().to_owned()),
        }
    }

    pub(crate) async fn put(&self, writes: impl IntoIterator<Item = TaskWrite>) {
        futures_util::future::try_join_all(
            writes.into_iter().map(|write| self.commit(write.into())),
        )
        .await
        .unwrap();
    }

    /// The keys on a page, and the total.
    pub(crate) async fn keys(&self, query: TaskQuery) -> (Vec<u64>, u64) {
        let page = self.list(query).await.unwrap();
        (page.tasks.iter().map(|task| task.head.id.key).collect(), page.total)
    }
}

impl Deref for Fixture {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

pub(crate) async fn join(url: &str) -> Postgres {
    Postgres::open(&url.parse().unwrap(), None).await.unwrap()
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.unwrap();
}

pub(crate) fn id(key: u64) -> TaskId {
    TaskId { key, secret: [key as u8; 16] }
}

pub(crate) fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// A new task of two events.
pub(crate) fn task(key: u64, owner: &str, state: TaskState, time: i64) -> TaskWrite {
    let head = TaskHead {
        id: id(key),
        agent: "agent".into(),
        owner: Owner::from_stored(owner),
        scopes: Scopes::default(),
        context: format!("context {key}"),
        opens_context: true,
        state,
        time: at(time),
        last: 2,
        epoch: 0,
        running: !state.is_settled(),
        awaits_approval: false,
        notes: Vec::new(),
    };
    let segment = Some(Segment { first: 1, bytes: format!("log of {key}").into() });
    TaskWrite {
        head,
        fence: None,
        segment,
        runner: None,
        idempotency_key: None,
        released_key: None,
        max_waiting: None,
        webhook: None,
        charge: None,
        audit: Vec::new(),
    }
}

/// The write of two more events after `before`.
pub(crate) fn then(before: &TaskWrite, state: TaskState, bytes: &[u8]) -> TaskWrite {
    let TaskHead { epoch, last, .. } = before.head;
    TaskWrite {
        head: TaskHead {
            state,
            last: last + 2,
            running: !state.is_settled(),
            ..before.head.clone()
        },
        fence: Some(Fence { epoch, last }),
        segment: Some(Segment { first: last + 1, bytes: bytes.to_vec().into() }),
        runner: None,
        released_key: None,
        idempotency_key: None,
        max_waiting: None,
        webhook: None,
        charge: None,
        audit: Vec::new(),
    }
}

/// The line of an artifact's event, with `size` bytes of text that does not repeat within a piece.
pub(crate) fn artifact(size: usize) -> String {
    let text: String = (0..size.div_ceil(8)).map(|n| format!("{n:8}")).collect();
    let parts = format!(r#"[{{"text":"{}"}}]"#, &text[..size]);
    format!(r#"{{"artifact":{{"artifact":{{"artifactId":"a","parts":{parts}}}}}}}"#) + "\n"
}

/// The line of a status event.
pub(crate) const STATUS: &str = "{\"status\":{\"at\":1,\"state\":2}}\n";

/// The write of these events after `before`.
pub(crate) fn then_lines(before: &TaskWrite, state: TaskState, lines: &[&str]) -> TaskWrite {
    let mut write = then(before, state, lines.concat().as_bytes());
    write.head.last = before.head.last + lines.len() as u64;
    write
}

/// A new task of `owner`'s that has completed with a result of `size` bytes.
pub(crate) fn with_result(key: u64, owner: &str, size: usize) -> TaskWrite {
    let mut write = task(key, owner, TaskState::Completed, 1);
    write.segment =
        Some(Segment { first: 1, bytes: [STATUS, &artifact(size), STATUS].concat().into() });
    write.head.last = 3;
    write
}

/// The bytes of a log, however it is cut into segments.
pub(crate) fn joined(segments: &[Segment]) -> Vec<u8> {
    Vec::from_iter(segments.iter().map(|segment| &*segment.bytes)).concat()
}

pub(crate) fn query_for(owner: &str) -> TaskQuery {
    TaskQuery {
        agent: "agent".into(),
        owner: Owner::from_stored(owner),
        granted: None,
        context: None,
        state: None,
        since: None,
        after: None,
        limit: 100,
        budget: usize::MAX,
        with_artifacts: true,
    }
}
