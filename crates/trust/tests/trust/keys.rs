//! The keyring, its rotation and its file.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use duta_trust::{KeyFile, KeyPurpose, Keyring, KeyringSource};
use serde_json::Value;

const HOUR: Duration = Duration::from_secs(3600);

fn card_key(keys: &Keyring) -> String {
    keys.current(KeyPurpose::Card).public().thumbprint()
}

#[test]
fn a_former_key_is_published_until_its_overlap_ends_and_a_shorter_overlap_cuts_all() {
    let (mut keys, now) = (Keyring::generate(), SystemTime::now());
    let first = card_key(&keys);
    assert_ne!(first, keys.current(KeyPurpose::Webhook).public().id());
    keys.rotate(now, HOUR);
    assert!(keys.at(now + HOUR / 2).is_none() && keys.published().find(&first).is_some());
    let later = keys.at(now + HOUR).unwrap();
    assert!(later.published().find(&first).is_none());
    assert_eq!((card_key(&later), later.published().keys.len()), (card_key(&keys), 4));

    (0..9).for_each(|_| keys.rotate(now, HOUR));
    assert_eq!(keys.former(KeyPurpose::Card).count(), 3);
    keys.rotate(now, Duration::ZERO);
    assert_eq!(keys.published().keys.len(), 4);
}

#[test]
fn the_file_is_private_gains_missing_purposes_and_keeps_unknown_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys.json");
    let document = String::from_utf8(Keyring::generate().encode()).unwrap();
    std::fs::write(&path, document.replace("\"card\"", "\"later\"")).unwrap();
    let open = || KeyFile::open(folder.path()).unwrap().keyring();
    assert_eq!(card_key(&open()), card_key(&open()));
    let stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(stored["later"].is_object());
    assert!(!format!("{:?}", open()).contains(stored["card"]["current"].as_str().unwrap()));
}

#[test]
fn an_open_file_follows_a_rotation_and_outlasts_damage() {
    let folder = tempfile::tempdir().unwrap();
    let file = KeyFile::open(folder.path()).unwrap();
    assert!(Arc::ptr_eq(&file.keyring(), &file.keyring()));
    let rotated = card_key(&KeyFile::rotate(folder.path(), HOUR).unwrap());
    assert_eq!(card_key(&file.keyring()), rotated);

    std::fs::write(folder.path().join("keys.json"), "{").unwrap();
    assert_eq!(card_key(&file.keyring()), rotated);
    assert!(KeyFile::open(folder.path()).unwrap_err().to_string().contains("damaged"));
    assert!(KeyFile::rotate(folder.path(), HOUR).is_err());
}

#[test]
fn a_rotation_is_followed_once_the_file_is_too_old_to_be_read_each_time() {
    let folder = tempfile::tempdir().unwrap();
    let file = KeyFile::open(folder.path()).unwrap();
    for _ in 0..2 {
        let rotated = card_key(&KeyFile::rotate(folder.path(), HOUR).unwrap());
        assert_eq!(card_key(&file.keyring()), rotated);
        std::thread::sleep(Duration::from_millis(2100));
        assert_eq!([(); 2].map(|()| card_key(&file.keyring())), [&*rotated, &rotated]);
    }
}
