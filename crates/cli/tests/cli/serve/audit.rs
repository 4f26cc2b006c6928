//! `duta audit` and `duta erase`.

mod erasing;
mod recording;
mod verifying;

use serde_json::Value;

use super::http::Http;
use super::scratch::Scratch;
use crate::call::shell::Shell;
use crate::harness::Served;

const KEYS: &str = r#"
    auth.api_keys = [{ caller = "acme", key = "acme's key" }, { caller = "bolt", key = "bolt's key" }]
"#;
const ECHO: &str = "agents.a.sources = [{ echo = true }]";

/// The line that picks each kind of store.
async fn stores() -> [String; 2] {
    [String::new(), format!("database = \"{}\"\n", Scratch::new().await.url())]
}

fn as_caller(served: &Served, name: &str) -> Http {
    Http::new(&served.url).with("x-api-key", &format!("{name}'s key"))
}

/// The records of an export with these flags, which must verify.
async fn records(shell: &Shell, flags: &str) -> Vec<Value> {
    let export = shell.text(&format!("audit export {flags}")).await;
    shell.write("work/export.jsonl", &export);
    shell.text("audit verify --file export.jsonl").await;
    let lines = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line.get("outcome").is_some()).collect()
}

/// Those of `fields` that each record has, as a line of words.
fn story(records: &[Value], fields: &str) -> Vec<String> {
    let words = |record: &Value| {
        Vec::from_iter(fields.split(' ').filter_map(|field| record[field].as_str())).join(" ")
    };
    records.iter().map(words).collect()
}
