//! PostgreSQL behind a connection that breaks.

use std::time::Duration;

use duta_engine::store::{CommitError, Store, TaskLog};
use duta_store::Postgres;
use duta_types::TaskState::{Canceled, Completed, Working};
use futures_util::FutureExt;

use crate::fixture::{id, join, query_for, task, then, until};
use crate::scratch::Scratch;
use crate::wire::{Mishap, Wire};

async fn behind_a_proxy() -> (Postgres, Wire, Scratch) {
    let scratch = Scratch::new().await;
    let wire = Wire::to(&scratch.address).await;
    (join(&scratch.url_at(&wire.address)).await, wire, scratch)
}

#[tokio::test]
async fn a_commit_is_applied_once_whichever_half_of_it_is_lost() {
    let (store, wire, _) = behind_a_proxy().await;
    for (key, mishap) in [(1, Mishap::AnswerLost), (2, Mishap::Lost)] {
        let first = task(key, "a", Working, 1);
        for write in [first.clone(), then(&first, Completed, b"end")] {
            wire.arm(mishap);
            store.commit(write.into()).await.unwrap();
            assert!(wire.has_struck());
        }
        assert_eq!(store.load(id(key)).await.unwrap().unwrap().segments.len(), 2);
    }
    assert_eq!(store.list(query_for("a")).await.unwrap().total, 2);
}

#[tokio::test]
async fn a_commit_that_was_found_missing_cannot_arrive_later() {
    let (store, wire, scratch) = behind_a_proxy().await;
    wire.arm(Mishap::Late);
    store.commit(task(1, "a", Completed, 1).into()).await.unwrap();
    scratch.sql("DELETE FROM duta_tasks").await;
    wire.deliver().await;
    assert_eq!(store.load(id(1)).await.unwrap(), None);
}

#[tokio::test]
async fn a_commit_in_doubt_waits_for_the_database_while_the_others_are_refused() {
    let (store, wire, _) = behind_a_proxy().await;
    wire.arm(Mishap::AnswerLostAndDown);
    let mut doubtful = store.commit(task(1, "a", Completed, 1).into());
    tokio::select! {
        outcome = &mut doubtful => panic!("it was assumed: {outcome:?}"),
        () = store.cluster().unwrap().until_unreachable() => {}
    }
    let refused = store.commit(task(2, "a", Completed, 1).into()).now_or_never();
    assert!(matches!(refused, Some(Err(CommitError::Failed(_)))) && !store.is_healthy());
    assert!(store.load(id(1)).now_or_never().unwrap().is_err());

    wire.set_up(true);
    doubtful.await.unwrap();
    until(async || store.is_healthy()).await;
    assert_eq!(store.list(query_for("a")).await.unwrap().total, 1);
}

#[tokio::test]
async fn a_replica_that_is_paused_with_rows_locked_is_cut_off_and_then_writes_nothing_stale() {
    let trial = async |mishap| {
        let (paused, wire, scratch) = behind_a_proxy().await;
        let other = join(&scratch.url()).await;
        let first = task(1, "a", Working, 1);
        paused.commit(first.clone().into()).await.unwrap();
        wire.arm(mishap);
        let cancel = async {
            until(async || wire.has_struck()).await;
            other.commit(then(&first, Canceled, b"won").into()).await
        };
        let both =
            async { tokio::join!(paused.commit(then(&first, Completed, b"stale").into()), cancel) };
        let outcomes = tokio::time::timeout(Duration::from_secs(25), both).await.unwrap();
        assert!(matches!(outcomes, (Err(CommitError::Fenced), Ok(_))), "{mishap:?}: {outcomes:?}");
    };
    tokio::join!(trial(Mishap::Stalled), trial(Mishap::StalledMidway));
}

#[tokio::test]
async fn a_replica_whose_number_has_gone_to_another_takes_a_new_one() {
    let scratch = Scratch::new().await;
    let store = join(&scratch.url()).await;
    scratch.sql("UPDATE duta_replicas SET process = 7; UPDATE duta_marks SET process = 7").await;
    let write = task(1, "a", Working, 1);
    until(async || store.commit(write.clone().into()).await.is_ok()).await;
    assert_eq!(scratch.sql("SELECT runner FROM duta_tasks").await, ["2"]);
}
