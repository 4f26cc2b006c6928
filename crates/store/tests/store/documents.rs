//! Documents that outlast tasks.

use duta_engine::store::{Cutoff, DocumentQuery, DocumentTable, StoredDocument};
use futures_util::future::try_join_all;

use crate::fixture::{Fixture, at, join};
use crate::scratch::Scratch;

pub(crate) fn document(key: &str, version: u32) -> StoredDocument {
    let (key, collection, json) = (key.to_owned(), "book".to_owned(), format!("[{version}]"));
    StoredDocument {
        key,
        collection,
        version,
        time: at(1),
        expires: at(1 << 45),
        is_open: false,
        json,
    }
}

#[tokio::test]
async fn documents_are_stored_all_or_none_each_over_the_version_before() {
    let store = Fixture::new().await;
    let post = async |documents: &[(&str, u32)]| {
        let documents = documents.iter().map(|(key, version)| document(key, *version));
        store.put_documents(documents.collect(), Vec::new()).await.unwrap()
    };
    assert!(post(&[("a", 1)]).await && !post(&[("a", 1)]).await && !post(&[("b", 2)]).await);
    assert!(!post(&[("b", 1), ("a", 3)]).await);
    assert_eq!(store.document("b").await.unwrap(), None);
    assert!(post(&[("b", 1), ("a", 2)]).await);
    assert_eq!(store.reopen().await.document("a").await.unwrap(), Some(document("a", 2)));
}

#[tokio::test]
async fn of_replicas_that_store_one_version_at_once_one_wins() {
    let url = Scratch::new().await.url();
    let replicas = [join(&url).await, join(&url).await];
    for version in 1..=20 {
        let posts = replicas.iter().cycle().take(6);
        let posts = posts.map(|it| {
            it.put_documents(vec![document("a", version), document("b", version)], Vec::new())
        });
        assert_eq!(try_join_all(posts).await.unwrap().iter().filter(|won| **won).count(), 1);
    }
}

#[tokio::test]
async fn a_collection_is_read_newest_first_and_purged_by_each_documents_own_time() {
    let store = Fixture::new().await;
    let all = vec![
        StoredDocument { time: at(2), is_open: true, ..document("a", 1) },
        StoredDocument { expires: at(5), ..document("b", 1) },
        document("c", 1),
        StoredDocument { collection: "other".to_owned(), ..document("d", 1) },
    ];
    store.put_documents(all, Vec::new()).await.unwrap();
    let keys = async |only_open, after, limit| {
        let page = store
            .documents(DocumentQuery { collection: "book".to_owned(), only_open, after, limit })
            .await;
        String::from_iter(page.unwrap().into_iter().map(|it| it.key))
    };
    assert_eq!([keys(false, None, 2).await, keys(true, None, 9).await], ["ac", "a"]);
    assert_eq!(keys(false, Some((at(1), "c".to_owned())), 9).await, "b");
    store.purge(Cutoff { named: at(0), anonymous: at(0) }, at(6)).await.unwrap();
    assert_eq!(keys(false, None, 9).await, "ac");
}
