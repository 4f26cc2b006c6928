//! A whole `duta.toml`, served from Rust.

use std::path::PathBuf;
use std::time::Duration;

use duta::{Client, ConfigFile};

use crate::fixtures::{PetApi, run, sums};

const PETS: &str = r#"
listen = "127.0.0.1:0"
[[agents.pets.sources]]
openapi = "pets.json"
"#;

fn write(api: &PetApi, more: &str) -> PathBuf {
    let path = api.directory.path().join("duta.toml");
    std::fs::write(&path, format!("{PETS}{more}")).unwrap();
    path
}

#[tokio::test]
async fn a_file_is_served_with_functions_and_agents_from_rust() {
    let api = PetApi::start().await;
    let path = write(&api, "[agents.pets.skills.reset]\npublish = false\n");
    let file = ConfigFile::read(path).unwrap().source("pets", sums()).agent("sums", sums());
    let url = run(file.bind().await.unwrap());

    let pets = Client::connect(format!("{url}/pets")).await.unwrap();
    assert_eq!(Vec::from_iter(pets.card().skills.iter().map(|it| &it.id)), ["list_pets", "double"]);
    assert!(pets.send("list_pets").await.unwrap().text().contains("Rex"));
    assert_eq!(pets.send("double value=2").await.unwrap().text(), "4");
    let sums = Client::connect(format!("{url}/sums")).await.unwrap();
    assert_eq!(sums.send("reset").await.unwrap().text(), "cleared");
    assert!(api.directory.path().join(".duta").is_dir());
}

#[tokio::test]
async fn a_changed_file_is_reloaded_and_keeps_the_sources_from_rust() {
    let api = PetApi::start().await;
    let file = ConfigFile::read(write(&api, "")).unwrap().source("pets", sums());
    let client = Client::connect(run(file.bind().await.unwrap())).await.unwrap();
    let adds = async || client.send("add_pet").await.unwrap().text() == "added";
    assert!(!adds().await);

    write(&api, "[agents.pets.skills.add_pet]\n");
    let reloaded = async {
        while !adds().await {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), reloaded).await.unwrap();
    assert_eq!(client.send("double value=2").await.unwrap().text(), "4");
}

#[tokio::test]
async fn cards_open_no_store_and_a_service_does() {
    let api = PetApi::start().await;
    let (path, data) = (write(&api, ""), api.directory.path().join(".duta"));
    let cards = ConfigFile::read(&path).unwrap().cards().await.unwrap();
    assert_eq!((&*cards[0].0, &*cards[0].1.name), ("pets", "Pets"));
    assert!(!data.exists());

    let service = ConfigFile::read(&path).unwrap().service().await.unwrap();
    assert!(data.is_dir());
    service.shut_down().await;
}

#[tokio::test]
async fn an_error_names_its_line() {
    let api = PetApi::start().await;
    let key = ConfigFile::read(write(&api, "prefx = \"p\"\n")).unwrap_err().to_string();
    assert!(key.contains("line 5: unknown key `prefx`; did you mean `prefix`?"), "{key}");

    let file = ConfigFile::read(write(&api, "[agents.pets.skills.add_pets]\n")).unwrap();
    let skill = file.cards().await.unwrap_err().to_string();
    assert!(skill.contains("line 5: there is no skill `add_pets`"), "{skill}");

    let file = ConfigFile::read(write(&api, "")).unwrap().source("cats", sums());
    let agent = file.cards().await.unwrap_err().to_string();
    assert!(agent.contains("the file has no [agents.cats]"), "{agent}");
}
