//! Backups, and moving between the two kinds of store.

use std::path::Path;
use std::time::Duration;

use duta_engine::store::{
    AdminQueries, CommitError, DeliveryProgress, DocumentTable, IdempotencyKey, IdempotencyTable,
    QuotaCharge, Store, TaskLog, TaskUpkeep, TaskWrite, WebhookTable,
};
use duta_store::{FORMAT, Sqlite, StoreLocation, backup, migrate, restore};
use duta_trust::{KeyFile, KeyringSource};
use duta_types::TaskState::{AuthRequired, Completed, Working};
use duta_types::Timestamp;
use futures_util::future::try_join_all;
use rusqlite::Connection;
use rusqlite::types::Value;
use tempfile::TempDir;

use crate::fixture::{Fixture, at, id, join, query_for, task, then};
use crate::scratch::Scratch;
use crate::webhooks::registration;

const CHARGE: QuotaCharge = QuotaCharge { day: 1, amount: 6, limit: 10 };

/// A stopped server's data directory, with every kind of row and more than one chunk of them.
async fn populated_directory() -> TempDir {
    let directory = TempDir::new().unwrap();
    let store = Sqlite::open(directory.path()).unwrap();
    let expires = Timestamp::now().after(Duration::from_secs(3600));
    let first = TaskWrite {
        idempotency_key: Some(IdempotencyKey { digest: [1; 32], expires }),
        charge: Some(CHARGE),
        audit: crate::audit::record("kept"),
        webhook: Some(registration(7, "nul \0").into()),
        ..task(1, "a", Working, 1)
    };
    let mut frozen = task(2, "anonymous@\0", AuthRequired, 2);
    (frozen.head.awaits_approval, frozen.head.notes) = (true, b"notes".to_vec());
    (frozen.head.opens_context, frozen.head.epoch) = (false, 3);
    frozen.segment.as_mut().unwrap().bytes = vec![0; 5 << 20].into();
    let many = (10..9000).map(|key| task(key, "a", Completed, 3));
    let writes = [first.clone(), then(&first, Working, b"more"), frozen].into_iter().chain(many);
    try_join_all(writes.map(|write| store.commit(write.into()))).await.unwrap();
    store.advance_webhook(7, DeliveryProgress::Failed(at(5), "down".into())).await.unwrap();
    store.take_idempotency_key(IdempotencyKey { digest: [2; 32], expires }).await.unwrap();
    store.put_documents(vec![crate::documents::document("kept", 1)], Vec::new()).await.unwrap();
    directory
}

/// A table's name and rows.
type Table = (String, Vec<Vec<Value>>);

/// Every row of every table, and the keys. The index of idempotency keys is left out, because a
/// copy fills it early.
fn contents(directory: &Path) -> (Vec<Table>, Vec<u8>) {
    let db = Connection::open(directory.join("duta.db")).unwrap();
    let rows = |sql: &str| {
        let mut select = db.prepare(sql).unwrap();
        let columns = select.column_count();
        let all = select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
        all.unwrap().collect::<Result<Vec<Vec<Value>>, _>>().unwrap()
    };
    let tables = rows(
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'claims_*' ORDER BY 1",
    );
    let tables = tables.concat().into_iter().map(|name| {
        let Value::Text(name) = name else { panic!() };
        let rows = rows(&format!("SELECT * FROM {name}"));
        (name, rows)
    });
    (tables.collect(), std::fs::read(directory.join("keys.json")).unwrap())
}

#[tokio::test]
async fn a_store_comes_back_whole_through_postgresql_and_backups_of_both_kinds() {
    let (original, work) = (populated_directory().await, TempDir::new().unwrap());
    let whole = contents(original.path());
    let empty = whole.0.iter().filter(|(_, rows)| rows.is_empty()).map(|(table, _)| table);
    assert_eq!(
        Vec::from_iter(empty),
        ["keys", "loose_objects", "probe"],
        "a table is not furnished"
    );
    let path = |name: &str| work.path().join(name);
    let database = async || Scratch::new().await.url().parse().unwrap();

    let (first, second) = (database().await, StoreLocation::Database(database().await));
    assert_eq!(migrate(original.path(), &first).await.unwrap(), 8992);
    backup(&StoreLocation::Database(first), &path("1")).await.unwrap();
    restore(&path("1"), &second).await.unwrap();
    backup(&second, &path("2")).await.unwrap();
    restore(&path("2"), &StoreLocation::Directory(path("deep/a"))).await.unwrap();
    backup(&StoreLocation::Directory(path("deep/a")), &path("3")).await.unwrap();
    assert_eq!(restore(&path("3"), &StoreLocation::Directory(path("b"))).await.unwrap(), 8992);
    assert!(contents(&path("b")) == whole && contents(original.path()) == whole);
    let restored = Sqlite::open(&path("b")).unwrap();
    assert_eq!(
        restored.idempotency_key_holder([1; 32], Timestamp::now()).await.unwrap(),
        Some(id(1))
    );
}

#[tokio::test]
async fn a_replica_takes_up_what_was_moved_where_it_was_left() {
    let (original, url) = (populated_directory().await, Scratch::new().await.url());
    migrate(original.path(), &url.parse().unwrap()).await.unwrap();
    let store = join(&url).await;
    let keys = KeyFile::open(original.path()).unwrap().keyring();
    assert_eq!(store.keys().keyring().encode(), keys.encode());
    assert_eq!(store.unattended().await.unwrap()[0].0, id(1));
    assert_eq!(store.due_webhooks(&[]).await.unwrap()[0].0.id, "nul \0");
    assert_eq!(store.awaiting_approval(9, 9).await.unwrap()[0].id, id(2));
    assert_eq!(store.idempotency_key_holder([1; 32], Timestamp::now()).await.unwrap(), Some(id(1)));
    assert_eq!(store.list(query_for("a")).await.unwrap().total, 8991);
    let charged =
        store.commit(TaskWrite { charge: Some(CHARGE), ..task(3, "a", Working, 1) }.into()).await;
    assert!(matches!(charged, Err(CommitError::OverQuota)));
}

#[tokio::test]
async fn a_backup_beside_a_busy_writer_is_of_one_moment() {
    let (store, work) = (Fixture::durable().await, TempDir::new().unwrap());
    let mut last = task(1, "a", Working, 1);
    store.put((1..2000).map(|key| task(key, "a", Working, 1))).await;
    let writing = async {
        loop {
            last = then(&last, Working, b"more");
            store.commit(last.clone().into()).await.unwrap();
        }
    };
    let (location, file) = (store.location(), work.path().join("backup"));
    tokio::select! {
        biased;
        () = writing => {}
        tasks = backup(&location, &file) => assert_eq!(tasks.unwrap(), 1999),
    }
    // Put in place by hand, as any SQLite file can be.
    std::fs::rename(file, work.path().join("duta.db")).unwrap();
    let stored = Sqlite::open(work.path()).unwrap().load(id(1)).await.unwrap().unwrap();
    assert_eq!(stored.head.last, 2 * stored.segments.len() as u64);
}

#[tokio::test]
async fn a_copy_takes_the_place_of_nothing_and_leaves_nothing_when_it_is_refused() {
    let (original, work, scratch) =
        (populated_directory().await, TempDir::new().unwrap(), Scratch::new().await);
    let (file, url) = (work.path().join("backup"), scratch.url().parse().unwrap());
    let here = StoreLocation::Directory(original.path().to_owned());
    let there = StoreLocation::Database(scratch.url().parse().unwrap());
    let says = |copied: Result<u64, duta_store::OpenError>, cause: &str| {
        let said = copied.unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    };
    says(backup(&there, &file).await, "no Duta server has used it");
    says(
        backup(&StoreLocation::Directory(work.path().join("typo")), &file).await,
        "typo: no server",
    );
    assert_eq!(work.path().read_dir().unwrap().count(), 0);
    backup(&here, &file).await.unwrap();
    says(backup(&here, &file).await, "exists already");
    says(restore(&file, &here).await, "has a store or keys already");
    says(restore(&original.path().join("keys.json"), &there).await, "not a database");

    let whole = std::fs::read(&file).unwrap();
    let (damaged, middle) = (work.path().join("damaged"), whole.len() / 8192 * 4096);
    std::fs::write(&damaged, [&whole[..middle], &vec![0xff; whole.len() - middle]].concat())
        .unwrap();
    says(restore(&damaged, &there).await, "is damaged");
    says(restore(&damaged, &StoreLocation::Directory(work.path().join("new"))).await, "is damaged");

    let server = Sqlite::open(original.path()).unwrap();
    says(migrate(original.path(), &url).await, "stop its server first");
    drop(server);
    let replica = join(&scratch.url()).await;
    says(migrate(original.path(), &url).await, "a server is using it");
    replica.close().await;
    migrate(original.path(), &url).await.unwrap();
    says(migrate(original.path(), &url).await, "has tasks already");

    Connection::open(&file).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    says(
        restore(&file, &StoreLocation::Directory(work.path().join("new"))).await,
        &format!("stored format {}", FORMAT + 1),
    );
}
