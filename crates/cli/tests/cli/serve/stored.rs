//! Stores that earlier versions wrote, in `tests/stored/FORMAT`, open whole.
//!
//! A released sample is never changed. A new format gets one of its own, from
//! `scripts/test write_samples -- --ignored`.

mod scopes;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::admin::installed;
use super::http::{Http, message, state, text, until};
use super::inbox::Inbox;
use super::mcp_source::Site;
use super::payments::chain::{Chain, paying, said};
use super::payments::mandates::{Store, receipt};
use super::scratch::Scratch;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::replies::Service;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
const FILES: [&str; 2] = ["duta.db", "keys.json"];
const KEY: &str = "the-key-of-the-samples";
/// Makes a sample's messages recent ones, whose claims have not expired.
const RENEWAL: &str = "SET expires = 9999999999999";

/// Agents with every kind of source and sale, and what they call.
struct World {
    store: Store,
    chain: Chain,
    inbox: Inbox,
    service: Service,
    _upstream: Served,
}

impl World {
    async fn new(database: Option<&Scratch>) -> Self {
        let (chain, inbox) = (Chain::start().await, Inbox::start().await);
        let database = database.map(|it| format!("database = '{}'", it.url())).unwrap_or_default();
        let kept = ["retention", "anonymous_retention", "audit_retention", "input_timeout"];
        let kept = kept.map(|key| format!("limits.{key} = '100 years'\n")).concat();
        let address = inbox.url("").replace("http://", "");
        let mut store = Store::new(&format!(
            "{database}\n{kept}limits.daily_quota = '9 USD'\negress.allow = ['{address}']\n\
             auth.api_keys = [{{ caller = 'ann', key = '{KEY}' }}]"
        ))
        .await;
        let city = json!({ "name": "city", "in": "query", "required": true });
        let api = json!({
            "openapi": "3.1.0",
            "servers": [{ "url": inbox.url("") }],
            "paths": { "/find": { "get": { "operationId": "find", "parameters": [city] } } },
        });
        store.shell.write("work/api.json", api.to_string());
        let upstream = Served::start(&store.shell, "serve --openapi api.json --data-dir up").await;
        let tools = Site::new("mock.py stdio new").await.config("allow_writes = true");
        let (token, service) = (chain.state().await, Service::start().await);
        store.config += &format!(
            "
            [payments]
            retention = '100 years'
            x402 = {{ facilitator = '{}', network = 'eip155:31337', asset = {}, pay_to = {}, \
                      extra = {{ name = 'Test', version = '1' }} }}
            [agents.desk]
            sources = [
                {{ exec = ['cat'], skill = 'say' }},
                {{ exec = ['cat'], skill = 'book' }},
                {{ exec = ['cat'], skill = 'sell' }},
                {{ exec = ['false'], skill = 'fail' }},
                {{ exec = ['sleep', '9'], skill = 'hold' }},
                {{ openapi = 'api.json' }},
            ]
            skills = {{ say.cost = '1 USD', book.approval = true, sell.price = '10000' }}
            [agents.reports]
            sources = [{{ {} }}]
            [[agents.front.sources]]
            upstream = '{}'
            {}",
            chain.url(),
            token["asset"],
            token["payTo"],
            service.source(),
            upstream.url,
            tools.replace("agents.a.", "agents.tools."),
        );
        Self { store, chain, inbox, service, _upstream: upstream }
    }

    fn shell(&self) -> &Shell {
        &self.store.shell
    }

    async fn serve(&self) -> Served {
        let served = self.store.serve().await.0;
        let card = async || at(&served, "tools").get("/.well-known/agent-card.json").await.text;
        until(async || card().await.contains("twice")).await;
        served
    }

    /// The answer to `question`, which is a path or else a command.
    async fn ask(&self, served: &Served, question: &str) -> Value {
        if let Some(path) = question.strip_prefix("anonymous ") {
            return Http::new(&served.url).get(path).await.json;
        }
        if question.starts_with('/') {
            return Http::new(&served.url).with("x-api-key", KEY).get(question).await.json;
        }
        let output = self.shell().text(question).await;
        serde_json::Deserializer::from_str(&output)
            .into_iter::<Value>()
            .map(Result::unwrap)
            .collect()
    }
}

fn at(served: &Served, agent: &str) -> Http {
    Http::new(&format!("{}/{agent}", served.url)).with("x-api-key", KEY)
}

fn call(skill: &str, input: Value) -> Value {
    message(json!({ "data": { "skill": skill, "input": input } }))
}

fn id(reply: &Value) -> &str {
    reply["task"]["id"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

/// Makes every sort of record, kills the server, and returns what it said of them.
async fn fill(world: &World) -> Value {
    let served = world.serve().await;
    let [shop, desk, tools, front] = ["a", "desk", "tools", "front"].map(|it| at(&served, it));
    world.store.allow(json!([])).await;
    assert_eq!(receipt(&shop.send(world.store.close(&shop, "green").await).await), "Success");
    world.store.close(&shop, "black").await;
    world.shell().text("key rotate --overlap 100years").await;

    desk.send(call("say", json!("naïve \u{0} text ".repeat(300)))).await;
    // Its text repeats its data, and it is large enough to be compressed.
    let rows = desk.send(call("say", json!({ "rows": vec!["a \"row\""; 500] }))).await;
    assert!(rows["task"]["artifacts"][0]["parts"][1]["data"]["rows"].is_array(), "{rows}");
    desk.send(call("fail", json!("x"))).await;
    let offer = desk.send(call("sell", json!("goods"))).await;
    let payment = world.chain.sign(said(&offer, "required")).await;
    assert_eq!(text(&desk.send(paying(&offer, &payment)).await), "goods");
    desk.send(call("sell", json!("unpaid"))).await;
    let approval = desk.send(call("book", json!("a table"))).await;
    let lacking = desk.send(call("find", json!({}))).await;
    let canceled = desk.send(call("find", json!({}))).await;
    let hooks = format!("/tasks/{}/pushNotificationConfigs", id(&canceled));
    for path in ["/taken", "/down", "/gone"] {
        let hook = json!({ "url": world.inbox.url(path), "token": "for the receiver" });
        assert_eq!(desk.call(&format!("POST {hooks}"), hook).await.status, 200);
    }
    desk.call(&format!("POST /tasks/{}:cancel", id(&canceled)), "{}").await;
    until(async || !world.inbox.posts("/down").is_empty()).await;
    let anonymous = desk.without("x-api-key").send(call("say", json!("let me in"))).await;
    let question = tools.say("twice").await;
    front.send(call("find", json!({ "city": "Oslo" }))).await;
    front.send(call("find", json!({}))).await;

    let purchases = world.ask(&served, "payment list -o json").await;
    let purchase = purchases.as_array().unwrap().last().unwrap();
    let lists =
        ["a", "desk", "tools", "front"].map(|it| format!("/{it}/tasks?includeArtifacts=true"));
    let others = [
        format!("/desk{hooks}"),
        format!("anonymous /desk/tasks/{}", id(&anonymous)),
        format!("payment export {}", purchase["id"]),
        "/.well-known/jwks.json".to_owned(),
        "payment list -o json".to_owned(),
        "audit export --caller ann".to_owned(),
    ];
    let mut answers = json!({});
    for question in lists.into_iter().chain(others) {
        answers[&question] = world.ask(&served, &question).await;
    }
    let running = desk.begin(r#"{"skill": "hold", "input": "x"}"#).await;
    desk.once(&running, "WORKING").await;
    let job = at(&served, "reports").begin("make_report").await;
    world.service.next_look().await;
    served.kill().await;
    let tasks = json!({
        "approval": id(&approval),
        "lacking": id(&lacking),
        "question": id(&question),
        "running": running,
        "job": job,
    });
    json!({ "answers": answers, "tasks": tasks })
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "it writes into the project"]
async fn write_samples() {
    let folder = Path::new(SAMPLES).join(duta_store::FORMAT.to_string());
    fs::create_dir(&folder).expect("this format has no sample yet");
    let world = World::new(None).await;
    fs::write(folder.join("sqlite.json"), fill(&world).await.to_string()).unwrap();
    let data = world.shell().path("work/.duta");
    let settle = "import sqlite3; sqlite3.connect('duta.db').execute('PRAGMA wal_checkpoint')";
    output(Command::new("python3").args(["-c", settle]).current_dir(&data));
    for file in FILES {
        fs::copy(data.join(file), folder.join(file)).unwrap();
    }

    let scratch = Scratch::new().await;
    let said = fill(&World::new(Some(&scratch)).await).await;
    fs::write(folder.join("postgres.json"), said.to_string()).unwrap();
    let dump = output(Command::new(installed("postgres", "bin/pg_dump")).args([
        "--inserts",
        "--no-owner",
        &format!("--table={}.*", scratch.user),
        &scratch.url(),
    ]));
    let is_for_psql =
        |line: &str| ["--", "\\", "SET ", "SELECT "].iter().any(|it| line.starts_with(it));
    let lines: Vec<_> =
        dump.lines().filter(|line| !line.is_empty() && !is_for_psql(line)).collect();
    let statements = lines.join("\n").replace(&format!("{}.", scratch.user), "");
    fs::write(folder.join("postgres.sql"), statements + "\n").unwrap();
}

/// Whether all of `then` is in `now`, which may have more fields and items.
fn is_within(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "totalSize" | "pageSize"))
            .all(|(name, value)| is_within(value, &now[name])),
        (Value::Array(then), Value::Array(now)) => {
            let mut rest = now.iter();
            let mut stored = then.iter().filter(|item| !wraps_an_export(item));
            stored.all(|item| rest.any(|it| is_within(item, it)))
        }
        _ => then == now,
    }
}

/// An audit export's first and last lines are made anew each time. A bundle holds them as text.
fn wraps_an_export(line: &Value) -> bool {
    let line = line.as_str().map_or_else(|| line.to_string(), str::to_owned);
    line.starts_with(r#"{"export":"#) || line.starts_with(r#"{"seal":"#)
}

async fn assert_whole(world: &World, said: &Path) {
    let said: Value = serde_json::from_slice(&fs::read(said).unwrap()).unwrap();
    world.service.control(json!({ "add": "done" })).await;
    let served = world.serve().await;
    for (question, then) in said["answers"].as_object().unwrap() {
        let now = world.ask(&served, question).await;
        assert!(is_within(then, &now), "{question}\nthen: {then}\nnow: {now}");
    }
    assert_known_again(&served, &said).await;
    let (desk, task) = (at(&served, "desk"), |name: &str| said["tasks"][name].as_str().unwrap());
    let follow_up = async |http: &Http, name, part| {
        let mut answer = message(part);
        // The sample has the first ids.
        (answer["messageId"], answer["taskId"]) = (json!(name), task(name).into());
        http.send(answer).await
    };
    assert!(text(&desk.once(task("running"), "FAILED").await).contains("unknown"));
    // Format 1 had no jobs.
    if let Some(job) = said["tasks"]["job"].as_str() {
        assert!(text(&at(&served, "reports").once(job, "COMPLETED").await).contains("tenant"));
    }
    let found = follow_up(&desk, "lacking", json!({ "data": { "city": "Oslo" } })).await;
    assert_eq!(state(&found), "COMPLETED");
    let next = follow_up(&at(&served, "tools"), "question", json!({ "text": "Oslo" })).await;
    assert!(next["task"]["status"].to_string().contains("Which street?"), "{next}");
    world.shell().text(&format!("approval grant {}", task("approval"))).await;
    assert_eq!(text(&desk.once(task("approval"), "COMPLETED").await), "a table");
    world.shell().text("audit verify").await;
}

/// A message from before the upgrade has no second effect after it.
async fn assert_known_again(served: &Served, said: &Value) {
    let tasks = said["answers"]["/desk/tasks?includeArtifacts=true"]["tasks"].as_array().unwrap();
    let first = tasks.iter().find(|task| text(task).starts_with("naïve")).unwrap();
    let mut again = message(first["history"][0]["parts"][0].clone());
    again["messageId"] = first["history"][0]["messageId"].clone();
    let reply = at(served, "desk").send(again).await;
    assert_eq!(reply["task"]["id"], first["id"]);
    assert_eq!(reply["task"]["metadata"]["duta/repeat"], true);
}

fn samples() -> impl Iterator<Item = PathBuf> {
    (1..=duta_store::FORMAT).map(|format| Path::new(SAMPLES).join(format.to_string()))
}

#[tokio::test]
async fn a_data_directory_of_each_format_opens_whole_and_its_waiting_tasks_go_on() {
    for sample in samples() {
        let world = World::new(None).await;
        for file in FILES {
            let content = fs::read(sample.join(file)).unwrap();
            let copy = world.shell().write(&format!("work/.duta/{file}"), content);
            fs::set_permissions(copy, fs::Permissions::from_mode(0o600)).unwrap();
        }
        let renew = format!(
            "import sqlite3; sqlite3.connect('duta.db').executescript('UPDATE claims {RENEWAL}')"
        );
        let data = world.shell().path("work/.duta");
        output(Command::new("python3").args(["-c", &renew]).current_dir(data));
        assert_whole(&world, &sample.join("sqlite.json")).await;
    }
}

#[tokio::test]
async fn so_does_a_database_of_each_format() {
    for sample in samples() {
        let scratch = Scratch::new().await;
        scratch.sql(&fs::read_to_string(sample.join("postgres.sql")).unwrap()).await;
        scratch.sql(&format!("UPDATE duta_claims {RENEWAL}")).await;
        assert_whole(&World::new(Some(&scratch)).await, &sample.join("postgres.json")).await;
    }
}
