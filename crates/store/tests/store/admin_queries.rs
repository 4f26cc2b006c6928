//! The operator's queries, which span all owners.

use duta_engine::store::{
    CommitError, DeliveryProgress, SearchCursor, Segment, StoreCounts, TaskSearch, TaskSummary,
    TaskWrite, WebhookRegistration, WebhookState,
};
use duta_types::TaskState::{AuthRequired, Completed, Failed, Working};

use crate::fixture::{Fixture, at, task, then};
use crate::webhooks::registration;

/// Thirty tasks: of three callers in turn, each fifth failed, and each even one of the agent `other`.
async fn filled() -> Fixture {
    let store = Fixture::new().await;
    let writes = (1..=30u64).map(|key| {
        let owners = ["key:a".to_owned(), "key:b".to_owned(), format!("anonymous@192.0.2.{key}")];
        let state = if key % 5 == 0 { Failed } else { Completed };
        let mut write = task(key, &owners[key as usize % 3], state, key.cast_signed() / 4);
        write.head.agent = if key % 2 == 0 { "other" } else { "agent" }.into();
        write
    });
    store.put(writes).await;
    store
}

fn everything() -> TaskSearch {
    let agents = vec!["agent".into(), "other".into()];
    TaskSearch { agents, limit: 4, max_scanned: 7, max_ranges: 100, ..TaskSearch::default() }
}

/// The keys on all pages.
async fn keys(store: &Fixture, mut search: TaskSearch) -> Vec<u64> {
    let mut keys = Vec::new();
    loop {
        let found = store.search(search.clone()).await.unwrap();
        assert!(found.tasks.len() <= search.limit);
        keys.extend(found.tasks.iter().map(|task| task.id.key));
        search.after = found.next;
        if search.after.is_none() {
            return keys;
        }
    }
}

#[tokio::test]
async fn merging_and_scanning_both_find_each_match_once_and_newest_first() {
    let store = filled().await;
    let by = |name: &str| TaskSearch { caller: Some(name.to_owned()), ..everything() };
    let of = |agent: &str, search| TaskSearch { agent: Some(agent.into()), ..search };
    let with = |text: &str| TaskSearch { text: Some(text.to_owned()), ..everything() };
    type IsMatch = fn(&u64) -> bool;
    let cases: [(TaskSearch, IsMatch); 11] = [
        (everything(), |_| true),
        (by("key:a"), |key| key % 3 == 0),
        (by("anonymous"), |key| key % 3 == 2),
        (by("nobody\0"), |_| false),
        (of("other", everything()), |key| key % 2 == 0),
        (of("agent", by("key:b")), |key| key % 6 == 1),
        (of("none\0", everything()), |_| false),
        (TaskSearch { state: Some(Failed), ..everything() }, |key| key % 5 == 0),
        (with("context 2"), |key| *key == 2),
        (with("of 2"), |key| *key == 2 || (20..30).contains(key)),
        (TaskSearch { state: Some(Failed), ..with("of 2") }, |key| [20, 25].contains(key)),
    ];
    for (search, is_match) in cases {
        let expected: Vec<_> = (1..=30).rev().filter(is_match).collect();
        assert_eq!(keys(&store, search.clone()).await, expected, "{search:?}");
        let scanning = TaskSearch { max_ranges: 1, ..search };
        assert_eq!(keys(&store, scanning.clone()).await, expected, "{scanning:?}");
    }
}

#[tokio::test]
async fn a_scan_stops_at_its_limit_and_a_merge_goes_straight_to_an_old_task() {
    let store = filled().await;
    store.put([task(0, "key:c", Working, 0)]).await;
    let rare = TaskSearch { state: Some(Working), ..everything() };
    let merged = store.search(rare.clone()).await.unwrap();
    assert_eq!((merged.tasks.len(), merged.next), (1, None));
    let scanned = store.search(TaskSearch { text: Some("log".to_owned()), ..rare }).await.unwrap();
    assert_eq!((scanned.tasks.len(), scanned.next), (0, Some(SearchCursor::Scanned(24))));
}

#[tokio::test]
async fn a_first_segment_that_has_a_row_of_its_own_is_searched_unless_it_is_too_long() {
    let store = Fixture::new().await;
    let opening = |key, length| TaskWrite {
        segment: Some(Segment { first: 1, bytes: vec![b'x'; length].into() }),
        ..task(key, "a", Completed, 1)
    };
    store
        .put([opening(1, TaskSummary::OPENING_BYTES), opening(2, TaskSummary::OPENING_BYTES + 1)])
        .await;
    assert_eq!(keys(&store, TaskSearch { text: Some("xx".to_owned()), ..everything() }).await, [1]);
    assert_eq!(store.search(everything()).await.unwrap().tasks[0].opening, None);
}

#[tokio::test]
async fn the_counts_follow_tasks_from_state_to_state() {
    let store = Fixture::new().await;
    assert_eq!(store.counts().await.unwrap(), StoreCounts::default());
    let (running, mut held) = (task(1, "a", Working, 1), task(2, "b", AuthRequired, 1));
    held.head.awaits_approval = true;
    store.put([running.clone(), held, task(3, "b", Completed, 1)]).await;
    store.put([then(&running, Completed, b"end")]).await;
    let tasks = vec![(Completed, 2), (AuthRequired, 1)];
    assert_eq!(
        store.counts().await.unwrap(),
        StoreCounts { tasks, approvals: 1, failing_webhooks: 0 }
    );
}

#[tokio::test]
async fn a_failing_webhook_is_listed_until_it_is_replaced_which_only_its_own_serial_allows() {
    let store = Fixture::new().await;
    let with_webhook = |key| TaskWrite {
        webhook: Some(registration(key, "x").into()),
        ..task(key, "a", Working, 1)
    };
    store.put([1, 2, 3].map(with_webhook)).await;
    store.advance_webhook(1, DeliveryProgress::Abandoned(at(5), "gone".into())).await.unwrap();
    store.advance_webhook(3, DeliveryProgress::Failed(at(5), "down".into())).await.unwrap();
    let failing = async |before, limit| {
        let found = store.failing_webhooks(before, limit).await.unwrap();
        Vec::from_iter(found.iter().map(|(webhook, head)| (webhook.serial, head.id.key)))
    };
    assert_eq!((failing(9, 1).await, failing(3, 9).await), (vec![(3, 3)], vec![(1, 1)]));
    assert_eq!(store.counts().await.unwrap().failing_webhooks, 2);

    let replace = async |serial| {
        let anew = WebhookRegistration { replaces: Some(serial), ..registration(8, "x") };
        store.register_webhook(1, with_webhook(1).head.owner, anew, Vec::new()).await
    };
    assert!(matches!(replace(7).await, Err(CommitError::Fenced)));
    let anew = replace(1).await.unwrap();
    assert_eq!((anew.cursor, anew.state), (0, WebhookState::Due));
    assert_eq!(anew.failure, Some((at(5), "gone".to_owned())));
    assert_eq!(failing(9, 9).await, [(8, 1), (3, 3)]);
}

#[tokio::test]
async fn a_task_is_found_by_what_the_console_shows_of_it() {
    let (store, trace) = (Fixture::new().await, "4bf92f3577b34da6a3ce929d0e0e4736");
    let mut shown = task(0xab, "a", Completed, 1);
    shown.head.notes = format!("in {trace}").into();
    shown.segment.as_mut().unwrap().bytes = br#"{"text":"said \"hello\""}"#[..].into();
    store.put([shown, task(1, "a", Completed, 1)]).await;
    for text in ["said \"hello\"", "…abababab", trace] {
        let search = TaskSearch { text: Some(text.to_owned()), ..everything() };
        assert_eq!(keys(&store, search).await, [0xab], "{text}");
    }
}
