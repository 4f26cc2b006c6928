//! One owner's tasks, where they need different scopes.

use duta_engine::store::{CommitError, ScopeChange, TaskQuery, TaskWrite};
use duta_engine::{Owner, Scopes};
use duta_types::TaskState::{self, Completed, InputRequired};

use crate::fixture::{Fixture, at, query_for, task, then};
use crate::webhooks::registration;

fn needing(key: u64, state: TaskState, scopes: &str) -> TaskWrite {
    let mut write = task(key, "a", state, key as i64);
    write.head.scopes = Scopes::from_stored(scopes);
    write
}

fn granting(scopes: &str) -> TaskQuery {
    TaskQuery { granted: Some(Scopes::from_stored(scopes)), ..query_for("a") }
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
        (TaskQuery { limit: 3, ..query_for("a") }, vec![8, 7, 6], 8),
        (granting(""), vec![8, 4], 2),
        (TaskQuery { limit: 3, ..granting("x z") }, vec![8, 5, 4], 4),
        (TaskQuery { after: Some((at(5), 5)), ..granting("x") }, vec![4, 1], 4),
        (TaskQuery { since: Some(at(5)), state: Some(Completed), ..granting("y") }, vec![8, 6], 2),
        (TaskQuery { context: context(), ..granting("x") }, vec![8, 5], 2),
        (TaskQuery { context: context(), ..granting("y") }, vec![8, 6, 2], 3),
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
    let first = TaskWrite {
        webhook: Some(registration(7, "hook").into()),
        ..needing(1, InputRequired, "")
    };
    let mut later = then(&first, InputRequired, b"more");
    later.head.scopes = Scopes::from_stored("x");
    store.put([first]).await;
    store.put([later]).await;
    assert_eq!(store.webhooks(1).await.unwrap().len(), 1);
    assert_eq!(store.keys(granting("")).await, (vec![], 0));

    let limited =
        |key, scopes| TaskWrite { max_waiting: Some(2), ..needing(key, InputRequired, scopes) };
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
    let change = |key| ScopeChange { key, from: from.clone(), to: to.clone() };
    store.rescope(vec![change(1), change(2), change(5)]).await.unwrap();
    assert_eq!((marked(9, 99).await, store.keys(granting("y")).await), (vec![2], (vec![1], 1)));
    assert_eq!(store.keys(query_for("a")).await.1, 3);
}
