//! Commits, fences, idempotency keys and limits.

use std::time::Duration;

use duta_engine::store::{
    CommitError, IdempotencyKey, QuotaCharge, StoredTask, TaskQuery, TaskWrite,
};
use duta_engine::{Owner, TaskId};
use duta_types::TaskState::{Canceled, Completed, InputRequired, Working};
use duta_types::Timestamp;
use futures_util::future::join_all;

use crate::fixture::{Fixture, id, query_for, task, then};

#[tokio::test]
async fn a_task_reads_back_whole_and_from_any_event_whatever_the_size_of_its_first_commit() {
    for size in [10, 100_000] {
        let store = Fixture::new().await;
        let mut first = task(7, "a", Working, 1);
        first.segment.as_mut().unwrap().bytes = vec![0; size].into();
        let second = then(&first, Working, b"second");
        let mut third = then(&second, InputRequired, b"third");
        third.head.notes = b"notes".to_vec();
        let writes = [first, second, third.clone()];
        for write in &writes {
            store.commit(write.clone().into()).await.unwrap();
        }

        let store = store.reopen().await;
        let segments = writes.map(|write| write.segment.unwrap());
        let whole = StoredTask { head: third.head, segments: segments.to_vec() };
        assert_eq!(store.load(id(7)).await.unwrap(), Some(whole));
        for after in 0..=6 {
            assert_eq!(
                store.read(7, after, usize::MAX).await.unwrap(),
                segments[after as usize / 2..]
            );
        }
        assert_eq!(store.read(7, 2, 1).await.unwrap(), segments[1..2]);
        assert_eq!(store.last_key().await.unwrap(), 7);
    }
}

#[tokio::test]
async fn the_key_without_its_secret_finds_nothing() {
    let store = Fixture::new().await;
    store.put([task(1, "a", Completed, 1)]).await;
    assert_eq!(store.load(TaskId { key: 1, secret: [9; 16] }).await.unwrap(), None);
    assert_eq!(store.load(id(u64::MAX)).await.unwrap(), None);
}

#[tokio::test]
async fn of_two_writes_on_one_head_the_first_wins_and_an_old_epoch_never_does() {
    let store = Fixture::new().await;
    let first = task(1, "a", Working, 1);
    let mut takeover = TaskWrite { segment: None, ..then(&first, Working, b"") };
    (takeover.head.last, takeover.head.epoch) = (2, 1);
    store.put([first.clone(), takeover.clone()]).await;

    let writes = [
        then(&first, Completed, b"stale"),
        then(&takeover, Canceled, b"won"),
        then(&takeover, Completed, b"late"),
    ];
    let outcomes = join_all(writes.map(|write| store.commit(write.into()))).await;
    assert!(
        matches!(outcomes[..], [Err(CommitError::Fenced), Ok(_), Err(CommitError::Fenced)]),
        "{outcomes:?}"
    );
    let stored = store.load(id(1)).await.unwrap().unwrap();
    assert_eq!((stored.head.state, stored.segments.len()), (Canceled, 2));
}

#[tokio::test]
async fn an_idempotency_key_goes_to_one_task_until_it_expires_and_the_loser_leaves_nothing() {
    let store = Fixture::new().await;
    let (now, hour) = (Timestamp::now(), Duration::from_secs(3600));
    let with_key = |key, expires| TaskWrite {
        idempotency_key: Some(IdempotencyKey { digest: [1; 32], expires }),
        ..task(key, "a", Working, 1)
    };
    store.put([with_key(1, now.before(hour))]).await;
    let outcomes =
        join_all([2, 3].map(|key| store.commit(with_key(key, now.after(hour)).into()))).await;
    assert!(matches!(outcomes[..], [Ok(_), Err(CommitError::KeyHeld(holder))] if holder == id(2)));

    let store = store.reopen().await;
    assert_eq!(store.idempotency_key_holder([1; 32], now).await.unwrap(), Some(id(2)));
    assert_eq!(store.idempotency_key_holder([1; 32], now.after(hour)).await.unwrap(), None);
    assert_eq!(store.keys(query_for("a")).await, (vec![2, 1], 2));
}

#[tokio::test]
async fn only_its_holder_can_release_an_idempotency_key() {
    let (store, now) = (Fixture::new().await, Timestamp::now());
    let held_key =
        IdempotencyKey { digest: [1; 32], expires: now.after(Duration::from_secs(3600)) };
    let holder = TaskWrite { idempotency_key: Some(held_key), ..task(1, "a", Working, 1) };
    let other = task(2, "a", Working, 1);
    store.put([holder.clone(), other.clone()]).await;
    for (first, held) in [(other, Some(id(1))), (holder, None)] {
        store
            .put([TaskWrite {
                released_key: Some(held_key.digest),
                ..then(&first, Completed, b"end")
            }])
            .await;
        assert_eq!(store.idempotency_key_holder(held_key.digest, now).await.unwrap(), held);
    }
    store.put([TaskWrite { idempotency_key: Some(held_key), ..task(3, "a", Working, 1) }]).await;
    assert_eq!(
        store.reopen().await.idempotency_key_holder(held_key.digest, now).await.unwrap(),
        Some(id(3))
    );
}

#[tokio::test]
async fn one_bad_write_does_not_fail_those_queued_with_it() {
    let store = Fixture::new().await;
    store.put([task(50, "a", Completed, 1)]).await;
    let outcomes =
        join_all((1..=100).map(|key| store.commit(task(key, "new", Completed, 1).into()))).await;
    let failed: Vec<_> =
        (1..).zip(outcomes).filter(|(_, outcome)| outcome.is_err()).map(|(key, _)| key).collect();
    assert_eq!(failed, [50]);
    assert_eq!(store.keys(query_for("new")).await.1, 99);
    assert!(store.is_healthy());
}

#[tokio::test]
async fn the_limit_on_waiting_tasks_holds_within_a_batch_and_per_owner() {
    let store = Fixture::new().await;
    let waiting =
        |key, owner| TaskWrite { max_waiting: Some(3), ..task(key, owner, InputRequired, 1) };
    let outcomes = join_all((1..=10).map(|key| store.commit(waiting(key, "a").into()))).await;
    assert_eq!(
        outcomes
            .iter()
            .filter(|outcome| matches!(outcome, Err(CommitError::TooManyWaiting)))
            .count(),
        7
    );
    store.put([waiting(11, "b"), then(&waiting(1, "a"), Canceled, b"x"), waiting(12, "a")]).await;
}

#[tokio::test]
async fn a_quota_holds_within_a_batch_for_each_owner_and_day() {
    let store = Fixture::new().await;
    let charge = async |key, owner, day| {
        let charge = Some(QuotaCharge { day, amount: 4, limit: 8 });
        match store.commit(TaskWrite { charge, ..task(key, owner, Completed, 1) }.into()).await {
            Err(CommitError::OverQuota) => false,
            committed => committed.map(|_| true).unwrap(),
        }
    };
    assert_eq!(join_all([1, 2, 3].map(|key| charge(key, "a", 1))).await, [true, true, false]);
    assert!(charge(4, "b", 1).await && charge(5, "a", 2).await && !charge(6, "a", 1).await);
}

#[tokio::test]
async fn a_change_of_owner_moves_the_task_and_only_running_tasks_are_recovered() {
    let store = Fixture::new().await;
    let waiting = task(1, "anonymous@192.0.2.1", InputRequired, 1);
    let mut adopted = then(&waiting, Working, b"x");
    adopted.head.owner = Owner::from_stored("a");
    store.put([waiting, task(2, "a", InputRequired, 1), task(3, "a", Completed, 1)]).await;
    store.put([adopted.clone()]).await;
    assert_eq!(store.keys(query_for("anonymous@192.0.2.1")).await, (vec![], 0));
    assert_eq!(store.keys(query_for("a")).await, (vec![3, 2, 1], 3));
    assert_eq!(store.unattended().await.unwrap(), [(id(1), adopted.head.fence())]);
}

#[tokio::test]
async fn a_closed_store_refuses() {
    let store = Fixture::new().await;
    store.close().await;
    assert!(matches!(
        store.commit(task(1, "a", Completed, 1).into()).await,
        Err(CommitError::Failed(_))
    ));
    assert!(store.load(id(1)).await.is_err());
}

#[tokio::test]
async fn any_text_of_any_length_comes_back_intact() {
    let store = Fixture::new().await;
    let noise: String = (0..9000).map(|_| rand::random::<char>()).collect();
    let text = format!("nul \0 '\"\\ {{a,b}} %_ {noise}");
    let mut write = task(1, &text, Completed, 1);
    (write.head.context, write.head.opens_context) = (text.clone(), false);
    write.webhook = Some(crate::webhooks::registration(7, &text).into());
    store.put([write.clone()]).await;
    assert_eq!(store.head(1).await.unwrap(), Some(write.head));
    assert_eq!(store.webhooks(1).await.unwrap()[0].id, text);
    let in_context =
        |context: &str| TaskQuery { context: Some((context.into(), None)), ..query_for(&text) };
    assert_eq!(store.keys(in_context(&text)).await, (vec![1], 1));
    assert_eq!(store.keys(in_context("nul ")).await, (vec![], 0));
}
