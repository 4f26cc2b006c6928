//! The data directory: who may open it, and what is refused.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use duta_engine::Store;
use duta_store::{FORMAT, OpenError, Sqlite};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::fixture::Fixture;

#[tokio::test]
async fn a_second_server_is_refused_until_the_first_has_closed() {
    let first = Fixture::on(None).await;
    assert!(matches!(Sqlite::open(first.directory.path()), Err(OpenError::InUse(_))));
    first.close().await;
    assert!(Sqlite::open(first.directory.path()).unwrap().is_healthy());
}

#[tokio::test]
async fn a_file_that_is_newer_foreign_or_no_database_is_refused_and_left_as_it_was() {
    let newer = Fixture::on(None).await;
    newer.close().await;
    let (foreign, junk) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let file = |directory: &TempDir| directory.path().join("duta.db");
    Connection::open(file(&newer.directory))
        .unwrap()
        .pragma_update(None, "user_version", FORMAT + 1)
        .unwrap();
    Connection::open(file(&foreign)).unwrap().execute("CREATE TABLE theirs (a)", []).unwrap();
    fs::write(file(&junk), "not a database, though long enough to have a header").unwrap();

    for (directory, cause) in [
        (&newer.directory, &*format!("stored format {}", FORMAT + 1)),
        (&foreign, "not a Duta database"),
        (&junk, "not a database"),
    ] {
        let before = fs::read(file(directory)).unwrap();
        let error = Sqlite::open(directory.path()).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("duta.db"), "{error}");
        assert_eq!(fs::read(file(directory)).unwrap(), before);
    }
}

#[test]
fn the_directory_and_the_database_are_private() {
    let parent = TempDir::new().unwrap();
    let directory = parent.path().join("deep/data");
    let _store = Sqlite::open(&directory).unwrap();
    for path in [directory.clone(), directory.join("duta.db"), directory.join("duta.db-wal")] {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn the_bundled_sqlite_has_no_race_on_resetting_its_log() {
    assert!(rusqlite::version_number() >= 3_051_003);
}
