//! `duta task download`.

use std::collections::BTreeMap;

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::mock::*;
use super::shell::Shell;

/// An agent that gives a task with these parts, as often as a test asks.
async fn agent(parts: Value) -> (Mock, Shell) {
    let mut done = task("COMPLETED", &[]);
    done["artifacts"] = json!([{ "artifactId": "a", "name": "report", "parts": parts }]);
    let mock = Mock::agent(&[REST], [(); 3].map(|()| ok(done.clone()))).await;
    let shell = Shell::of(&mock.url);
    (mock, shell)
}

fn files(shell: &Shell) -> BTreeMap<String, String> {
    let entries = std::fs::read_dir(shell.path("work/out")).into_iter().flatten();
    let read = |entry: std::fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap())
    };
    entries.map(Result::unwrap).map(read).collect()
}

fn named(name: &str) -> Value {
    json!({ "raw": "aGk=", "filename": name, "mediaType": "x/y" })
}

#[tokio::test]
async fn chunks_are_joined_and_every_part_is_saved() {
    let picture = json!({ "raw": "aGk=", "mediaType": "image/png" });
    let (_mock, shell) = agent(json!([
        { "text": "one " }, { "text": "two" }, { "data": { "n": 9007199254740993_u64 } },
        named("a.bin"), { "raw": "IQ==" }, picture, picture,
    ]))
    .await;
    let said = shell.text("task download t --dir out").await;
    assert!(said.contains("State: TASK_STATE_COMPLETED\nSaved: out/report.txt\n"), "{said}");
    let expected = json!({
        "a.bin": "hi!", "report-2.png": "hi", "report.json": "{\n  \"n\": 9007199254740993\n}\n",
        "report.png": "hi", "report.txt": "one two",
    });
    assert_eq!(json!(files(&shell)), expected);
    assert_eq!(shell.error("task download t --artifact other").await.0, 2);
}

#[tokio::test]
async fn a_peers_file_name_stays_a_plain_name_in_the_folder() {
    let outside = tempfile::tempdir().unwrap();
    let (absolute, long) = (format!("{}/b", outside.path().display()), "é".repeat(300) + ".txt");
    let names =
        ["../a", &absolute, "..\\..\\c", "..", "/", ".env", "-rf", "d\u{1b}[2J\0", "A", &long];
    let (_mock, shell) = agent(names.map(named).into()).await;
    shell.text("task download t --dir out").await;
    let long = "é".repeat(100) + ".txt";
    let expected = ["A-2", "a", "b", "c", "d_[2J_", "env", "file", "file-2", "rf", &long];
    assert_eq!(files(&shell).into_keys().collect::<Vec<_>>(), expected);
    assert!(!shell.path("work/a").exists() && !outside.path().join("b").exists());
}

#[tokio::test]
async fn a_file_is_replaced_only_with_force_and_a_link_is_never_followed() {
    let (_mock, shell) = agent(json!([named("new"), named("link")])).await;
    let target = shell.write("target", "mine");
    std::fs::create_dir(shell.path("work/out")).unwrap();
    std::os::unix::fs::symlink(&target, shell.path("work/out/link")).unwrap();
    let (exit, error) = shell.error("task download t --dir out").await;
    assert_eq!((exit, &error["code"]), (1, &json!("DUTA_ERR_FILE_EXISTS")));
    assert_eq!(json!(files(&shell)), json!({ "link": "mine" }));
    shell.text("task download t --dir out --force").await;
    assert_eq!(json!(files(&shell)), json!({ "link": "hi", "new": "hi" }));
    assert_eq!(std::fs::read_to_string(target).unwrap(), "mine");
}

#[tokio::test]
async fn a_url_meets_the_address_guard_and_the_limit_and_gets_no_credential() {
    let host = Mock::start().await;
    let url = format!("{}/files/a%20b.csv?v=1", host.url);
    let (_mock, shell) = agent(json!([{ "text": "first" }, { "url": url }])).await;
    let download = "task download t --dir out --bearer token";
    let (exit, error) = shell.error(download).await;
    assert!(exit == 3 && error["hint"].as_str().unwrap().contains("--egress-allow"), "{error}");
    assert!(host.seen().is_empty() && files(&shell).is_empty());

    let allowed = format!("{download} --egress-allow {}", host.url.replace("http://", ""));
    host.reply("x".repeat(2000).into_response());
    let large = shell.error(&format!("{allowed} --max-reply 1KB")).await.1;
    assert_eq!(large["code"], "DUTA_ERR_REPLY_TOO_LARGE");
    host.reply("a,b".into_response());
    assert_eq!(shell.json(&allowed).await["id"], "t");
    assert_eq!(json!(files(&shell)), json!({ "a b.csv": "a,b", "report.txt": "first" }));
    assert_eq!(host.seen()[1].header("authorization"), None);
}

#[tokio::test]
async fn a_data_url_is_decoded_and_another_scheme_is_no_matter_of_egress() {
    let part = |name, url| json!({ "url": url, "filename": name });
    let parts = [part("a", "data:text/plain;base64,aGk="), part("b", "data:,h%69")];
    let (_mock, shell) = agent(json!(parts)).await;
    shell.text("task download t --dir out").await;
    assert_eq!(files(&shell).into_values().collect::<Vec<_>>(), ["hi", "hi"]);

    let (_mock, shell) = agent(json!([part("c", "urn:example:file")])).await;
    let (code, error) = shell.error("task download t").await;
    assert!(code == 1 && !error.to_string().contains("egress"), "{error}");
}
