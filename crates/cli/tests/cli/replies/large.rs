//! Results that are too large for a model to read whole.

use serde_json::{Value, json};

use super::gitea::{ISSUES, published, with_issues};
use super::{assert_says, data};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state, text, until};

const TEXT_BYTES: usize = 32 << 10;

/// The calls that a text suggests.
fn calls(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.starts_with(r#"{"skill""#)).collect()
}

/// The rows that a text shows.
fn rows(text: &str) -> Vec<Value> {
    let json = text.lines().find(|line| line.starts_with('['));
    serde_json::from_str(json.unwrap_or_else(|| panic!("{text}"))).unwrap()
}

#[tokio::test]
async fn a_large_page_is_read_to_its_end_from_the_store_while_the_api_is_down() {
    let shell = Shell::new();
    let gitea = with_issues(&shell, ISSUES).await;
    let served = published(&shell, &gitea).await;
    let http = Http::new(&served.url);
    let page = http.say("issueListIssues owner=ann repo=shop limit=50").await;
    let all = http.say("issueListIssues owner=ann repo=shop duta_pages=9").await;
    drop(gitea);

    let mut shown = text(&page);
    assert!(shown.len() < 8 << 10, "{shown}");
    assert_says(&shown, &["It shows rows 1 to", "of 50.", "Its fields include id, url,"]);
    let mut seen = rows(&shown);
    while !shown.contains("The stored result ends here.") {
        shown = text(&http.say(calls(&shown).last().unwrap()).await);
        assert!(shown.len() <= TEXT_BYTES);
        seen.extend(rows(&shown));
    }
    assert_eq!(Value::from(seen), *data(&page));
    assert_says(&shown, &["not the whole list", r#""skill":"issueListIssues""#, r#""page":2"#]);

    let chosen = text(&http.say(calls(&text(&all))[0]).await);
    assert!(chosen.starts_with("This is all of the stored result.") && calls(&chosen).is_empty());
    assert_eq!(rows(&chosen).len(), 130);
    assert_eq!(rows(&chosen)[0], json!({ "id": 130, "number": 130, "title": "Issue 130" }));

    let task = all["task"]["id"].as_str().unwrap();
    let missed = text(&http.say(&format!("duta_result task={task} duta_fields=headline")).await);
    assert!(missed.len() < 8 << 10 && missed.contains("has no headline"), "{missed}");

    let tool = async |name: &str, arguments: Value| {
        let params = json!({ "name": name, "arguments": arguments });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let host = http.with("accept", "application/json, text/event-stream");
        host.call("POST /mcp", call).await.text
    };
    let over_mcp = tool("duta_result", json!({ "task": task, "duta_fields": ["title"] })).await;
    assert_eq!(over_mcp.matches("Issue 130").count(), 1, "{over_mcp}");

    let as_suggested = tool("duta_result", calls(&text(&all))[0].parse().unwrap()).await;
    assert!(as_suggested.contains("Issue 77"), "{as_suggested}");
    let found = text(&http.say("duta_search list PRs").await);
    assert!(found.starts_with("`repoListPullRequests`"), "{found}");

    let printed = shell.text(&format!("task get {task} --agent-card {}", served.url)).await;
    assert_eq!(printed.matches("Issue 130").count(), 1);
    assert!(printed.contains(r#""Issue 1""#) && !printed.contains("duta_result"));
}

#[tokio::test]
async fn a_duta_in_front_of_another_s_tools_reads_on_in_its_own_task() {
    let (behind, shell) = (Shell::new(), Shell::new());
    let all = Value::from_iter((0..4000).map(|id| json!({ "id": id, "note": "private" })));
    behind.write("work/rows.json", all.to_string());
    let source = "{ exec = ['cat', 'rows.json'], skill = 'rows', read_only = true }";
    let config = format!("agents.a = {{ listing = 'compact', sources = [{source}] }}");
    let inner = Served::config(&behind, &config).await;
    let config = format!("agents.a.sources = [{{ mcp = '{}/mcp' }}]", inner.url);
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    until(async || http.get("/.well-known/agent-card.json").await.text.contains("rows")).await;

    let first = http.say(r#"{"skill": "rows", "input": {"text": "all"}}"#).await;
    let shown = text(&first);
    assert_eq!(calls(&shown).len(), 2);
    assert!(calls(&shown).iter().all(|it| it.contains(first["task"]["id"].as_str().unwrap())));
    assert_eq!(rows(&text(&http.say(calls(&shown)[1]).await))[0]["id"], rows(&shown).len());

    let params = json!({ "name": "rows", "arguments": { "text": "all" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let host = Http::new(&inner.url).with("accept", "application/json, text/event-stream");
    let whole = host.call("POST /mcp?result=whole", call).await.text;
    assert!(whole.matches("private").count() >= 4000);
}

#[tokio::test]
async fn through_an_upstream_a_caller_reads_on_only_in_its_own_result() {
    let (behind, shell) = (Shell::new(), Shell::new());
    let all = Value::from_iter((0..4000).map(|id| json!({ "id": id, "note": "private" })));
    behind.write("work/rows.json", all.to_string());
    let inner =
        Served::config(&behind, "agents.a.sources = [{ exec = ['cat', 'rows.json'] }]").await;
    let config = format!(
        "auth.api_keys = [{{ caller = 'a', key = 'a' }}, {{ caller = 'b', key = 'b' }}]\n\
         agents.a.sources = [{{ upstream = '{}' }}]",
        inner.url
    );
    let served = Served::config(&shell, &config).await;
    let [ann, bob] = ["a", "b"].map(|key| Http::new(&served.url).with("x-api-key", key));

    let mut shown = text(&ann.say("all").await);
    let mut seen = rows(&shown).len();
    for _ in 0..2 {
        let read_on = *calls(&shown).last().unwrap();
        assert_says(&text(&bob.say(read_on).await), &["You have no task with that id"]);
        shown = text(&ann.say(read_on).await);
        assert_eq!(rows(&shown)[0]["id"], seen);
        seen += rows(&shown).len();
    }
}

#[tokio::test]
async fn a_command_s_large_json_is_read_on_only_by_who_may_see_its_task() {
    let shell = Shell::new();
    let all = Value::from_iter((0..4000).map(|id| json!({ "id": id, "note": "private" })));
    shell.write("work/rows.json", format!("{all:#}"));
    // The pause makes the output come in two chunks.
    let config = "agents.a.sources = [\
        { exec = ['sh', '-c', 'head -c 100 rows.json; sleep 0.1; tail -c +101 rows.json'], skill = 'rows' },\
        { exec = ['cat'], skill = 'other' }]\n\
        agents.a.skills.rows.scopes = ['read']\n\
        auth.api_keys = [\
        { caller = 'ann', key = 'ann-key-with-the-scope-0123456789', scopes = ['read'] },\
        { caller = 'ann', key = 'ann-key-without-a-scope-0123456789' },\
        { caller = 'bob', key = 'bob-key-with-the-scope-0123456789', scopes = ['read'] }]";
    let served = Served::config(&shell, config).await;
    let with = |key: &str| {
        Http::new(&served.url).with("authorization", &format!("Bearer {key}-0123456789"))
    };
    let (ann, weaker) = (with("ann-key-with-the-scope"), with("ann-key-without-a-scope"));

    let first = ann.say(r#"{"skill": "rows", "input": ""}"#).await;
    assert_eq!(data(&first), &all);
    let shown = text(&first);
    assert_eq!(rows(&shown)[..], all.as_array().unwrap()[..rows(&shown).len()]);
    let read_on = *calls(&shown).last().unwrap();
    let next = ann.say(read_on).await;
    assert_eq!(rows(&text(&next))[0]["id"], rows(&shown).len());

    for other in [&weaker, &with("bob-key-with-the-scope")] {
        let refused = other.say(read_on).await;
        assert_eq!(state(&refused), "FAILED");
        assert_says(&text(&refused), &["You have no task with that id"]);
    }
    assert!(!weaker.get("/tasks?includeArtifacts=true").await.text.contains("private"));
    assert!(ann.get("/tasks?includeArtifacts=true").await.text.contains("private"));
}
