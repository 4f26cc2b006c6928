//! One owner's tasks, where they need different scopes.

use duta_engine::store::{CommitError, Query, Rescope, Write};
use duta_engine::{Owner, Scopes};
use duta_types::TaskState::{self, Completed, InputRequired};

use crate::fixture::{Fixture, all_of, at, task, then};
use crate::webhooks::wish;

fn needing(key: u64, state: TaskState, scopes: &str) -> Write {
    let mut write = task(key, "a", state, key as i64);
    write.head.scopes = Scopes::from_stored(scopes);
    write
}

fn granting(scopes: &str) -> Query {
    Query { granted: Some(Scopes::from_stored(scopes)), ..all_of("a") }
}

#[tokio::test]
async fn every_filter_finds_and_counts_only_the_tasks_whose_scopes_are_granted() {
    let store = Fixture::new().await;
    let writes = (1..=8).map(|key| {
        let mut write = needing(key, Completed, ["", "x", "y", "x y"][key as usize % 4]);
        if key > 4 {
            (write.head.context, write.head.opens_context) = ("context 2".to_owned(), false);
        }
        write
    });
    store.put(writes).await;
    let context = || Some(("context 2".to_owned(), Some(2)));
    for (query, keys, total) in [
        (Query { limit: 3, ..all_of("a") }, vec![8, 7, 6], 8),
        (granting(""), vec![8, 4], 2),
        (Query { limit: 3, ..granting("x z") }, vec![8, 5, 4], 4),
        (Query { after: Some((at(5), 5)), ..granting("x") }, vec![4, 1], 4),
        (Query { since: Some(at(5)), state: Some(Completed), ..granting("y") }, vec![8, 6], 2),
        (Query { context: context(), ..granting("x") }, vec![8, 5], 2),
        (Query { context: context(), ..granting("y") }, vec![8, 6, 2], 3),
    ] {
        assert_eq!(store.keys(query).await, (keys, total));
    }
    for (owner, expected) in [("a", vec![Scopes::from_stored("x y")]), ("b", Vec::new())] {
        let (owner, context) = (Owner::from_stored(owner), "context 3".to_owned());
        let needed = store.context_scopes("agent".into(), owner, context, Some(3)).await;
        assert_eq!(needed.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_task_that_comes_to_need_more_keeps_its_webhooks_and_counts_as_waiting() {
    let store = Fixture::new().await;
    let first = Write { webhook: Some(wish(7, "hook").into()), ..needing(1, InputRequired, "") };
    let mut later = then(&first, InputRequired, b"more");
    later.head.scopes = Scopes::from_stored("x");
    store.put([first]).await;
    store.put([later]).await;
    assert_eq!(store.webhooks(1).await.unwrap().len(), 1);
    assert_eq!(store.keys(granting("")).await, (vec![], 0));

    let limited =
        |key, scopes| Write { max_waiting: Some(2), ..needing(key, InputRequired, scopes) };
    let (one, other) =
        tokio::join!(store.commit(limited(2, "y").into()), store.commit(limited(3, "z").into()));
    assert!(one.is_ok() && matches!(other, Err(CommitError::TooManyWaiting)));
}

#[tokio::test]
async fn marked_tasks_come_newest_first_and_are_changed_only_while_they_are_as_they_were_read() {
    let store = Fixture::new().await;
    let mut local = needing(4, Completed, Scopes::UNLISTED);
    local.head.owner = Owner::from_stored("local");
    let marks = [Scopes::UNLISTED, "%unknown x", "x"].into_iter().zip(1..);
    store.put(marks.map(|(scopes, key)| needing(key, Completed, scopes)).chain([local])).await;
    let marked = async |before, budget| {
        let tasks = store.unscoped(before, 10, budget).await.unwrap();
        Vec::from_iter(tasks.iter().map(|task| task.head.id.key))
    };
    assert_eq!(
        [marked(9, 99).await, marked(2, 99).await, marked(9, 1).await],
        [vec![2, 1], vec![1], vec![2]]
    );
    let [from, to] = [Scopes::UNLISTED, "y"].map(Scopes::from_stored);
    let change = |key| Rescope { key, from: from.clone(), to: to.clone() };
    store.rescope(vec![change(1), change(2), change(5)]).await.unwrap();
    assert_eq!((marked(9, 99).await, store.keys(granting("y")).await), (vec![2], (vec![1], 1)));
    assert_eq!(store.keys(all_of("a")).await.1, 3);
}
