//! The official Python and TypeScript clients, in both eras of the protocol.

use std::path::Path;

use duta::types::{Json, Part};
use duta::{Agent, Failure, Outcome, Policy, Profile, Server, SkillProfile, Turn};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::watch;

use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::mcp_host::host::Piped;
use crate::serve::http::{Http, state, until};

macro_rules! on_every_client {
    ($($behaviour:ident),*) => {$(
        mod $behaviour {
            crate::mcp_server::official::on_every_client!(@tests $behaviour:
                python("python", "new"), old_python("python", "old"), js("js", "new"), old_js("js", "old"));
        }
    )*};
    (@tests $behaviour:ident: $($name:ident($language:literal, $era:literal)),*) => {$(
        #[tokio::test]
        async fn $name() {
            super::$behaviour($language, $era).await;
        }
    )*};
}

pub(crate) use on_every_client;

on_every_client!(
    calls_a_configured_agent_across_a_kill,
    answers_follows_and_cancels,
    dies_in_mid_call_and_leaves_no_work_half_done
);

const KEY: &str = "the-key-of-the-one-caller";

async fn calls_a_configured_agent_across_a_kill(language: &str, era: &str) {
    let demo = Served::start(&Shell::new(), "demo").await;
    let mut client = Driver::start(language, era, &demo.url, json!({})).await;
    let names = client.names().await;
    assert!(names.contains(&json!("quote")) && !names.contains(&json!("book")), "{names:?}");
    let lesson = client.call("quote", json!({ "weight": 2 })).await;
    assert_eq!(lesson["isError"], true);
    let example = text(&lesson).lines().last().unwrap().parse().unwrap();
    let quote = client.call("quote", example).await;
    assert!(quote["isError"] == false && quote["structuredContent"].is_object(), "{quote}");

    let shell = Shell::new();
    let config = format!(
        "[[auth.api_keys]]\ncaller = 'a'\nkey = '{KEY}'\n\
         [[agents.shell.sources]]\nexec = ['cat']\n[[agents.shell.sources]]\necho = true\n"
    );
    let served = Served::config(&shell, &config).await;
    let headers = json!({ "Authorization": format!("Bearer {KEY}"), "Connection": "close" });
    let mut client = Driver::start(language, era, &served.url, headers).await;
    assert_eq!(client.names().await, ["run", "echo", "duta_result", "duta_task"]);

    let address = served.url.trim_start_matches("http://").trim_end_matches('/').to_owned();
    served.kill().await;
    let _served = Served::spawn(shell.command(&format!("serve --listen {address}"))).await;
    // Text stays text, even if it looks like a call.
    let said = r#"{"skill": "echo", "input": "é"}"#;
    assert_eq!(text(&client.call("run", json!({ "text": said })).await), said);
}

#[tokio::test]
async fn a_tool_of_an_upstream_takes_the_text_that_its_example_shows() {
    let demo = Served::start(&Shell::new(), "demo").await;
    let shell = Shell::new();
    let front = Served::start(&shell, &format!("serve --upstream {}", demo.url)).await;
    let mut client = Driver::start("js", "new", &front.url, json!({})).await;
    let (list, _) = client.order(json!({ "operation": "list" })).await;
    let quote = list["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "quote");
    let about =
        quote.unwrap()["inputSchema"]["properties"]["text"]["description"].as_str().unwrap();
    let example = about.lines().find_map(|line| line.strip_prefix("Example: ")).unwrap();
    let result = client.call("quote", json!({ "text": example })).await;
    assert!(result["structuredContent"]["total_usd"].is_number(), "{result}");
}

/// Asks for a colour and paints in it, or waits to be stopped.
struct Painter(watch::Sender<bool>);

impl Agent for Painter {
    fn profile(&self) -> Profile {
        let mut paint = SkillProfile::new("paint", "Paints.", Policy::effects());
        paint.output_schema = Some(colour());
        Profile::new("Painter", "Paints.").with_skill(paint)
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        turn.progress("mixing").await;
        if turn.message().text() == "forever" {
            turn.stopped().await;
            self.0.send_replace(true);
        }
        Ok(match turn.message().parts[0].as_data() {
            Some(answer) => Outcome::result([
                Part::data(answer.clone()),
                Part::raw(&b"png"[..]).with_media_type("image/png"),
                Part::raw(&b"a,b"[..]).with_media_type("text/csv"),
                Part::url("https://example.com/wall"),
            ]),
            None => Outcome::input_required([
                Part::text("Which colour?"),
                Part::data(colour()).with_media_type("application/schema+json"),
            ]),
        })
    }
}

fn colour() -> Json {
    json!({ "type": "object", "properties": { "colour": { "type": "string" } }, "required": ["colour"] })
        .into()
}

async fn answers_follows_and_cancels(language: &str, era: &str) {
    let (data, (stop, mut stopped)) = (tempfile::tempdir().unwrap(), watch::channel(false));
    let server =
        Server::new(Painter(stop)).data_dir(data.path()).bind("127.0.0.1:0").await.unwrap();
    let url = server.url();
    tokio::spawn(server.run_until(std::future::pending()));
    let mut client = Driver::start(language, era, &url, json!({})).await;
    assert_eq!(client.names().await, ["paint", "duta_task"]);

    let red = json!({ "colour": "red" });
    let call =
        |text: &str| json!({ "operation": "call", "name": "paint", "arguments": { "text": text } });
    let mut order = call("the wall");
    order["answers"] = json!([red]);
    let (mut result, seen) = client.order(order).await;
    if era == "new" {
        let question = seen.iter().find_map(|line| line.get("question")).unwrap();
        assert_eq!(question["message"], "Which colour?");
        assert_eq!(question["requestedSchema"]["required"], json!(["colour"]));
    } else {
        assert!(text(&result).contains("duta_task"), "{result}");
        let answer =
            json!({ "task_id": result["_meta"]["duta/taskId"], "action": "answer", "data": red });
        result = client.call("duta_task", answer).await;
    }
    assert_eq!(result["structuredContent"], red);
    let kinds: Vec<_> =
        result["content"].as_array().unwrap().iter().map(|it| &it["type"]).collect();
    assert_eq!(kinds, ["image", "resource", "resource_link", "text"]);

    let mut order = call("forever");
    order["cancel"] = json!(true);
    let (result, seen) = client.order(order).await;
    assert_eq!(
        (&result["cancelled"], &seen[0]["progress"]["message"]),
        (&json!(true), &json!("mixing"))
    );
    // In 2026-07-28 the client has only closed its connection, which stops no work with effects.
    if era == "new" {
        let id =
            Http::new(&url).get("/tasks?status=TASK_STATE_WORKING").await.json["tasks"][0]["id"]
                .take();
        let canceled = client.call("duta_task", json!({ "task_id": id, "action": "cancel" })).await;
        assert_eq!(text(&canceled), "The task is canceled.");
    }
    in_time(stopped.wait_for(|stopped| *stopped)).await.unwrap();
}

async fn dies_in_mid_call_and_leaves_no_work_half_done(language: &str, era: &str) {
    let shell = Shell::new();
    let transfer = "touch debit; while [ ! -e go ]; do sleep 0.02; done; touch credit";
    let config = format!(
        "agents.a.sources = [{{ exec = ['sh', '-c', '{transfer}'] }}, \
         {{ exec = ['sleep', '600'], skill = 'look', read_only = true }}]"
    );
    let served = Served::config(&shell, &config).await;
    let mut client = Driver::start(language, era, &served.url, json!({})).await;
    client
        .0
        .write(json!({ "operation": "call", "name": "run", "arguments": { "text": "" } }))
        .await;
    until(async || shell.path("work/debit").exists()).await;
    let http = Http::new(&served.url);
    let id = http.get("/tasks").await.json["tasks"][0]["id"].take();
    client.0.child.kill().await.unwrap();

    // Once a later connection's closing has canceled its call, the server has seen the first's too.
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "look", "arguments": { "text": "" }, "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let later = http.with("mcp-protocol-version", "2026-07-28").with("accept", "text/event-stream");
    drop(
        later
            .with("mcp-method", "tools/call")
            .with("mcp-name", "look")
            .events("POST /mcp", call)
            .await,
    );
    until(async || state(&http.get("/tasks").await.json["tasks"][0]) == "CANCELED").await;

    shell.write("work/go", "");
    let path = format!("/tasks/{}", id.as_str().unwrap());
    until(async || state(&http.get(&path).await.json) != "WORKING").await;
    assert!(shell.path("work/credit").exists(), "{}", http.get(&path).await.text);
}

pub(crate) struct Driver(pub(crate) Piped);

impl Driver {
    pub(crate) async fn start(language: &str, era: &str, url: &str, headers: Value) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let installed = root.join(format!("target/interop/mcp-clients-{language}"));
        assert!(installed.join("pins").exists(), "run testing/interop/mcp-clients/setup");
        let (program, script) = match language {
            "python" => {
                (installed.join("bin/python"), root.join("testing/interop/mcp-clients/driver.py"))
            }
            _ => ("node".into(), installed.join("driver.js")),
        };
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("MCP_HEADERS", headers.to_string()).env("MCP_ELICITATION", "1");
        command.arg(script).arg(era).arg(format!("{}/mcp", url.trim_end_matches('/')));
        let mut piped = Piped::start(&mut command);
        let version = if era == "new" { "2026-07-28" } else { "2025-11-25" };
        assert_eq!(piped.read().await["version"], version);
        Self(piped)
    }

    /// The result, and the lines before it.
    async fn order(&mut self, order: Value) -> (Value, Vec<Value>) {
        self.0.write(order).await;
        let mut seen = Vec::new();
        loop {
            let mut line = self.0.read().await;
            assert!(line["error"].is_null(), "{line}");
            match line.get_mut("result") {
                Some(result) => return (result.take(), seen),
                None => seen.push(line),
            }
        }
    }

    async fn names(&mut self) -> Vec<Value> {
        let (list, _) = self.order(json!({ "operation": "list" })).await;
        list["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
    }

    pub(crate) async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.order(json!({ "operation": "call", "name": name, "arguments": arguments })).await.0
    }
}

pub(crate) fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().unwrap().iter();
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}
