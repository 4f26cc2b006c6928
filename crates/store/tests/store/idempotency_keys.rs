//! So many idempotency keys that SQLite adds them to its index.

use std::ops::Range;
use std::time::Duration;

use duta_engine::store::{Cutoff, IdempotencyKey};
use duta_types::Timestamp;
use futures_util::future::try_join_all;

use crate::fixture::{Fixture, at};

const HOUR: Duration = Duration::from_secs(3600);

/// The digests are in no order, and each pair has the same first bytes.
fn digest(number: u32) -> [u8; 32] {
    let mut digest = [number as u8 % 2; 32];
    digest[..4].copy_from_slice(&(number / 2).wrapping_mul(0x9e37_79b9).to_be_bytes());
    digest
}

/// Returns how many were taken.
async fn take_keys(store: &Fixture, numbers: Range<u32>, expires: Timestamp) -> usize {
    let mut taken = 0;
    for some in Vec::from_iter(numbers).chunks(2000) {
        let idempotency_keys =
            some.iter().map(|number| IdempotencyKey { digest: digest(*number), expires });
        let outcomes =
            try_join_all(idempotency_keys.map(|take_keys| store.take_idempotency_key(take_keys)))
                .await
                .unwrap();
        taken += outcomes.into_iter().filter(|taken| *taken).count();
    }
    taken
}

/// How many keys there are, how many are in the index, and the serial up to which it has them all.
fn counts(store: &Fixture) -> (u32, u32, u32) {
    let db = rusqlite::Connection::open(store.directory.path().join("duta.db")).unwrap();
    let sql =
        "SELECT (SELECT count(*) FROM claims), (SELECT count(*) FROM claims_by_digest), serial
               FROM claims_filed";
    db.query_row(sql, [], |row| row.try_into()).unwrap()
}

#[tokio::test]
async fn an_idempotency_key_holds_before_and_after_it_is_indexed_whenever_the_server_restarts() {
    let (store, expires) = (Fixture::on(None).await, Timestamp::now().after(HOUR));
    assert_eq!(take_keys(&store, 0..72_000, expires).await, 72_000);
    assert!(matches!(counts(&store), (72_000, 1..60_000, 0)), "in the middle of a pass");

    let store = store.reopen().await;
    assert_eq!(take_keys(&store, 0..112_000, expires).await, 40_000);
    assert_eq!(counts(&store), (112_000, 72_000, 72_000));
    assert!(store.idempotency_key_holder(digest(7), Timestamp::now()).await.unwrap().is_some());

    let store = store.reopen().await;
    assert_eq!(take_keys(&store, 0..112_000, expires).await, 0);

    while store.purge(Cutoff { named: at(0), anonymous: at(0) }, expires).await.unwrap() {}
    assert_eq!(counts(&store), (0, 0, 72_000));
    let store = store.reopen().await;
    assert_eq!(take_keys(&store, 0..10, expires).await, 10);
    assert_eq!(take_keys(&store.reopen().await, 0..20, expires).await, 10);
}
