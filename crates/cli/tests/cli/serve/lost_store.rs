//! A store that is gone, cut short or behind is refused, and a new one is not.

mod salvage;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::http::{Http, message, repeated, state, until};
use super::scratch::Scratch;
use crate::call::shell::{Ran, Shell};
use crate::harness::Served;

const AGENT: &str = r#"agents.a.sources = [{ exec = ["/bin/cat"] }]"#;
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1");

fn data(shell: &Shell, file: &str) -> PathBuf {
    shell.path(&format!("work/.duta/{file}"))
}

fn truncate(shell: &Shell, file: &str, size: u64) {
    fs::File::options().write(true).open(data(shell, file)).unwrap().set_len(size).unwrap();
}

/// A shell whose server has had one task, and has stopped.
async fn used() -> Shell {
    let shell = Shell::new();
    let served = Served::config(&shell, AGENT).await;
    Http::new(&served.url).say("first").await;
    served.stop().await;
    shell
}

/// What a server says that must not start.
async fn refusal(shell: &Shell) -> String {
    let mut child = shell.command("serve --listen 127.0.0.1:0").spawn().unwrap();
    let banner = tokio::io::AsyncReadExt::read_u8(child.stdout.as_mut().unwrap()).await;
    assert!(banner.is_err(), "the server has started");
    let ran = Ran::of(child).await;
    assert_eq!(ran.code, 1, "{ran:?}");
    assert!(
        ["duta restore", "duta accept-loss"].iter().all(|it| ran.stderr.contains(it)),
        "{ran:?}"
    );
    ran.stderr
}

/// Serves, makes a task, and returns how many there are then.
async fn tasks_after_one_more(shell: &Shell) -> Value {
    let served = Served::start(shell, "serve").await;
    let http = Http::new(&served.url);
    assert_eq!(state(&http.say("more").await), "COMPLETED");
    let total = http.get("/tasks").await.json["totalSize"].take();
    served.stop().await;
    total
}

#[tokio::test]
async fn an_emptied_or_missing_file_is_refused_by_every_command_until_the_loss_is_accepted() {
    for (size, what) in [(Some(0), "is empty"), (Some(1), "is empty"), (None, "is missing")] {
        let shell = used().await;
        let keys = fs::read(data(&shell, "keys.json")).unwrap();
        match size {
            Some(size) => truncate(&shell, "duta.db", size),
            None => fs::remove_file(data(&shell, "duta.db")).unwrap(),
        }
        assert!(refusal(&shell).await.contains(what));
        let migrate = format!("migrate --database {}", Scratch::new().await.url());
        for line in ["backup copy", "erase --caller a", "audit verify", "payment list", &migrate] {
            let ran = shell.run(line).await;
            assert!(ran.code == 1 && ran.stderr.contains(what), "{line}: {ran:?}");
        }
        assert!(refusal(&shell).await.contains(what));
        assert!(shell.text("accept-loss").await.contains("empty store"));
        assert_eq!(tasks_after_one_more(&shell).await, 1);
        assert_eq!(fs::read(data(&shell, "keys.json")).unwrap(), keys);
        assert!(shell.text("audit verify").await.contains("Gap: checkpoints 1 to"));
    }
}

#[tokio::test]
async fn so_is_one_beside_the_keys_of_an_earlier_release() {
    for others in [&[][..], &["duta.db"], &["duta.lock", "keys.lock"]] {
        let shell = Shell::new();
        shell.write("work/duta.toml", AGENT);
        shell.write("work/.duta/keys.json", fs::read(format!("{SAMPLE}/keys.json")).unwrap());
        others.iter().for_each(|name| fs::write(data(&shell, name), "").unwrap());
        refusal(&shell).await;
        fs::write(data(&shell, "duta.db"), fs::read(format!("{SAMPLE}/duta.db")).unwrap()).unwrap();
        assert_eq!(
            state(&Http::new(&Served::start(&shell, "serve").await.url).say("x").await),
            "COMPLETED"
        );
    }
}

#[tokio::test]
async fn keys_that_were_made_first_and_a_first_start_that_was_cut_short_are_no_loss() {
    // What a first start has made, at each step before its tables.
    let steps = ["last-commit", "duta.lock", "duta.db"];
    for (has_keys, made) in [false, true].into_iter().flat_map(|it| (0..4).map(move |n| (it, n))) {
        let shell = Shell::new();
        shell.write("work/duta.toml", AGENT);
        if has_keys {
            shell.write("work/card.json", r#"{"name": "Old", "url": "https://a.example/"}"#);
            shell.text("card sign card.json").await;
        }
        steps[..made].iter().for_each(|name| drop(shell.write(&format!("work/.duta/{name}"), "")));
        assert!(shell.text("accept-loss").await.contains("Nothing is changed"));
        assert_eq!(tasks_after_one_more(&shell).await, 1);
    }
}

#[tokio::test]
async fn a_lost_write_ahead_log_or_an_older_copy_is_refused_and_a_crash_is_not() {
    let shell = used().await;
    let older = fs::read(data(&shell, "duta.db")).unwrap();
    let served = Served::start(&shell, "serve").await;
    let order = message(json!({ "text": "order" }));
    let task = Http::new(&served.url).send(order.clone()).await;
    served.kill().await;
    fs::rename(data(&shell, "duta.db-wal"), shell.path("wal")).unwrap();
    assert!(refusal(&shell).await.contains("has lost commits"));
    let ran = shell.run(&format!("migrate --database {}", Scratch::new().await.url())).await;
    assert!(ran.stderr.contains("has lost commits"), "{ran:?}");

    fs::rename(shell.path("wal"), data(&shell, "duta.db-wal")).unwrap();
    let served = Served::start(&shell, "serve").await;
    assert_eq!(Http::new(&served.url).send(order).await, repeated(&task));
    served.stop().await;
    fs::write(data(&shell, "duta.db"), older).unwrap();
    assert!(refusal(&shell).await.contains("has lost commits"));
    shell.text("accept-loss").await;
    assert_eq!(tasks_after_one_more(&shell).await, 2);
    assert!(shell.text("audit verify").await.contains("lost in a rollback"));
}

#[tokio::test]
async fn a_backup_that_is_copied_into_place_is_a_restore_whose_loss_is_said_and_recorded() {
    let shell = used().await;
    shell.text("backup older.db").await;
    assert_eq!(tasks_after_one_more(&shell).await, 2);
    fs::copy(shell.path("work/older.db"), data(&shell, "duta.db")).unwrap();
    let served = Served::start(&shell, "serve").await;
    served.logged("take effect again if they are repeated").await;
    served.stop().await;
    assert!(shell.text("audit verify").await.contains("lost in a rollback"));
}

#[tokio::test]
async fn a_file_that_is_cut_short_is_refused_and_left_as_it_is_even_under_a_log() {
    for is_killed in [false, true] {
        let shell = used().await;
        if is_killed {
            let served = Served::start(&shell, "serve").await;
            Http::new(&served.url).say("second").await;
            served.kill().await;
        }
        let whole = fs::metadata(data(&shell, "duta.db")).unwrap().len();
        for size in [whole - 4096, whole / 2, 4096, 50] {
            truncate(&shell, "duta.db", size);
            let said = refusal(&shell).await;
            assert!(said.contains("is damaged") && said.contains("duta backup"), "{said}");
            assert_eq!(shell.run("accept-loss").await.code, 1);
            assert_eq!(fs::metadata(data(&shell, "duta.db")).unwrap().len(), size);
        }
    }
}

#[tokio::test]
async fn damage_that_is_found_while_tasks_are_recovered_gets_the_same_advice() {
    let shell = used().await;
    let (file, mut bytes) = (data(&shell, "duta.db"), fs::read(data(&shell, "duta.db")).unwrap());
    let page = first_page(&file, "tasks_running");
    bytes[(page - 1) * 4096..page * 4096].fill(0);
    fs::write(file, bytes).unwrap();
    let said = refusal(&shell).await;
    assert!(said.contains("is damaged") && said.contains("duta backup"), "{said}");
}

#[tokio::test]
async fn a_store_whose_keys_are_gone_is_refused_until_that_loss_is_accepted() {
    let shell = used().await;
    fs::remove_file(data(&shell, "keys.json")).unwrap();
    assert!(refusal(&shell).await.contains("keys.json"));
    assert!(shell.text("accept-loss").await.contains("new keys"));
    assert_eq!(tasks_after_one_more(&shell).await, 2);
}

#[tokio::test]
async fn a_file_that_is_deleted_while_it_is_served_takes_no_more_tasks() {
    let shell = Shell::new();
    let served = Served::config(&shell, AGENT).await;
    let http = Http::new(&served.url);
    fs::remove_file(data(&shell, "duta.db")).unwrap();
    until(async || http.say("lost").await.get("task").is_none()).await;
    served.logged("has been deleted").await;
    assert_eq!(http.get("/ping").await.status, 503);
}

fn first_page(file: &std::path::Path, name: &str) -> usize {
    let script =
        "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())";
    let query = format!("SELECT rootpage FROM sqlite_schema WHERE name = '{name}'");
    let mut python = std::process::Command::new("python3");
    let output = python.args(["-c", script]).arg(file).arg(query).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

#[tokio::test]
async fn an_emptied_database_is_refused_until_it_is_restored_or_the_loss_is_accepted() {
    let (shell, database) = (Shell::new(), Scratch::new().await);
    let empty = format!("DROP SCHEMA {0} CASCADE; CREATE SCHEMA AUTHORIZATION {0}", database.user);
    let empty =
        async || super::scratch::run(&std::env::var("DUTA_TEST_POSTGRES").unwrap(), &empty).await;
    shell.write("work/duta.toml", format!("database = '{}'\n{AGENT}", database.url()));
    assert_eq!(tasks_after_one_more(&shell).await, 1);
    shell.text("backup whole.db").await;
    empty().await;
    assert!(refusal(&shell).await.contains("it is empty"));

    // A restore that fails has made the tables, and no command may fill them.
    let mut damaged = fs::read(shell.path("work/whole.db")).unwrap();
    let page = first_page(&shell.path("work/whole.db"), "tasks");
    damaged[(page - 1) * 4096..page * 4096].fill(0xff);
    shell.write("work/damaged.db", damaged);
    for line in ["restore damaged.db", "key rotate", "erase --caller a"] {
        assert_eq!(shell.run(line).await.code, 1, "{line}");
    }
    refusal(&shell).await;
    shell.text("restore whole.db").await;
    assert_eq!(tasks_after_one_more(&shell).await, 2);
    assert!(!shell.text("audit verify").await.contains("Gap"));

    empty().await;
    refusal(&shell).await;
    assert!(shell.text("accept-loss").await.contains("empty store"));
    assert_eq!(tasks_after_one_more(&shell).await, 1);
    assert!(shell.text("audit verify").await.contains("Gap"));
    shell.write("work/duta.toml", format!("database = '{}'\n{AGENT}", Scratch::new().await.url()));
    assert_eq!(tasks_after_one_more(&shell).await, 1);
}
