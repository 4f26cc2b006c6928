//! Reloads beside a steady load, and many of them in a row.

use std::cell::Cell;

use futures_util::future::join_all;
use serde_json::Value;

use super::api::{Api, document};
use super::{call, caller, key, skills};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::admin::Watched;
use crate::serve::http::{state, text, until};
use crate::serve::mcp_source::Site;
use crate::serve::scratch::Scratch;

const COMMAND: &str = "[[agents.tool.sources]]\nexec = ['echo', '-n', 'run']\n";

async fn change_everything_under_load(store: &str) {
    let (api, shell) = (Api::start(&[]).await, Shell::new());
    shell.write("work/api.json", document(&["kept", "old"]));
    shell.write("work/token", "the-first-token");
    let config =
        [store, &key("a"), COMMAND, &api.agent("shop", "api.json", "${file:token}")].concat();
    let server = Watched::start_in(shell, &config).await;
    let (http, calls, is_over) = (caller(&server.served, "a"), Cell::new(0), Cell::new(false));

    let keep_calling = async |(agent, skill)| {
        while !is_over.get() {
            let reply = call(&http, agent, skill).await;
            assert_eq!((state(&reply), &*text(&reply)), ("COMPLETED", skill), "{reply}");
            calls.set(calls.get() + 1);
        }
    };
    let more_calls = async || {
        let before = calls.get();
        until(async || calls.get() > before + 30).await;
    };
    let changes = async {
        more_calls().await;
        api.state().tokens.push("the-second-token");
        server.shell.write("work/token", "the-second-token");
        until(async || api.state().last_token == "the-second-token").await;
        more_calls().await;
        api.state().tokens.remove(0);

        server.shell.write("work/api.json", document(&["kept", "new"]));
        until(async || skills(&http, "shop").await == ["kept", "new"]).await;
        assert_eq!(text(&call(&http, "shop", "new").await), "new");
        server.served.logged("shop: `old` removed").await;

        let added = config.clone() + &api.agent("more", "api.json", "${file:token}");
        assert_eq!(server.reload(&added).await, Value::Null);
        assert_eq!(text(&call(&http, "more", "new").await), "new");
        more_calls().await;
        assert_eq!(server.reload(&config).await, Value::Null);
        assert_eq!(call(&http, "more", "new").await["error"]["code"], 404);

        for broken in ["[[agents", "unknown_key = 1", "[agents.shop.skills.absent]"] {
            assert!(server.reload(&(config.clone() + broken)).await.is_string(), "{broken}");
            more_calls().await;
        }
        server.shell.write("work/api.json", "{ half of a document");
        assert!(server.reload(&config).await.to_string().contains("last good form"));
        more_calls().await;
        server.shell.write("work/api.json", document(&["kept"]));
        until(async || server.status().await["reloadFailure"].is_null()).await;
        more_calls().await;
        is_over.set(true);
    };
    let callers = [("shop", "kept"), ("shop", "kept"), ("shop", "kept"), ("tool", "run")];
    tokio::join!(join_all(callers.map(keep_calling)), changes);
    server.shell.text("audit verify").await;
}

#[tokio::test]
async fn no_call_fails_while_all_else_changes_on_sqlite() {
    change_everything_under_load("").await;
}

#[tokio::test]
async fn no_call_fails_while_all_else_changes_on_postgresql() {
    change_everything_under_load(&format!("database = '{}'\n", Scratch::new().await.url())).await;
}

/// The KiB of a server's own memory, its child processes, and its open files.
fn resources(served: &Served) -> (usize, usize, usize) {
    let process = std::path::PathBuf::from(format!("/proc/{}", served.pid().as_raw_pid()));
    let status = std::fs::read_to_string(process.join("status")).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let children = process.join("task").read_dir().unwrap().flatten().map(|thread| {
        let children = std::fs::read_to_string(thread.path().join("children"));
        children.unwrap_or_default().split_whitespace().count()
    });
    let files = process.join("fd").read_dir().unwrap().count();
    (memory.replace("kB", "").trim().parse().unwrap(), children.sum(), files)
}

#[tokio::test]
async fn a_hundred_reloads_leave_no_memory_process_or_descriptor_behind() {
    /// What each form of the API holds in descriptions alone, so that a leak of it cannot be missed.
    const FORM_KIB: usize = 1024;
    let (api, Site { shell, place, .. }) =
        (Api::start(&[]).await, Site::new("counter.js stdio").await);
    let write_document = |shell: &Shell, round: usize| {
        let mut document: Value = serde_json::from_str(&document(&["kept"])).unwrap();
        for field in 0..FORM_KIB / 8 {
            let about = format!("{round} {field} {}", "x".repeat(8 << 10));
            let parameter = serde_json::json!({ "name": format!("p{field}"), "in": "query", "description": about });
            let path = serde_json::json!({ "get": { "parameters": [parameter] } });
            document["paths"][format!("/p{field}")] = path;
        }
        shell.write("work/api.json", document.to_string());
    };
    let config = |round: usize| {
        let mcp = format!("[[agents.tools.sources]]\nmcp = {place}\nenv.ROUND = '{round}'\n");
        let passing = api.agent(&format!("round{round}"), "api.json", "the-first-token");
        [key("a"), api.agent("shop", "api.json", "the-first-token"), mcp, passing].concat()
    };
    write_document(&shell, 0);
    // The allocator otherwise keeps freed pages for a while, which would hide what is in use.
    let server = Watched::start_in(shell.with("MIMALLOC_PURGE_DELAY", "0"), &config(0)).await;
    let http = caller(&server.served, "a");
    let reload = async |rounds: std::ops::Range<usize>| {
        for round in rounds {
            write_document(&server.shell, round);
            assert_eq!(server.reload(&config(round)).await, Value::Null);
            for (agent, skill) in
                [("shop", "kept"), (&format!("round{round}"), "kept"), ("tools", "count")]
            {
                assert_eq!(state(&call(&http, agent, skill).await), "COMPLETED");
            }
        }
    };
    reload(1..11).await;
    let (memory, children, files) = resources(&server.served);
    reload(11..111).await;
    until(async || resources(&server.served).1 <= children).await;
    let (later_memory, _, later_files) = resources(&server.served);
    assert!(later_memory < memory + 100 * FORM_KIB / 2, "from {memory} to {later_memory} KiB");
    assert!(later_files < files + 20, "from {files} to {later_files} descriptors");
}
