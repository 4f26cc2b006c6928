//! Purging, and finding tasks that have waited too long.

use std::time::Duration;

use duta_engine::store::{Cutoff, IdempotencyKey, TaskWrite};
use duta_types::TaskState::{
    AuthRequired, Canceled, Completed, Failed, InputRequired, Rejected, Working,
};
use duta_types::Timestamp;

use crate::fixture::{Fixture, at, id, query_for, task, then};

const STRANGER: &str = "anonymous@192.0.2.1";

fn cutoff() -> Cutoff {
    Cutoff { named: at(10), anonymous: at(20) }
}

#[tokio::test]
async fn a_purge_takes_all_tasks_that_ended_before_their_cutoff_and_no_other() {
    let store = Fixture::new().await;
    let ended = [Completed, Failed, Canceled, Rejected];
    store
        .put((100..1100).map(|key| {
            task(key, ["a", "b", STRANGER][key as usize % 3], ended[key as usize % 4], 9)
        }))
        .await;
    // One at a time, since a store whose last commits were small purges in small batches.
    for write in [
        task(1, "a", Completed, 10),
        task(2, "a", InputRequired, 1),
        task(3, "a", Working, 1),
        task(4, STRANGER, Completed, 19),
        task(5, STRANGER, Completed, 20),
    ] {
        store.put([write]).await;
    }

    let mut batches = 1;
    while store.purge(cutoff(), at(30)).await.unwrap() {
        batches += 1;
    }
    assert!(batches > 2);
    assert_eq!(store.keys(query_for("a")).await, (vec![1, 3, 2], 3));
    assert_eq!(store.keys(query_for("b")).await, (vec![], 0));
    assert_eq!(store.keys(query_for(STRANGER)).await, (vec![5], 1));
    store.put([task(6, "c", Completed, 40), task(7, "b", Completed, 40)]).await;
    assert_eq!(store.keys(query_for("b")).await, (vec![7], 1));
}

#[tokio::test]
async fn a_purged_task_leaves_no_events_and_its_idempotency_key_lasts_its_own_time() {
    let store = Fixture::new().await;
    let now = Timestamp::now();
    let held_key =
        IdempotencyKey { digest: [1; 32], expires: now.after(Duration::from_secs(3600)) };
    let first = TaskWrite { idempotency_key: Some(held_key), ..task(1, "a", Working, 1) };
    store.put([first.clone(), then(&first, Completed, b"result")]).await;

    store.purge(cutoff(), now).await.unwrap();
    assert_eq!(store.read(1, 0, usize::MAX).await.unwrap(), []);
    assert_eq!(store.idempotency_key_holder(held_key.digest, now).await.unwrap(), Some(id(1)));
    store.purge(cutoff(), held_key.expires).await.unwrap();
    assert_eq!(store.idempotency_key_holder(held_key.digest, now).await.unwrap(), None);
}

#[tokio::test]
async fn a_task_is_overdue_only_while_it_waits_with_no_turn_running() {
    let store = Fixture::new().await;
    let mut held = task(1, "a", AuthRequired, 1);
    held.head.running = true;
    store
        .put([
            held,
            task(2, "a", InputRequired, 9),
            task(3, "a", InputRequired, 15),
            task(4, "a", Completed, 1),
        ])
        .await;
    store.put([task(5, STRANGER, AuthRequired, 15)]).await;
    assert_eq!(store.overdue(cutoff(), 10).await.unwrap(), [id(2), id(5)]);
    assert_eq!(store.overdue(cutoff(), 1).await.unwrap().len(), 1);
}
