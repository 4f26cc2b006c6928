//! Reads that keep within a room, and lists that leave artifacts out.

use duta_engine::store::Bounded::{Fits, Needs};
use duta_engine::store::{Segment, TaskQuery};
use duta_types::TaskState::{Completed, Working};

use crate::fixture::{
    Fixture, STATUS, artifact, id, joined, query_for, task, then_lines, with_result,
};

fn without_artifacts() -> TaskQuery {
    TaskQuery { with_artifacts: false, ..query_for("a") }
}

#[tokio::test]
async fn a_read_with_too_little_room_names_exactly_the_room_that_will_do() {
    for size in [10, 100_000, 3 << 20] {
        let store = Fixture::new().await;
        let first = task(1, "a", Working, 1);
        let second = then_lines(&first, Completed, &[&artifact(size), STATUS]);
        let log = joined(&[first.segment.clone().unwrap(), second.segment.clone().unwrap()]);
        store.put([first]).await;
        store.put([second]).await;

        let needed = log.len();
        assert_eq!(store.load_within(id(1), needed - 1).await.unwrap(), Needs(needed));
        assert_eq!(store.read_within(1, 0, usize::MAX, needed - 1).await.unwrap(), Needs(needed));
        let page = store.list_within(query_for("a"), needed - 1).await.unwrap();
        assert!(matches!(page, Needs(bytes) if bytes == needed));

        let Fits(Some(stored)) = store.load_within(id(1), needed).await.unwrap() else { panic!() };
        let Fits(read) = store.read_within(1, 0, usize::MAX, needed).await.unwrap() else {
            panic!()
        };
        let Fits(page) = store.list_within(query_for("a"), needed).await.unwrap() else { panic!() };
        assert!(
            [&stored.segments, &read, &page.tasks[0].segments].iter().all(|it| joined(it) == log)
        );
        assert_eq!(store.load_within(id(2), 0).await.unwrap(), Fits(None));
        assert_eq!(store.read_within(1, 4, usize::MAX, 0).await.unwrap(), Fits(Vec::new()));
    }
}

#[tokio::test]
async fn the_size_of_a_large_task_is_found_without_its_bytes() {
    let store = Fixture::on(None).await;
    store.put([with_result(1, "a", 2 << 20)]).await;
    let db = rusqlite::Connection::open(store.directory.path().join("duta.db")).unwrap();
    db.execute("DELETE FROM pieces WHERE number = 1", []).unwrap();

    assert!(matches!(store.load_within(id(1), 1000).await, Ok(Needs(_))));
    assert!(matches!(store.read_within(1, 0, usize::MAX, 1000).await, Ok(Needs(_))));
    assert!(matches!(store.list_within(query_for("a"), 1000).await, Ok(Needs(_))));
    assert_eq!(store.keys(without_artifacts()).await, (vec![1], 1));
    assert!(store.load(id(1)).await.is_err());
}

#[tokio::test]
async fn a_page_without_artifacts_is_full_and_its_other_events_keep_their_numbers() {
    let store = Fixture::new().await;
    store.put((1..=6).map(|key| with_result(key, "a", [40_000, 1 << 20][key as usize % 2]))).await;

    let query = TaskQuery { budget: 10_000, ..without_artifacts() };
    let Fits(page) = store.list_within(query, 10_000).await.unwrap() else { panic!() };
    assert_eq!((page.tasks.len(), page.more), (6, false));
    let statuses = [1, 3].map(|first| Segment { first, bytes: STATUS.into() });
    assert!(page.tasks.iter().all(|task| task.segments == statuses));
}

#[tokio::test]
async fn a_list_leaves_out_the_chunks_of_a_stream_and_a_small_result_stays_one_segment() {
    let store = Fixture::new().await;
    let mut last = task(1, "a", Working, 1);
    store.put([last.clone(), with_result(2, "b", 15_000)]).await;
    for _ in 0..20 {
        last = then_lines(&last, Working, &[&artifact(100), &artifact(5)]);
        store.put([last.clone()]).await;
    }
    store.put([then_lines(&last, Completed, &[STATUS])]).await;

    let listed = store.list(without_artifacts()).await.unwrap().tasks.remove(0);
    assert_eq!(Vec::from_iter(listed.segments.iter().map(|it| it.first)), [1, 43]);
    assert_eq!(store.load(id(2)).await.unwrap().unwrap().segments.len(), 1);
}
