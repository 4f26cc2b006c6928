//! `duta erase`.

use rustix::process::{Pid, test_kill_process};
use serde_json::json;
use tokio_postgres::NoTls;

use super::{ECHO, KEYS, as_caller, records, stores, story};
use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::serve::http::{message, text, until};
use crate::serve::scratch::{Scratch, run};

#[tokio::test]
async fn nothing_of_an_erased_callers_content_is_left_in_sqlites_files() {
    let shell = Shell::new();
    let config = format!("{KEYS}agents.a.sources = [{{ exec = [\"cat\"] }}]");
    let served = Served::config(&shell, &config).await;
    let (acme, bolt) = (as_caller(&served, "acme"), as_caller(&served, "bolt"));
    let (mut gone, mut kept) = Default::default();
    for size in [1, 10, 300, 10_000, 3] {
        (gone, kept) = (acme.say(&"forgotten ".repeat(size)).await, bolt.say("remembered").await);
    }
    assert!(shell.has_stored("forgotten"));
    assert!(shell.text("erase --caller acme").await.starts_with("Erased 5 tasks of key:acme from"));
    assert!(!shell.has_stored("forgotten") && shell.has_stored("remembered"));

    let path =
        |task: &serde_json::Value| format!("/tasks/{}", task["task"]["id"].as_str().unwrap());
    assert_eq!(acme.get(&path(&gone)).await.reason(), "TASK_NOT_FOUND");
    assert_eq!(bolt.get(&path(&kept)).await.json, kept["task"]);
    assert_eq!(text(&acme.say("anew").await), "anew");
    assert_eq!(acme.get("/tasks").await.json["totalSize"], 1);
    let trail = records(&shell, "--caller acme").await;
    assert_eq!((&trail[10]["operation"], &trail[10]["count"]), (&json!("EraseCaller"), &json!(5)));
    shell.text("audit verify").await;
}

#[tokio::test]
async fn nor_in_the_files_of_postgresqls_tables() {
    let (shell, database) = (Shell::new(), Scratch::new().await);
    let served =
        Served::config(&shell, &format!("database = \"{}\"{KEYS}{ECHO}", database.url())).await;
    as_caller(&served, "acme").say("forgotten").await;
    as_caller(&served, "bolt").say("remembered").await;
    let admin = std::env::var("DUTA_TEST_POSTGRES").unwrap();
    let is_on_disk = async |word: &str| {
        let file =
            format!("pg_read_binary_file(pg_relation_filepath('{}.duta_tasks'))", database.user);
        run(&admin, "CHECKPOINT").await;
        run(&admin, &format!("SELECT position('{word}' IN {file}) > 0")).await == ["t"]
    };
    let (reader, connection) = tokio_postgres::connect(&database.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    let read = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM duta_format";
    reader.batch_execute(read).await.unwrap();
    shell.text("erase --caller acme --no-rewrite").await;
    assert!(is_on_disk("forgotten").await);
    let (said, ()) = tokio::join!(shell.text("erase --caller acme"), async {
        let asking =
            "SELECT 1 FROM pg_stat_activity WHERE usename = user AND query ~ 'AS horizon[s]'";
        until(async || !database.sql(asking).await.is_empty()).await;
        reader.batch_execute("COMMIT").await.unwrap();
    });
    assert!(said.contains("has no tasks"));
    assert!(!is_on_disk("forgotten").await && is_on_disk("remembered").await);
    assert_eq!(story(&records(&shell, "").await[2..], "operation"), ["EraseCaller"; 2]);
}

#[tokio::test]
async fn a_running_task_that_is_erased_stores_no_more_and_its_stream_ends() {
    for store in stores().await {
        let shell = Shell::new();
        let ticking = r#"agents.a.sources = [{ exec = ["sh", "-c", "while sleep 0.05; do echo tick; done"] }]"#;
        let served = Served::config(&shell, &format!("{store}{KEYS}{ticking}")).await;
        let (acme, go) = (as_caller(&served, "acme"), message(json!({ "text": "go" })));
        let mut events = acme.events("POST /message:stream", json!({ "message": go })).await;
        events.next().await.unwrap();
        shell.text("erase --caller acme").await;
        let last = events.rest().await.pop().unwrap().1;
        assert!(last.to_string().contains("TASK_NOT_FOUND"), "{last}");
        assert_eq!(acme.get("/tasks").await.json["tasks"], json!([]));
    }
}

#[tokio::test]
async fn work_that_says_nothing_is_stopped_too() {
    for store in stores().await {
        let shell = Shell::new();
        let file = shell.path("work/pid");
        let script = format!("echo $$ >{}; exec sleep 300", file.display());
        let silent = format!("agents.a.sources = [{{ exec = ['sh', '-c', '{script}'] }}]");
        let served = Served::config(&shell, &format!("{store}{KEYS}{silent}")).await;
        let (acme, go) = (as_caller(&served, "acme"), message(json!({ "text": "go" })));
        let mut events = acme.events("POST /message:stream", json!({ "message": go })).await;
        events.next().await.unwrap();
        let pid = || Pid::from_raw(std::fs::read_to_string(&file).ok()?.trim().parse().ok()?);
        until(async || pid().is_some()).await;
        shell.text("erase --caller acme --no-rewrite").await;
        // The stream's keep-alives would hide a hang from its own reads.
        let last = in_time(events.rest()).await.pop().unwrap().1;
        assert!(last.to_string().contains("TASK_NOT_FOUND"), "{last}");
        until(async || test_kill_process(pid().unwrap()).is_err()).await;
    }
}

#[tokio::test]
async fn a_record_cannot_be_passed_off_as_erased_without_the_key() {
    let (shell, database) = (Shell::new(), Scratch::new().await);
    let served =
        Served::config(&shell, &format!("database = \"{}\"{KEYS}{ECHO}", database.url())).await;
    as_caller(&served, "acme").say("one").await;
    as_caller(&served, "bolt").say("two").await;
    shell.text("erase --caller acme --everything --no-rewrite").await;
    shell.text("audit verify").await;
    let hide = r#"
        UPDATE duta_links SET records = convert_to(regexp_replace(
            (SELECT convert_from(records, 'utf8') FROM duta_links ORDER BY place LIMIT 1),
            '[0-9a-f]{64}', encode(sha256(substr(records, 1, length(records) - 1)), 'hex')), 'utf8')
        WHERE position('key:bolt' IN records) > 0"#;
    database.sql(hide).await;
    let ran = shell.run("audit verify").await;
    assert!(ran.code == 1 && ran.stderr.contains("has been changed"), "{ran:?}");
}

#[tokio::test]
async fn a_directory_with_no_store_is_named_and_left_empty() {
    let shell = Shell::new();
    for line in ["erase --caller acme", "audit export", "audit verify"] {
        let ran = shell.run(&format!("{line} --data-dir typo")).await;
        assert!(ran.code == 1 && ran.stderr.contains("cannot use typo"), "{}", ran.stderr);
        assert!(ran.stderr.contains("Name its --config"), "{}", ran.stderr);
    }
    assert!(!shell.path("work/typo").exists());
}

#[tokio::test]
async fn a_stream_on_another_replica_ends_too() {
    let (shell, [_, database]) = (Shell::new(), stores().await);
    let config = format!("{database}{KEYS}{ECHO}\nagents.a.skills.echo.approval = true");
    let (a, b) = (Served::config(&shell, &config).await, Served::start(&shell, "serve").await);
    let id = as_caller(&a, "acme").begin("pay").await;
    let mut events = as_caller(&b, "acme").events(&format!("POST /tasks/{id}:subscribe"), "").await;
    events.next().await.unwrap();
    shell.text("erase --caller acme --no-rewrite").await;
    assert!(events.rest().await[0].1.to_string().contains("TASK_NOT_FOUND"));
}
