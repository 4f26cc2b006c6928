//! The tallies of stored bytes, and the order in which anonymous tasks give way.

use duta_engine::Owner;
use duta_engine::store::{Cutoff, DeliveryProgress, Eviction, StoreUsage, Webhook};
use duta_store::erase;
use duta_types::TaskState::{AuthRequired, Completed, Failed, InputRequired, Working};

use crate::fixture::{Fixture, at, id, task, then, with_result};
use crate::scratch::Scratch;
use crate::webhooks::registration;

const STRANGER: &str = "anonymous@192.0.2.1";
const FLOODER: &str = "anonymous@192.0.2.2";

/// Checks the tallies against the sizes of the tasks whose keys are below 10.
async fn assert_exact(store: &Fixture) {
    let owners = ["a", "b", STRANGER].map(Owner::from_stored);
    let mut expected = owners.clone().map(|owner| (owner, 0));
    for key in 0..10 {
        if let Some(task) = store.load(id(key)).await.unwrap() {
            let (_, bytes) = expected.iter_mut().find(|(it, _)| *it == task.head.owner).unwrap();
            let webhooks: usize =
                store.webhooks(key).await.unwrap().iter().map(Webhook::size).sum();
            *bytes += (task.head.size() + task.size() + webhooks) as u64;
        }
    }
    let StoreUsage { named, anonymous, owners, .. } = store.usage(owners.into()).await.unwrap();
    assert_eq!((named, anonymous), (expected[0].1 + expected[1].1, expected[2].1));
    let with_tasks = Vec::from_iter(expected.iter().filter(|(_, bytes)| *bytes > 0));
    assert!(owners.len() == with_tasks.len() && with_tasks.iter().all(|it| owners.contains(it)));
}

#[tokio::test]
async fn the_tallies_follow_writes_refusals_adoptions_purges_and_erasures() {
    let store = Fixture::durable().await;
    let mut waiting = task(1, STRANGER, AuthRequired, 5);
    (waiting.head.notes, waiting.webhook) = (vec![1; 700], Some(registration(1, "inline").into()));
    let mut elsewhere = with_result(3, "a", 2 << 20);
    elsewhere.head.agent = "other".into();
    store
        .put([waiting.clone(), task(2, "a", Completed, 5), elsewhere, with_result(4, "b", 50_000)])
        .await;
    assert_exact(&store).await;

    for (serial, id, task) in [(2, "kept", 2), (3, "kept", 2), (4, "deleted", 2), (5, "purged", 3)]
    {
        let (owner, hook) = (Owner::from_stored("a"), registration(serial, id));
        store.register_webhook(task, owner, hook, Vec::new()).await.unwrap();
    }
    store.delete_webhook(4, Vec::new()).await.unwrap();
    store.advance_webhook(1, DeliveryProgress::Reached(2)).await.unwrap();
    assert_exact(&store).await;

    let mut adopted = then(&waiting, Working, &[0; 5000]);
    (adopted.head.owner, adopted.head.notes) = (Owner::from_stored("b"), vec![1; 20]);
    store
        .put([
            adopted.clone(),
            then(&adopted, InputRequired, b"more"),
            task(5, STRANGER, Failed, 5),
        ])
        .await;
    store.commit(then(&waiting, Completed, b"refused").into()).await.unwrap_err();
    let store = store.reopen().await;
    assert_exact(&store).await;
    let large = store.owners_above(1 << 20).await.unwrap();
    assert_eq!(Vec::from_iter(large.iter().map(|(owner, _)| owner.as_str())), ["a"]);

    while store.purge(Cutoff { named: at(2), anonymous: at(2) }, at(2)).await.unwrap() {}
    assert_eq!(store.owners_above(1 << 20).await.unwrap(), []);
    assert_exact(&store).await;
    assert_eq!(erase(&store.location(), "b").await.unwrap(), 1);
    assert_exact(&store).await;
    store.evict(vec![5]).await.unwrap();
    assert_exact(&store).await;
}

#[tokio::test]
async fn an_erased_caller_s_name_is_in_no_tally_of_a_database() {
    let scratch = Scratch::new().await;
    let store = Fixture::on(Some(scratch.url())).await;
    store.put([task(1, "a", Completed, 1), task(2, "b", Completed, 1)]).await;
    erase(&store.location(), "a").await.unwrap();
    let names = scratch.sql("SELECT encode(name, 'escape') FROM duta_usage ORDER BY 1").await;
    assert_eq!(names, ["all named", "b"]);
}

#[tokio::test]
async fn finished_tasks_give_way_by_age_and_waiting_ones_by_what_their_address_has_stored() {
    let store = Fixture::new().await;
    let mut undelivered = task(4, STRANGER, Failed, 2);
    undelivered.webhook = Some(registration(7, "hook").into());
    let mut held = task(9, FLOODER, AuthRequired, 1);
    held.head.running = true;
    let writes = [
        task(1, "a", Completed, 1),
        task(2, FLOODER, Completed, 4),
        task(3, FLOODER, Completed, 1),
        undelivered,
        task(5, "a", InputRequired, 1),
        task(6, STRANGER, AuthRequired, 1),
        task(7, FLOODER, AuthRequired, 9),
        task(8, FLOODER, InputRequired, 8),
        held,
    ];
    store.put(writes.clone()).await;
    let keys = async |eviction, limit| {
        Vec::from_iter(store.evictable(eviction, limit).await.unwrap().iter().map(|(id, _)| id.key))
    };
    assert_eq!(keys(Eviction::Finished, 9).await, [3, 4, 2]);
    assert_eq!(keys(Eviction::Waiting, 9).await, [8, 7, 6]);
    let size = (writes[2].head.size() + writes[2].log_size()) as u64;
    assert_eq!(store.evictable(Eviction::Finished, 1).await.unwrap(), [(id(3), size)]);

    store.evict(vec![3, 4]).await.unwrap();
    assert_eq!(keys(Eviction::Finished, 9).await, [2]);
    assert_eq!(store.webhooks(4).await.unwrap(), []);
}

#[tokio::test]
async fn only_a_store_in_a_file_reports_its_disk() {
    let disk = Fixture::on(None).await.usage(Vec::new()).await.unwrap().disk.unwrap();
    assert!(0 < disk.free && disk.free < disk.capacity);
    assert_eq!(Fixture::in_memory().usage(Vec::new()).await.unwrap().disk, None);
}
