//! Pages of tasks, against a plain sort of the same tasks.

use duta_engine::store::{Cutoff, TaskQuery};
use duta_types::TaskState::{Completed, Failed, InputRequired, Working};

use crate::fixture::{Fixture, at, query_for, task};

#[tokio::test]
async fn every_filter_pages_through_exactly_the_matching_tasks_newest_first() {
    let store = Fixture::new().await;
    let writes = (1..=90).map(|key| {
        let state = [Completed, Working, Failed, InputRequired][key as usize % 4];
        let mut write = task(key, ["a", "a", "b"][key as usize % 3], state, (key as i64 * 7) % 11);
        if key % 5 == 0 {
            (write.head.context, write.head.opens_context) = ("context 1".to_owned(), false);
        }
        write.head.agent = if key % 13 == 0 { "other" } else { "agent" }.into();
        write
    });
    store.put(writes.clone()).await;

    for context in
        [None, Some(("context 1".to_owned(), Some(1))), Some(("context 3".to_owned(), Some(4)))]
    {
        for (state, since) in
            [(None, None), (Some(Working), None), (None, Some(at(5))), (Some(Failed), Some(at(5)))]
        {
            let heads = writes.clone().map(|write| write.head).filter(|head| {
                (head.owner.as_str(), &*head.agent) == ("a", "agent")
                    && context.as_ref().is_none_or(|(context, opener)| {
                        head.context == *context
                            && (!head.opens_context || Some(head.id.key) == *opener)
                    })
                    && state.is_none_or(|state| head.state == state)
                    && since.is_none_or(|since| head.time >= since)
            });
            let mut expected: Vec<_> = heads.map(|head| (head.time, head.id.key)).collect();
            expected.sort_by(|a, b| b.cmp(a));

            let mut seen = Vec::new();
            loop {
                let query = TaskQuery {
                    context: context.clone(),
                    state,
                    since,
                    after: seen.last().copied(),
                    limit: 4,
                    ..query_for("a")
                };
                let page = store.list(query).await.unwrap();
                assert_eq!(page.total, expected.len() as u64);
                seen.extend(page.tasks.iter().map(|task| (task.head.time, task.head.id.key)));
                assert_eq!(page.more, seen.len() < expected.len());
                if !page.more {
                    break;
                }
            }
            assert_eq!(seen, expected, "{context:?} {state:?} {since:?}");
        }
    }
}

#[tokio::test]
async fn tasks_of_one_time_all_come_although_a_page_s_own_task_is_purged() {
    let store = Fixture::new().await;
    store
        .put([
            task(1, "a", InputRequired, 5),
            task(2, "a", InputRequired, 5),
            task(3, "a", Completed, 5),
        ])
        .await;
    let page = |after| store.keys(TaskQuery { after, limit: 1, ..query_for("a") });
    assert_eq!(page(None).await, (vec![3], 3));
    store.purge(Cutoff { named: at(6), anonymous: at(6) }, at(6)).await.unwrap();
    assert_eq!(page(Some((at(5), 3))).await, (vec![2], 2));
    assert_eq!(page(Some((at(5), 2))).await, (vec![1], 2));
}

#[tokio::test]
async fn a_page_of_large_tasks_is_cut_short_and_says_that_more_follow() {
    let store = Fixture::new().await;
    store.put((1..=3).map(|key| task(key, "a", Completed, 1))).await;
    let page = store.list(TaskQuery { budget: 1, ..query_for("a") }).await.unwrap();
    assert_eq!((page.tasks.len(), page.more), (1, true));
}
