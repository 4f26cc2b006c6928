//! Documents that outlast tasks.

use duta_engine::Store;
use duta_engine::store::{Cutoff, Entry, Leaf};
use futures_util::future::try_join_all;

use crate::fixture::{Fixture, at, join};
use crate::scratch::Scratch;

pub(crate) fn entry(key: &str, version: u32) -> Entry {
    let (key, book, document) = (key.to_owned(), "book".to_owned(), format!("[{version}]"));
    Entry { key, book, version, time: at(1), expires: at(1 << 45), is_open: false, document }
}

#[tokio::test]
async fn entries_are_posted_all_or_none_each_over_the_version_before() {
    let store = Fixture::new().await;
    let post = async |entries: &[(&str, u32)]| {
        let entries = entries.iter().map(|(key, version)| entry(key, *version));
        store.post(entries.collect(), Vec::new()).await.unwrap()
    };
    assert!(post(&[("a", 1)]).await && !post(&[("a", 1)]).await && !post(&[("b", 2)]).await);
    assert!(!post(&[("b", 1), ("a", 3)]).await);
    assert_eq!(store.entry("b").await.unwrap(), None);
    assert!(post(&[("b", 1), ("a", 2)]).await);
    assert_eq!(store.reopen().await.entry("a").await.unwrap(), Some(entry("a", 2)));
}

#[tokio::test]
async fn of_replicas_that_post_one_version_at_once_one_wins() {
    let url = Scratch::new().await.url();
    let replicas = [join(&url).await, join(&url).await];
    for version in 1..=20 {
        let posts = replicas.iter().cycle().take(6);
        let posts =
            posts.map(|it| it.post(vec![entry("a", version), entry("b", version)], Vec::new()));
        assert_eq!(try_join_all(posts).await.unwrap().iter().filter(|won| **won).count(), 1);
    }
}

#[tokio::test]
async fn a_book_is_read_newest_first_and_purged_by_each_entrys_own_time() {
    let store = Fixture::new().await;
    let all = vec![
        Entry { time: at(2), is_open: true, ..entry("a", 1) },
        Entry { expires: at(5), ..entry("b", 1) },
        entry("c", 1),
        Entry { book: "other".to_owned(), ..entry("d", 1) },
    ];
    store.post(all, Vec::new()).await.unwrap();
    let keys = async |only_open, after, limit| {
        let page = store.entries(Leaf { book: "book".to_owned(), only_open, after, limit }).await;
        String::from_iter(page.unwrap().into_iter().map(|it| it.key))
    };
    assert_eq!([keys(false, None, 2).await, keys(true, None, 9).await], ["ac", "a"]);
    assert_eq!(keys(false, Some((at(1), "c".to_owned())), 9).await, "b");
    store.purge(Cutoff { named: at(0), anonymous: at(0) }, at(6)).await.unwrap();
    assert_eq!(keys(false, None, 9).await, "ac");
}
