//! Several replicas on one PostgreSQL.

use std::collections::BTreeSet;
use std::time::Duration;

use duta_engine::Owner;
use duta_engine::store::{
    CommitError, Cutoff, DeliveryProgress, IdempotencyKey, QuotaCharge, ReplicaSignal, Store,
    TaskLog, TaskUpkeep, TaskWrite, Webhook, WebhookTable,
};
use duta_store::{Database, FORMAT, OpenError, Postgres};
use duta_types::TaskState::{Canceled, Completed, Working};
use duta_types::Timestamp;
use futures_util::future::join_all;

use crate::fixture::{at, id, join, query_for, task, then, until};
use crate::scratch::Scratch;
use crate::webhooks::registration;

async fn two() -> ([Postgres; 2], Scratch) {
    let scratch = Scratch::new().await;
    ([join(&scratch.url()).await, join(&scratch.url()).await], scratch)
}

/// Each replica commits its own writes, all at once.
pub(crate) async fn race(
    stores: &[Postgres],
    write: impl Fn(u64, u64) -> TaskWrite,
) -> Vec<Result<Vec<Webhook>, CommitError>> {
    let each = |round| (0..).zip(stores).map(move |(side, store)| (store, side, round));
    join_all(
        (0..50).flat_map(each).map(|(store, side, round)| store.commit(write(side, round).into())),
    )
    .await
}

#[tokio::test]
async fn replicas_that_start_together_make_one_set_of_tables_and_keys() {
    let scratch = Scratch::new().await;
    let url = scratch.url();
    let stores = join_all((0..6).map(|_| join(&url))).await;
    let numbers = stores.iter().map(|store| store.cluster().unwrap().number());
    assert_eq!(numbers.collect::<BTreeSet<_>>(), (1..=6).collect());
    let keys = |store: &Postgres| store.keys().keyring().encode();
    assert!(stores.iter().all(|store| keys(store) == keys(&stores[0])));

    let database = Database::existing(&url.parse().unwrap()).await.unwrap();
    let now = std::time::SystemTime::now();
    let rotated = database.keys(None, |keys| keys.rotate(now, Duration::ZERO)).await.unwrap();
    assert_ne!(rotated.encode(), keys(&stores[0]));
    until(async || stores.iter().all(|store| keys(store) == rotated.encode())).await;
}

#[tokio::test]
async fn a_fence_an_idempotency_key_and_a_quota_each_hold_across_replicas() {
    let (stores, _) = two().await;
    let won = |outcomes: &[Result<_, CommitError>]| outcomes.iter().flatten().count();
    let first = |round| task(round + 1, "a", Working, 1);
    assert_eq!(won(&race(&stores[..1], |_, round| first(round)).await), 50);
    let ends = race(&stores, |side, round| {
        then(&first(round), [Completed, Canceled][side as usize], b"end")
    })
    .await;
    assert!(ends.chunks(2).all(|pair| won(pair) == 1));
    assert!(ends.iter().all(|end| matches!(end, Ok(_) | Err(CommitError::Fenced))));

    let expires = Timestamp::now().after(Duration::from_secs(3600));
    let idempotency_keys = race(&stores, |side, round| TaskWrite {
        idempotency_key: Some(IdempotencyKey { digest: [round as u8; 32], expires }),
        ..task(100 + round * 2 + side, "b", Working, 1)
    })
    .await;
    assert!(idempotency_keys.chunks(2).all(|pair| won(pair) == 1));
    assert!(idempotency_keys.iter().all(|it| matches!(it, Ok(_) | Err(CommitError::KeyHeld(_)))));

    let charges = race(&stores, |side, round| TaskWrite {
        charge: Some(QuotaCharge { day: 1, amount: 10, limit: 705 }),
        ..task(300 + round * 2 + side, "c", Completed, 1)
    })
    .await;
    assert_eq!(won(&charges), 70);
    for (owner, total) in [("a", 50), ("b", 50), ("c", 70)] {
        assert_eq!(stores[1].list(query_for(owner)).await.unwrap().total, total);
    }
}

#[tokio::test]
async fn replicas_that_purge_together_leave_true_counts_and_no_tally_behind() {
    let (stores, scratch) = two().await;
    race(&stores, |side, round| task(1 + round * 2 + side, "a", Completed, round as i64)).await;
    let purge_before = async |time| {
        let cutoff = Cutoff { named: at(time), anonymous: at(time) };
        join_all(stores.iter().map(|store| store.purge(cutoff, at(time)))).await;
    };
    purge_before(20).await;
    assert_eq!(stores[0].list(query_for("a")).await.unwrap().total, 60);
    purge_before(50).await;
    purge_before(50).await;
    assert_eq!(scratch.sql("SELECT count(*) FROM duta_tallies").await, ["0"]);
}

#[tokio::test]
async fn a_turn_and_a_webhook_stay_with_their_replica_until_its_lease_is_over() {
    let ([first, second], scratch) = two().await;
    let write = TaskWrite { webhook: Some(registration(7, "").into()), ..task(1, "a", Working, 1) };
    first.commit(write.clone().into()).await.unwrap();
    assert_eq!(second.unattended().await.unwrap(), []);
    assert_eq!(second.due_webhooks(&[]).await.unwrap(), []);
    assert_eq!(second.advance_webhook(7, DeliveryProgress::Reached(2)).await.unwrap(), None);
    assert_eq!(first.due_webhooks(&[7]).await.unwrap(), []);

    // Its renewals would undo this, so it is tried until the other is quick enough.
    until(async || {
        scratch.sql("UPDATE duta_replicas SET expires = now() WHERE number = 1").await;
        second.unattended().await.unwrap() == [(id(1), write.head.fence())]
            && second.due_webhooks(&[]).await.unwrap().len() == 1
    })
    .await;
    assert_eq!(first.webhook(7).await.unwrap(), None);
    assert_eq!(first.advance_webhook(7, DeliveryProgress::Reached(2)).await.unwrap(), None);
    assert_eq!(second.webhook(7).await.unwrap().unwrap().0.cursor, 0);
}

#[tokio::test]
async fn a_signal_reaches_only_the_replica_that_runs_its_task_and_only_once() {
    let (stores, _) = two().await;
    stores[0].commit(task(1, "a", Working, 1).into()).await.unwrap();
    stores[0].commit(task(2, "a", Completed, 1).into()).await.unwrap();
    let [first, second] = stores.each_ref().map(|store| store.cluster().unwrap());
    let cancel = ReplicaSignal::Cancel(Owner::from_stored("a"), b"who asks".into());
    for (key, signal) in [(1, &cancel), (1, &ReplicaSignal::FollowUp), (2, &cancel)] {
        second.send_signal(key, signal).await.unwrap();
    }
    assert_eq!(second.take_signals().await.unwrap(), []);
    assert_eq!(first.take_signals().await.unwrap(), [(1, cancel), (1, ReplicaSignal::FollowUp)]);
    assert_eq!(first.take_signals().await.unwrap(), []);
    assert_eq!(second.last_events(&[2, 3]).await.unwrap(), [(2, 2)]);
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched_and_stops_the_replicas_that_are_running() {
    let scratch = Scratch::new().await;
    let running = join(&scratch.url()).await;
    scratch.sql("UPDATE duta_format SET version = version + 1").await;
    let refusal = Postgres::open(&scratch.url().parse().unwrap(), None).await.unwrap_err();
    assert!(matches!(refusal, OpenError::Newer { found, .. } if found == FORMAT + 1), "{refusal}");
    let left = "SELECT version FROM duta_format; SELECT max(number) FROM duta_replicas";
    assert_eq!(scratch.sql(left).await, [&*(FORMAT + 1).to_string(), "1"]);
    until(async || !running.is_healthy()).await;
    assert!(running.commit(task(1, "a", Completed, 1).into()).await.is_err());
}
