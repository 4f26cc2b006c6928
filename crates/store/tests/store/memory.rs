//! What is particular to the store in memory. `DUTA_TEST_STORE=memory` runs the shared suite on it.

use duta_engine::store::{AuditPosition, TaskWrite};
use duta_store::Sqlite;
use duta_types::TaskState::Completed;

use crate::audit::record;
use crate::fixture::{Fixture, id, query_for, task};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reads_beside_a_busy_writer_succeed_and_see_whole_commits() {
    let store = Fixture::in_memory();
    let writing = async {
        for round in 0..50 {
            store.put((1..=20).map(|key| task(round * 20 + key, "a", Completed, 1))).await;
        }
    };
    let reading = async || {
        while let (keys, total @ ..1000) = store.keys(query_for("a")).await {
            assert_eq!(keys.first().copied().unwrap_or(0), total);
        }
    };
    tokio::join!(writing, reading(), reading(), reading());
}

#[tokio::test]
async fn each_store_has_its_own_tasks_keys_and_audit_trail() {
    let (one, other) = (Fixture::in_memory(), Fixture::in_memory());
    one.put([TaskWrite { audit: record("kept"), ..task(1, "a", Completed, 1) }]).await;
    assert!(one.audit_links(AuditPosition::END, 1).await.unwrap()[0].1.is_intact());
    assert_eq!(other.load(id(1)).await.unwrap(), None);
    assert_eq!(other.oldest_audit_link().await.unwrap(), None);

    let keys = || Sqlite::in_memory().unwrap().keys().keyring().encode();
    assert_ne!(keys(), keys());
}
