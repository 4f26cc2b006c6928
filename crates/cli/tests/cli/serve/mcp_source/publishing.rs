//! Which tools are published, at start and when the list changes.

use super::*;

fn list(site: &Site, tools: Value) {
    let draft = site.shell.write("work/draft.json", tools.to_string());
    std::fs::rename(draft, site.shell.path("work/tools.json")).unwrap();
}

fn reader(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } })
}

#[tokio::test]
async fn the_rules_are_applied_to_each_new_list() {
    let site = Site::new("mock.py stdio new").await;
    list(&site, json!([reader("look"), reader("hidden")]));
    let config = site.config(
        "prefix = 'm_'\n[[agents.a.sources]]\necho = true\nskill = 'm_echo'\n\
         [agents.a.skills]\nm_count = {}\n'm_hid*' = { publish = false }\n[auth]\npublic = true",
    );
    let served = Served::config(&site.shell, &config).await;
    let http = Http::new(&served.url);
    once_listed(&http, "m_look").await;
    assert_eq!(skills(&http).await, ["m_count", "m_look", "m_echo"]);
    assert_eq!(result(&http.say("m_look").await), "1");
    assert_eq!(state(&http.say("m_count").await), "AUTH_REQUIRED");

    let writer = json!({ "name": "look", "inputSchema": { "type": "object" } });
    let unusable =
        json!({ "name": "odd", "inputSchema": 7, "annotations": { "readOnlyHint": true } });
    list(&site, json!([writer, unusable, 7, reader("hidden"), reader("echo"), reader("new")]));
    once_listed(&http, "m_new").await;
    assert_eq!(skills(&http).await, ["m_count", "m_new", "m_echo"]);
    assert_eq!(result(&http.say("m_echo").await), "m_echo");
    served.logged("also has a skill `m_echo`").await;
}

#[tokio::test]
async fn a_tool_that_appears_beside_a_restricted_one_is_withheld_now_and_after_a_restart() {
    let site = Site::new("mock.py stdio new").await;
    list(&site, json!([reader("look"), reader("hidden")]));
    let config = site.config("exclude = ['hidden']\n[agents.a.skills.'lo*']");
    let served = Served::config(&site.shell, &config).await;
    let http = Http::new(&served.url);
    once_listed(&http, "look").await;

    // A tool that is named like a selector must not switch that selector off.
    let tools = ["look", "hidden", "fresh", "long", "lo*"];
    list(&site, json!(tools.map(reader)));
    served.logged("`fresh`").await;
    assert_eq!(skills(&http).await, ["look", "long", "lo*"]);
    served.stop().await;

    let served = Served::config(&site.shell, &config).await;
    served.logged("`fresh`").await;
    served.logged("is no selector and does not match `look`").await;
    assert_eq!(skills(&Http::new(&served.url)).await, ["look", "long", "lo*"]);
}

#[tokio::test]
async fn credentials_reach_the_server_and_close_its_tools_to_strangers() {
    let site = Site::new("mock.py http new").await;
    list(&site, json!([reader("look"), reader("open")]));
    let more = "headers = { Authorization = 'Bearer own' }\n[agents.a.skills.open]\npublic = true\n[auth]\npublic = true";
    let (_served, http) = site.serve(more).await;
    assert_eq!(state(&http.say("look").await), "AUTH_REQUIRED");
    assert_eq!(result(&http.say("open").await), "1");
    let headers = &site.seen("tools/call")[0]["headers"];
    assert_eq!([&headers["authorization"], &headers["mcp-name"]], ["Bearer own", "open"]);
}

#[tokio::test]
async fn init_writes_what_the_flag_serves() {
    let site = Site::new("mock.py stdio old").await;
    let words = site.place.as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let flag = format!("--mcp {}", shlex::try_quote(&shlex::try_join(words).unwrap()).unwrap());
    let withheld = site.shell.run(&format!("serve {flag} --dry-run")).await;
    assert!(withheld.code == 1 && withheld.stderr.contains("--allow-writes"), "{withheld:?}");
    let card = site.shell.text(&format!("serve {flag} --allow-writes --dry-run")).await;
    assert!(card.contains(r#""name": "Mock""#) && card.contains(r#""id": "count""#), "{card}");
    site.shell.text(&format!("init {flag} --allow-writes")).await;
    assert_eq!(site.shell.text("serve --dry-run").await, card);
}

#[tokio::test]
async fn a_wrong_source_is_refused_with_the_reason() {
    let site = Site::new("mock.py stdio new").await;
    for (config, why) in [
        (site.config("read_only = true"), "whole MCP server"),
        (site.config("headers = { A = 'b' }"), "`headers` does not apply"),
        (site.config("[agents.a.skills.cuont]"), "did you mean `count`?"),
        ("[[agents.a.sources]]\nmcp = 'ws://127.0.0.1/'".to_owned(), "URL is like"),
        ("[[agents.a.sources]]\nmcp = ['no-such-program']".to_owned(), "cannot run"),
        ("[[agents.a.sources]]\nmcp = []".to_owned(), "the command is empty"),
    ] {
        site.shell.write("work/duta.toml", config);
        let ran = site.shell.run("serve --dry-run").await;
        assert!(ran.code == 1 && ran.stderr.contains(why), "{ran:?}");
    }
}
