//! How long the console's lists take, on a store that the load has filled.

use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::Bench;
use crate::figures::{Figures, heading};
use crate::load::{Connection, Length, Load, Request};
use crate::score::Target::AtMost;
use crate::server::{ECHO, Server};

const REQUESTS: usize = 9;

/// A request to time, and whether the list in its answer should have entries.
struct Query {
    name: &'static str,
    path: String,
    list: &'static str,
    finds: bool,
}

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let on_sqlite = on_store(bench, "")?;
    let on_postgres =
        on_store(bench, &format!("database = '{}'", bench.postgres()?.empty_database()?))?;
    heading("The console, on a full store", &["Request", "SQLite", "PostgreSQL"]);
    for ((name, sqlite), (_, postgres)) in on_sqlite.iter().zip(&on_postgres) {
        println!("| {name} | {sqlite:.1} ms | {postgres:.1} ms |");
    }
    let times = Figures::from_iter(on_sqlite.iter().chain(&on_postgres).map(|(_, time)| *time));
    bench.scores.judge("The console: ms for the slowest list", times.greatest(), AtMost(100.0));
    Ok(())
}

fn on_store(bench: &Bench, store: &str) -> anyhow::Result<Vec<(&'static str, f64)>> {
    let server = bench.duta(&format!("admin = '127.0.0.1:0'\n{ECHO}{store}"))?;
    let (connections, half) = (bench.settings.connections, bench.settings.stored.get().div_ceil(2));
    let load = Load { call: &Request::echo().into(), connections, length: Length::Calls(half) };
    load.run(server.address)?;
    let middle = newest(&server)?;
    load.run(server.address)?;
    time(&server, queries(&middle)?)
}

/// `middle` is the first page of tasks as it was when half of them were stored.
fn queries(middle: &Value) -> anyhow::Result<Vec<Query>> {
    let text = |at| middle.pointer(at).and_then(Value::as_str).context("an odd page of tasks");
    let (id, caller) = (text("/tasks/0/id")?, text("/tasks/0/caller")?);
    let (created, next) = (text("/tasks/0/created")?, text("/next")?);
    let query = |name, path, list, finds| Query { name, path, list, finds };
    let tasks = |name, filter: &str, finds| query(name, format!("tasks?{filter}"), "tasks", finds);
    let audit =
        |name, filter: &str, finds| query(name, format!("audit?{filter}"), "records", finds);
    Ok(vec![
        tasks("The newest tasks", "", true),
        tasks("Tasks from the middle", &format!("next={next}"), true),
        tasks("A task by its id", &format!("text={id}"), true),
        tasks("One caller's tasks", &format!("caller={caller}"), true),
        tasks("A state that all have", "state=completed", true),
        tasks("A state that none has", "state=failed", false),
        tasks("Words that none has", "text=nowhere", false),
        audit("The newest audit records", "", true),
        audit("Records from the middle", &format!("until={created}"), true),
        audit("Records of a caller who has none", "caller=key:nobody", false),
        query("Approvals", "approvals".into(), "approvals", false),
        query("Failing webhooks", "webhooks".into(), "webhooks", false),
        query("The overview's figures", "status".into(), "agents", true),
    ])
}

#[tokio::main(flavor = "current_thread")]
async fn newest(server: &Server) -> anyhow::Result<Value> {
    let (mut connection, token) = sign_in(server).await?;
    connection.json(&Request::get("/api/tasks").with([token])).await
}

#[tokio::main(flavor = "current_thread")]
async fn time(server: &Server, queries: Vec<Query>) -> anyhow::Result<Vec<(&'static str, f64)>> {
    let (mut connection, token) = sign_in(server).await?;
    let mut medians = Vec::new();
    for Query { name, path, list, finds } in queries {
        let mut millis = Vec::new();
        for _ in 0..REQUESTS {
            let start = Instant::now();
            let answer =
                connection.json(&Request::get(&format!("/api/{path}")).with([&token])).await?;
            millis.push(start.elapsed().as_secs_f64() * 1e3);
            let is_right = answer[list].as_array().is_some_and(|list| list.is_empty() != finds);
            ensure!(is_right, "a wrong answer to {path}: {answer}");
        }
        medians.push((name, Figures::from_iter(millis).median()));
    }
    Ok(medians)
}

/// Returns a connection to the admin listener, and the header that signs in there.
async fn sign_in(server: &Server) -> anyhow::Result<(Connection, String)> {
    let admin = std::fs::read(server.directory.path().join(".duta/admin.json"))?;
    let admin: Value = serde_json::from_slice(&admin)?;
    let text = |name: &str| admin[name].as_str().context("an odd admin.json");
    let address = text("url")?.trim_start_matches("http://").trim_end_matches('/').parse()?;
    Ok((Connection::open(address).await?, format!("authorization: Bearer {}", text("token")?)))
}
