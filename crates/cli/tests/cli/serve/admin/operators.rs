//! Operators who have names, and their cancels.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Watched, bearing};
use crate::call::shell::Shell;
use crate::serve::http::{Http, state, until};
use crate::serve::scratch::Scratch;

const AGENTS: &str = r#"
    auth.api_keys = [{ caller = "acme", key = "acme" }, { caller = "zeta", key = "zeta" }]
    [agents.a]
    sources = [
        { skill = "slow", exec = ["sh", "-c", "echo >> started; sleep 600"], max_calls = 1 },
        { skill = "slower", exec = ["sleep", "600"] },
        { skill = "book", exec = ["cat"] },
    ]
    skills.book.approval = true
"#;

/// A new operator's token, and the table that names them.
pub(super) async fn operator(name: &str) -> (String, String) {
    let made = Shell::new().text(&format!("key create {name} --operator")).await;
    let (token, table) = made.split_once('\n').unwrap();
    (token.to_owned(), table.to_owned())
}

async fn begin(http: &Http, skill: &str) -> String {
    http.begin(&json!({ "skill": skill, "input": "x" }).to_string()).await
}

/// Each of a task's audit records, oldest first, as its operation, its caller and its operator.
async fn trail(server: &Watched, id: &str) -> Value {
    let records = server.admin.get(&format!("/api/audit?task={id}")).await.json["records"].take();
    let fields = |it: &Value| json!([it["operation"], it["caller"], it["operator"]]);
    records.as_array().unwrap().iter().rev().map(fields).collect()
}

#[tokio::test]
async fn the_audit_trail_names_who_granted_denied_and_canceled() {
    let (token, table) = operator("ops@example.com").await;
    let server = Watched::start(&format!("{AGENTS}{table}")).await;
    let acme = server.callers.with("x-api-key", "acme");
    let (granted, denied) = (begin(&acme, "book").await, begin(&acme, "book").await);
    let canceled = begin(&acme, "slow").await;
    until(async || server.shell.path("work/started").exists()).await;

    let elsewhere = Shell::new().with("DUTA_ADMIN_TOKEN", &token);
    elsewhere.text(&format!("approval grant {granted} --admin-url {}", server.admin_url)).await;
    server.admin.call(&format!("POST /approvals/{denied}/deny"), "{}").await;
    server.shell.text(&format!("admin cancel {canceled}")).await;

    acme.once(&granted, "COMPLETED").await;
    let sent = json!(["SendMessage", "key:acme", null]);
    let by = |operation: &str, name: &str| json!([operation, "key:acme", name]);
    let ended = json!(["EndTurn", "key:acme", null]);
    assert_eq!(
        trail(&server, &granted).await,
        json!([sent, by("GrantApproval", "ops@example.com"), ended])
    );
    assert_eq!(trail(&server, &denied).await, json!([sent, by("DenyApproval", "admin_token")]));
    assert_eq!(trail(&server, &canceled).await, json!([sent, by("CancelTask", "admin.json")]));
    let told = acme.once(&canceled, "CANCELED").await["status"]["message"].to_string();
    assert!(
        told.contains("operator canceled this task. It was running") && !told.contains("admin"),
        "{told}"
    );
    server.shell.text("audit verify").await;

    let ran = server.shell.run(&format!("admin cancel {granted}")).await;
    assert!(ran.code == 1 && ran.stderr.contains("already COMPLETED"), "{ran:?}");
    let as_caller = bearing(&Http::new(&server.admin_url), "acme");
    assert_eq!(as_caller.call(&format!("POST /tasks/{denied}/cancel"), "").await.status, 401);
}

#[tokio::test]
async fn a_reload_adds_an_operator_and_even_one_that_fails_takes_one_away() {
    let server = Watched::start(AGENTS).await;
    let ((token, table), file) =
        (operator("night-shift").await, server.shell.path("work/duta.toml"));
    let (without, http) =
        (std::fs::read_to_string(&file).unwrap(), bearing(&Http::new(&server.admin_url), &token));
    std::fs::write(&file, format!("{without}{table}")).unwrap();
    server.served.logged("the configuration was reloaded").await;
    let status = http.get("/api/status").await.json;
    assert_eq!(
        (&status["operator"], &status["awaitingRestart"]),
        (&json!("night-shift"), &json!([]))
    );

    std::fs::write(&file, format!("colour = 'red'\n{without}")).unwrap();
    server.served.logged("stays in use").await;
    let (shell, url) = (Shell::new().with("DUTA_ADMIN_TOKEN", &token), &server.admin_url);
    let ran = shell.run(&format!("approval list --admin-url {url}")).await;
    assert!(ran.stderr.contains("does not accept the token in DUTA_ADMIN_TOKEN"), "{ran:?}");
}

#[tokio::test]
async fn an_operator_who_could_be_taken_for_somebody_else_is_refused() {
    let (token, table) = operator("day-shift").await;
    let key = format!("auth.api_keys = [{{ caller = 'acme', key = '{token}' }}]");
    for (config, why) in [
        (format!("{table}{}", table.replace("day-", "night-")), "the same token as `day-shift`"),
        (format!("admin_token = '{token}'\n{table}"), "the same token as `admin_token`"),
        (format!("{key}\n{table}"), "is also a caller's API key"),
        (table.replace("\"day-shift", "\"admin.json"), "names nobody"),
        (table.replace("\"day-shift", "\"day shift"), "letters, digits"),
        (table.replace("sha256 = \"", "sha256 = \"0"), "64 hex digits"),
    ] {
        let shell = Shell::new();
        shell.write("work/duta.toml", format!("agents.a.sources = [{{ echo = true }}]\n{config}"));
        let ran = shell.run("serve --dry-run").await;
        assert!(ran.code != 0 && ran.stderr.contains(why), "{why}: {ran:?}");
    }
}

/// Starts tasks at `runner`, and cancels them at `operated`, which may be another replica.
async fn cancel_many(runner: &Watched, operated: &Watched) {
    let [acme, zeta] = ["acme", "zeta"].map(|key| runner.callers.with("x-api-key", key));
    // One runs, and the rest are more than a page of queued tasks.
    let slow = join_all((0..60).map(|_| begin(&acme, "slow"))).await;
    until(async || runner.shell.path("work/started").exists()).await;
    let (slower, waiting) = (begin(&acme, "slower").await, begin(&acme, "book").await);
    let others = begin(&zeta, "slower").await;
    let states = async |http: &Http, ids: &[&String]| {
        let tasks =
            join_all(ids.iter().map(async |id| http.get(&format!("/tasks/{id}")).await.json)).await;
        Vec::from_iter(tasks.iter().map(|task| state(task).to_owned()))
    };

    assert_eq!(operated.shell.text("admin cancel --skill slow").await, "Canceled 60 tasks.\n");
    assert_eq!(states(&acme, &Vec::from_iter(&slow)).await, ["CANCELED"; 60]);
    assert_eq!(std::fs::read(runner.shell.path("work/started")).unwrap().len(), 1);
    assert_eq!(states(&acme, &[&slower, &waiting]).await, ["WORKING", "AUTH_REQUIRED"]);

    assert_eq!(operated.shell.text("admin cancel --caller acme").await, "Canceled 2 tasks.\n");
    assert_eq!(trail(operated, &slower).await[1], json!(["CancelTask", "key:acme", "admin.json"]));
    for (wrong, why) in [
        ("--caller acme", "no unfinished task matches"),
        ("--caller Zeta", "no unfinished task matches"),
        ("--skill= --caller zeta", "a value is required"),
        (&others[others.len() - 8..], "only the end of an id"),
        (&slower, "already CANCELED"),
    ] {
        let ran = operated.shell.run(&format!("admin cancel {wrong}")).await;
        assert!(ran.code != 0 && ran.stderr.contains(why), "{wrong}: {ran:?}");
    }
    assert_eq!(operated.admin.call("POST /tasks/cancel", "{}").await.status, 400);
    assert_eq!(
        operated.admin.call("POST /tasks/cancel", json!({ "callers": "zeta" })).await.status,
        400
    );
    assert_eq!(states(&zeta, &[&others]).await, ["WORKING"]);

    let found = operated.admin.get("/api/tasks?skill=slower").await.json["tasks"].take();
    assert_eq!(json!([found[0]["id"], found[1]["id"], found[2]]), json!([others, slower, null]));
    operated.admin.call(&format!("POST /tasks/{others}/cancel"), "").await;
    assert!(zeta.once(&others, "CANCELED").await["status"].to_string().contains("operator"));
}

#[tokio::test]
async fn all_of_a_skills_or_a_callers_tasks_are_canceled_and_no_queued_one_starts() {
    let server = Watched::start(AGENTS).await;
    cancel_many(&server, &server).await;
}

#[tokio::test]
async fn so_they_are_from_another_replica() {
    let config = format!("database = '{}'\n{AGENTS}", Scratch::new().await.url());
    cancel_many(&Watched::start(&config).await, &Watched::start(&config).await).await;
}
