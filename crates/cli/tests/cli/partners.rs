//! One API for many partners, each with its own credential there.

mod accounts;
mod elicitation;
mod gitea;
mod search;
mod secrets;
mod sources;

use serde_json::{Value, json};

use crate::call::mock::Mock;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::Http;

pub(crate) const GUIDE: &str = "docs/guides/serve-many-partners.md";

/// The partners, and a caller who is none.
const KEYS: &str = "auth.api_keys = [
    { caller = 'acme', key = 'the-key-of-acme-at-duta' },
    { caller = 'globex', key = 'the-key-of-globex-at-duta' },
    { caller = 'stranger', key = 'the-key-of-stranger-at-duta' },
]";

fn key_of(caller: &str) -> String {
    format!("the-key-of-{caller}-at-duta")
}

fn calling_as(served: &Served, caller: &str) -> Http {
    Http::new(&served.url).with("authorization", &format!("Bearer {}", key_of(caller)))
}

/// A configuration that publishes `look` and `book` of `api`, with `more` keys for that source.
fn api_config(shell: &Shell, api: &Mock, more: &str) -> String {
    let headers = ["Sudo", "X-Tenant"].map(|name| json!({ "name": name, "in": "header" }));
    let seat = json!([{ "name": "seat", "in": "query", "schema": { "type": "string" } }]);
    let paths = json!({ "/a": {
        "get": { "operationId": "look", "parameters": headers, "responses": {} },
        "post": { "operationId": "book", "parameters": seat, "responses": {} },
    } });
    let document = json!({ "openapi": "3.1.0", "info": { "title": "Seats" }, "paths": paths });
    shell.write("work/api.json", document.to_string());
    format!(
        "{KEYS}\n[[agents.a.sources]]\nopenapi = 'api.json'\nbase_url = '{}'\nallow_writes = true\n{more}",
        api.url
    )
}

/// The header `name` of the last request that `api` got.
fn last_header(api: &Mock, name: &str) -> Option<String> {
    api.seen().last().unwrap().header(name).map(str::to_owned)
}

/// The link of a task that waits for an account.
fn link(reply: &Value) -> &str {
    let metadata = &reply["task"]["status"]["message"]["metadata"];
    metadata["duta/connect"]["url"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

fn id(reply: &Value) -> &str {
    reply["task"]["id"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

fn refusal(reply: &Value) -> &str {
    reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{reply}"))
}
