//! Large writes, which SQLite stores in pieces.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};

use duta_engine::store::{CommitError, Cutoff, TaskLog, TaskQuery};
use duta_store::{Sqlite, StoreLocation, backup, erase, restore, salvage};
use duta_types::TaskState::{Canceled, Completed, Working};
use futures_util::future::join_all;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::fixture::{
    Fixture, STATUS, artifact, at, id, joined, query_for, task, then, then_lines, with_result,
};

fn connect(store: &Fixture) -> Connection {
    Connection::open(store.directory.path().join("duta.db")).unwrap()
}

/// How many pieces and loose objects there are.
fn leftovers(store: &Fixture) -> (u32, u32) {
    let sql = "SELECT (SELECT count(*) FROM pieces), (SELECT count(*) FROM loose_objects)";
    connect(store).query_row(sql, [], |row| row.try_into()).unwrap()
}

async fn purge(store: &Fixture, cutoff: i64) {
    let cutoff = Cutoff { named: at(cutoff), anonymous: at(cutoff) };
    while store.purge(cutoff, at(0)).await.unwrap() {}
}

/// Drives `commit` until it has stored a piece. It then goes no further until it is polled again.
async fn begin(store: &Fixture, mut commit: impl Future + Unpin) {
    while leftovers(store).1 == 0 {
        assert!(futures_util::poll!(&mut commit).is_pending());
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn a_small_write_overtakes_the_large_ones_that_were_queued_before_it() {
    let (store, done) = (Fixture::new().await, AtomicUsize::new(0));
    let large = (1..=4).map(|key| with_result(key, "a", 4 << 20));
    let places = join_all(large.chain([task(5, "b", Completed, 1)]).map(async |write| {
        store.commit(write.into()).await.unwrap();
        done.fetch_add(1, Ordering::Relaxed)
    }));
    assert!(places.await[4] <= 1);
}

#[tokio::test]
async fn a_large_write_is_unseen_until_it_is_whole_and_lets_writes_and_purges_by() {
    let (store, write) = (Fixture::on(None).await, with_result(1, "a", 3 << 20));
    let mut commit = store.commit(write.clone().into());
    begin(&store, &mut commit).await;
    store.put([task(2, "b", Completed, 1)]).await;
    purge(&store, 0).await;
    assert_eq!(store.load(id(1)).await.unwrap(), None);

    commit.await.unwrap();
    let stored = store.reopen().await.load(id(1)).await.unwrap().unwrap();
    assert!(joined(&stored.segments) == write.segment.unwrap().bytes);
}

#[tokio::test]
async fn a_large_commit_of_many_middling_artifacts_reads_back_whole() {
    let (store, first) = (Fixture::new().await, task(1, "a", Working, 1));
    let write = then_lines(&first, Completed, &[&*artifact(200_000), STATUS].repeat(8));
    store.put([first]).await;
    store.put([write.clone()]).await;
    let segments = store.read(1, 2, usize::MAX).await.unwrap();
    assert!(segments.iter().map(|segment| segment.first).eq(3..=18));
    assert!(joined(&segments) == write.segment.unwrap().bytes);
}

#[tokio::test]
async fn no_piece_outlasts_a_refusal_a_crash_or_its_task() {
    let (store, first) = (Fixture::on(None).await, task(1, "a", Working, 1));
    store.put([first.clone(), then(&first, Canceled, b"won")]).await;
    let late = store.commit(then(&first, Completed, &vec![7; 3 << 20]).into()).await;
    assert!(matches!(late, Err(CommitError::Fenced)));
    assert_eq!(leftovers(&store), (0, 0));

    begin(&store, store.commit(with_result(2, "a", 3 << 20).into())).await;
    let store = store.reopen().await;
    store.put([with_result(3, "a", 3 << 20)]).await;
    purge(&store, 0).await;
    assert_eq!(leftovers(&store), (7, 0));
    assert!(store.load(id(3)).await.unwrap().is_some());
    purge(&store, 2).await;
    assert_eq!(leftovers(&store), (0, 0));
}

#[tokio::test]
async fn a_large_write_that_fails_halfway_leaves_nothing_and_can_be_tried_again() {
    let (store, write) = (Fixture::on(None).await, with_result(1, "a", 3 << 20));
    let fail = "CREATE TRIGGER fail BEFORE INSERT ON pieces WHEN new.number = 5
                BEGIN SELECT raise(ABORT, 'full'); END";
    connect(&store).execute_batch(fail).unwrap();
    assert!(matches!(store.commit(write.clone().into()).await, Err(CommitError::Failed(_))));
    assert_eq!((leftovers(&store), store.head(1).await.unwrap()), ((0, 0), None));

    connect(&store).execute_batch("DROP TRIGGER fail").unwrap();
    store.put([write.clone()]).await;
    assert!(joined(&store.read(1, 0, usize::MAX).await.unwrap()) == write.segment.unwrap().bytes);
}

#[tokio::test]
async fn an_erasure_reaches_the_pieces_of_a_stored_task_and_of_one_being_written() {
    let store = Fixture::on(None).await;
    store.put([with_result(1, "a", 3 << 20), with_result(2, "b", 600_000)]).await;
    let mut commit = pin!(store.commit(with_result(3, "a", 3 << 20).into()));
    begin(&store, &mut commit).await;
    assert_eq!(erase(&store.location(), "a").await.unwrap(), 1);
    assert_eq!(leftovers(&store), (2, 0));
    assert!(matches!(commit.await, Err(CommitError::Fenced)));
    assert_eq!(leftovers(&store), (2, 0));
}

#[tokio::test]
async fn a_copy_keeps_artifacts_apart_and_a_salvage_drops_only_the_task_that_lacks_a_piece() {
    let (store, work) = (Fixture::durable().await, TempDir::new().unwrap());
    let path = |name: &str| work.path().join(name);
    let writes = [1, 2].map(|key| with_result(key, "a", 2 << 20));
    for write in writes.clone() {
        store.put([write]).await;
    }
    backup(&store.location(), &path("backup")).await.unwrap();
    restore(&path("backup"), &StoreLocation::Directory(path("damaged"))).await.unwrap();
    let lose = "DELETE FROM pieces WHERE number = 1 AND object IN (SELECT object FROM segments WHERE task = 1)";
    Connection::open(path("damaged/duta.db")).unwrap().execute(lose, []).unwrap();

    assert_eq!(salvage(&path("damaged"), &path("rest")).await.unwrap().unwrap().tasks, 1);
    restore(&path("rest"), &StoreLocation::Directory(path("saved"))).await.unwrap();
    let saved = Sqlite::open(&path("saved")).unwrap();
    let stored = saved.load(id(2)).await.unwrap().unwrap();
    assert!(joined(&stored.segments) == writes[1].segment.as_ref().unwrap().bytes);
    let page = saved.list(TaskQuery { with_artifacts: false, ..query_for("a") }).await.unwrap();
    assert_eq!(page.tasks[0].size(), 2 * STATUS.len());
}

#[tokio::test]
async fn the_write_ahead_log_is_reused_while_large_results_are_written_and_read() {
    let (store, write) = (Fixture::on(None).await, with_result(0, "a", 30 << 20));
    store.put([write.clone()]).await;
    let reading = join_all((0..4).map(async |_| while store.load(id(0)).await.is_ok() {}));
    let writing = async {
        for key in 1..=6 {
            let mut write = write.clone();
            write.head.id = id(key);
            store.put([write]).await;
            let log = store.directory.path().join("duta.db-wal").metadata().unwrap().len();
            assert!(log < 100 << 20, "{log}");
        }
    };
    tokio::select! {
        _ = reading => panic!("a read has failed"),
        () = writing => {}
    }
}
