//! An empty store, and writes to give it.

use std::ops::Deref;

use duta_engine::store::{Fence, Head, Query, Segment, Write};
use duta_engine::{Owner, Store, TaskId};
use duta_store::Sqlite;
use duta_types::{TaskState, Timestamp};
use tempfile::TempDir;

pub(crate) struct Fixture {
    store: Box<dyn Store>,
    pub(crate) directory: TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { store: Box::new(Sqlite::open(directory.path()).unwrap()), directory }
    }

    pub(crate) async fn reopen(self) -> Self {
        self.store.close().await;
        Self { store: Box::new(Sqlite::open(self.directory.path()).unwrap()), ..self }
    }

    pub(crate) async fn put(&self, writes: impl IntoIterator<Item = Write>) {
        futures_util::future::try_join_all(writes.into_iter().map(|write| self.commit(write)))
            .await
            .unwrap();
    }

    /// The keys on a page, and the total.
    pub(crate) async fn keys(&self, query: Query) -> (Vec<u64>, u64) {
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

pub(crate) fn id(key: u64) -> TaskId {
    TaskId { key, secret: [key as u8; 16] }
}

pub(crate) fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// A new task of two events.
pub(crate) fn task(key: u64, owner: &str, state: TaskState, time: i64) -> Write {
    let head = Head {
        id: id(key),
        agent: "agent".into(),
        owner: Owner::from_stored(owner),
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
    let segment = Some(Segment { first: 1, bytes: format!("log of {key}").as_bytes().into() });
    Write {
        head,
        fence: None,
        segment,
        claim: None,
        max_waiting: None,
        webhook: None,
        charge: None,
    }
}

/// The write of two more events after `before`.
pub(crate) fn then(before: &Write, state: TaskState, bytes: &[u8]) -> Write {
    let Head { epoch, last, .. } = before.head;
    Write {
        head: Head { state, last: last + 2, running: !state.is_settled(), ..before.head.clone() },
        fence: Some(Fence { epoch, last }),
        segment: Some(Segment { first: last + 1, bytes: bytes.into() }),
        claim: None,
        max_waiting: None,
        webhook: None,
        charge: None,
    }
}

pub(crate) fn all_of(owner: &str) -> Query {
    Query {
        agent: "agent".into(),
        owner: Owner::from_stored(owner),
        context: None,
        state: None,
        since: None,
        after: None,
        limit: 100,
        budget: usize::MAX,
    }
}
