//! The audit trail and erasure, on either store.

use std::time::Duration;

use duta_engine::Owner;
use duta_engine::store::{AuditPosition, AuditTable, Store, TaskWrite};
use duta_store::{StoreLocation, erase, export_audit, scrub};
use duta_trust::audit::{AuditFilter, AuditRecord, ExportVerifier, PURGE, VerifiedExport};
use duta_types::TaskState::{Completed, Working};
use duta_types::Timestamp;
use serde_json::Value;

use crate::fixture::{Fixture, id, join, query_for, task, then, until};
use crate::scratch::Scratch;
use crate::webhooks::registration;

pub(crate) fn record(outcome: &str) -> Vec<u8> {
    AuditRecord { time: Timestamp::now(), outcome, ..AuditRecord::default() }.line()
}

/// What the trail proves, and its records' outcomes.
async fn verified(store: &StoreLocation) -> Result<(VerifiedExport, Vec<String>), String> {
    let (mut verifier, mut outcomes) = (ExportVerifier::new(Vec::new(), Vec::new()), Vec::new());
    let exported = export_audit(store, AuditFilter::default(), |line| {
        let json: Value = serde_json::from_slice(line)?;
        outcomes.extend(json["outcome"].as_str().map(str::to_owned));
        verifier.take(line).map_err(std::io::Error::other)
    });
    exported.await.map_err(|error| error.to_string())?;
    Ok((verifier.finish().map_err(|flaw| flaw.to_string())?, outcomes))
}

/// A time after every link so far, and before any later one.
async fn cut() -> Timestamp {
    let cut = Timestamp::now().after(Duration::from_millis(2));
    until(async || Timestamp::now() > cut).await;
    cut
}

#[tokio::test]
async fn a_record_commits_with_its_change_or_not_at_all_and_the_chain_outlasts_a_restart() {
    let store = Fixture::durable().await;
    let first = TaskWrite { audit: record("first"), ..task(1, "a", Working, 1) };
    store.commit(first.clone().into()).await.unwrap();
    let end = |outcome| TaskWrite { audit: record(outcome), ..then(&first, Completed, b"end") };
    let (won, lost) =
        tokio::join!(store.commit(end("won").into()), store.commit(end("lost").into()));
    assert!(won.is_ok() && lost.is_err());
    let store = store.reopen().await;
    let hook = |owner, outcome| {
        store.register_webhook(1, Owner::from_stored(owner), registration(7, ""), record(outcome))
    };
    assert!(hook("b", "intruded").await.is_err());
    hook("a", "hooked").await.unwrap();
    store.delete_webhook(7, record("unhooked")).await.unwrap();
    store.commit(task(2, "a", Completed, 1).into()).await.unwrap();

    let (proof, outcomes) = verified(&store.location()).await.unwrap();
    assert_eq!(outcomes, ["first", "won", "hooked", "unhooked"]);
    assert_eq!((proof.checkpoints, proof.chains.len()), (4, 1));
    let newest = store.audit_links(AuditPosition::END, 1).await.unwrap();
    assert_eq!(Vec::from_iter(newest.iter().map(|(_, link)| link.checkpoint.number)), [4]);
    assert_eq!(store.audit_links(newest[0].0, usize::MAX).await.unwrap().len(), 3);
}

#[tokio::test]
async fn old_links_may_go_only_once_a_record_says_so() {
    let store = Fixture::durable().await;
    for _ in 0..300 {
        store.append_audit(record("old")).await.unwrap();
    }
    let before = cut().await;
    store.append_audit(record("new")).await.unwrap();
    assert!(store.purge_audit_links(before).await.unwrap());
    assert!(verified(&store.location()).await.unwrap_err().contains("no purge accounts"));

    let (time, operation) = (Timestamp::now(), PURGE);
    let purge = AuditRecord {
        time,
        operation,
        outcome: "purged",
        before: Some(before),
        ..AuditRecord::default()
    };
    store.append_audit(purge.line()).await.unwrap();
    assert_eq!(verified(&store.location()).await.unwrap().1.len(), 300 - 256 + 2);
    while store.purge_audit_links(before).await.unwrap() {}
    let (proof, outcomes) = verified(&store.location()).await.unwrap();
    assert_eq!((outcomes, proof.checkpoints), (vec!["new".to_owned(), "purged".to_owned()], 3));
    assert!(store.oldest_audit_link().await.unwrap().unwrap() > before);
}

#[tokio::test]
async fn each_replica_has_a_chain_and_a_purge_leaves_the_end_of_one_that_has_stopped() {
    let url = Scratch::new().await.url();
    let (a, b, location) =
        (join(&url).await, join(&url).await, StoreLocation::Database(url.parse().unwrap()));
    for _ in 0..3 {
        tokio::try_join!(a.append_audit(record("a")), b.append_audit(record("b"))).unwrap();
    }
    assert_eq!(verified(&location).await.unwrap().0.chains.len(), 2);
    let before = cut().await;
    let purge = AuditRecord {
        operation: PURGE,
        outcome: "purged",
        before: Some(before),
        ..AuditRecord::default()
    };
    a.append_audit(purge.line()).await.unwrap();
    b.close().await;
    while a.purge_audit_links(before).await.unwrap() {}
    join(&url).await.append_audit(record("heir")).await.unwrap();
    let (proof, outcomes) = verified(&location).await.unwrap();
    assert_eq!(outcomes, ["purged", "heir"]);
    assert_eq!(Vec::from_iter(proof.chains.values().map(|last| last.number)), [4, 4]);
}

#[tokio::test]
async fn an_erasure_beside_a_server_takes_one_callers_tasks_and_the_server_goes_on() {
    let store = Fixture::durable().await;
    let running = TaskWrite {
        webhook: Some(registration(7, "").into()),
        audit: record("ran"),
        ..task(1, "a", Working, 1)
    };
    store
        .put([running.clone(), task(2, "b", Completed, 1), task(3, "anonymous@1", Completed, 1)])
        .await;
    let more = then(&running, Working, b"more");
    store.put((10..2500).map(|key| task(key, "a", Completed, 1)).chain([more.clone()])).await;

    assert_eq!(erase(&store.location(), "a").await.unwrap(), 2491);
    scrub(&store.location()).await.unwrap();
    assert_eq!(store.keys(query_for("a")).await, (vec![], 0));
    assert!(
        store.read(1, 0, 1).await.unwrap().is_empty()
            && store.webhooks(1).await.unwrap().is_empty()
    );
    assert!(store.commit(then(&more, Completed, b"late").into()).await.is_err());
    assert_eq!(erase(&store.location(), "anonymous").await.unwrap(), 1);
    assert!(store.load(id(3)).await.unwrap().is_none());

    store
        .commit(TaskWrite { audit: record("again"), ..task(4, "a", Completed, 1) }.into())
        .await
        .unwrap();
    assert_eq!(store.keys(query_for("a")).await, (vec![4], 1));
    assert_eq!(store.keys(query_for("b")).await, (vec![2], 1));
    let outcomes = verified(&store.location()).await.unwrap().1;
    assert_eq!(outcomes, ["ran", "erased", "erased", "erased", "again"]);
}
