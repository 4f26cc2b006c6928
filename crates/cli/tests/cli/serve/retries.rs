//! A message whose task surely had no effect runs when it is sent again, and no other does.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::http::{Http, message, state};
use super::mcp_source::Site;
use crate::call::mock::{Mock, REST, ok, status, task};
use crate::call::shell::Shell;
use crate::harness::Served;

/// Only a caller who is signed in has repeats.
const KEY: &str = "[[auth.api_keys]]\ncaller = 'a'\nkey = 'k'\n";

fn signed_in(served: &Served) -> Http {
    Http::new(&served.url).with("x-api-key", "k")
}

/// Sends `text`, which must fail, and then the same message after `mend`. Says whether that ran.
async fn runs_again(http: &Http, text: &str, mend: impl FnOnce()) -> bool {
    let sent = message(json!({ "text": text }));
    let first = http.send(sent.clone()).await;
    assert_eq!(state(&first), "FAILED", "{first}");
    mend();
    let second = http.send(sent).await;
    let is_new = second["task"]["id"] != first["task"]["id"];
    assert_eq!(state(&second), if is_new { "COMPLETED" } else { "FAILED" }, "{second}");
    is_new
}

#[tokio::test]
async fn a_command_runs_again_only_if_it_could_not_be_started() {
    let shell = Shell::new();
    let install = |script: &str| {
        let path = shell.write("work/run", script);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    };
    install("#!/no/such/shell\n");
    let served =
        Served::config(&shell, &format!("{KEY}[[agents.a.sources]]\nexec = './run'")).await;
    let http = signed_in(&served);
    assert!(runs_again(&http, "a", || install("#!/bin/sh\n")).await);
    install("#!/bin/sh\nexit 1\n");
    assert!(!runs_again(&http, "b", || install("#!/bin/sh\n")).await);
}

#[tokio::test]
async fn a_tool_runs_again_only_if_its_first_request_was_turned_away() {
    let site = Site::new("mock.py http new").await;
    let (served, _) = site.serve(KEY).await;
    let http = signed_in(&served);
    for (flag, tool, expected) in [("busy", "count", true), ("busy-later", "stall", false)] {
        let flag = site.shell.write(&format!("work/{flag}"), "");
        assert_eq!(runs_again(&http, tool, || std::fs::remove_file(flag).unwrap()).await, expected);
    }
    assert!(!runs_again(&http, "leak", || ()).await);
}

#[tokio::test]
async fn an_upstream_is_called_again_only_if_it_surely_did_not_act() {
    for (code, expected) in [(429, true), (401, true), (502, false), (500, false)] {
        let done = ok(json!({ "task": task("COMPLETED", &["done"]) }));
        let mock = Mock::agent(&[REST], [status(code, Value::Null), done]).await;
        let (shell, url) = (Shell::new(), &mock.url);
        let config = format!("{KEY}[[agents.a.sources]]\nupstream = '{url}'");
        let served = Served::config(&shell, &config).await;
        assert_eq!(runs_again(&signed_in(&served), "hi", || ()).await, expected, "{code}");
    }
}
