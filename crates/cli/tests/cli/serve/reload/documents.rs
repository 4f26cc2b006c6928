//! OpenAPI documents that change, break and cannot be reached.

use serde_json::Value;

use super::api::{Api, document};
use super::{ECHO, call, caller, key, skills};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::admin::Watched;
use crate::serve::http::{Http, state, text, until};

fn remote(api: &Api) -> String {
    key("a") + ECHO + &api.agent("shop", &format!("{}/api.json", api.url), "the-first-token")
}

#[tokio::test]
async fn an_address_is_asked_again_when_its_cache_headers_say_so_or_on_a_hangup() {
    let api = Api::start(&["first"]).await;
    let server = Watched::start(&remote(&api)).await;
    let http = caller(&server.served, "a");
    until(async || api.state().document_replies.ends_with(&[304, 304])).await;
    assert_eq!(server.status().await["reloaded"], Value::Null);

    api.state().max_age = 3600;
    api.state().operations.push("second");
    until(async || skills(&http, "shop").await == ["first", "second"]).await;
    let asked = api.state().document_replies.len();
    api.state().operations.push("third");
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert_eq!(api.state().document_replies.len(), asked);
    server.served.signal(rustix::process::Signal::HUP);
    server.served.logged("shop: `third` added").await;
}

#[tokio::test]
async fn a_document_that_cannot_be_reached_stops_no_other_agent_and_is_served_once_it_comes() {
    let api = Api::start(&[]).await;
    let server = Watched::start(&remote(&api)).await;
    let http = caller(&server.served, "a");
    assert_eq!(state(&call(&http, "a", "echo").await), "COMPLETED");
    let source = server.until_source("shop", "not_loaded").await;
    assert!(source["problem"].to_string().contains("503"), "{source}");
    let status = server.shell.run("admin status").await;
    assert!(status.code == 1 && status.stdout.contains("not loaded  shop/openapi"), "{status:?}");

    api.state().operations.push("first");
    server.until_source("shop", "idle").await;
    assert_eq!(text(&call(&http, "shop", "first").await), "first");
    let status = server.shell.text("admin status").await;
    assert!(
        status.contains("is in force") && status.contains("healthy     shop/openapi"),
        "{status}"
    );
}

#[tokio::test]
async fn the_last_good_document_is_served_across_a_restart_under_the_rules_of_the_new_file() {
    let api = Api::start(&["first", "second"]).await;
    let server = Watched::start(&remote(&api)).await;
    until(async || server.shell.path("work/.duta/last-good/digest.json").exists()).await;
    api.state().operations.clear();
    server.until_source("shop", "stale").await;

    let server = server.restart(&(remote(&api) + "exclude = ['second']")).await;
    let http = caller(&server.served, "a");
    assert_eq!(skills(&http, "shop").await, ["first"]);
    assert!(
        server.until_source("shop", "stale").await["problem"].to_string().contains("last good")
    );
    assert_eq!(text(&call(&http, "shop", "first").await), "first");
    let scrape = server.admin.get("/metrics").await.text;
    assert!(scrape.contains(r#"duta_source_current{agent="shop",source="openapi"} 0"#), "{scrape}");

    let preview = server.shell.run("serve --dry-run").await;
    assert!(preview.code == 0 && preview.stderr.contains("its last good form"), "{preview:?}");

    api.state().operations.extend(["first", "second"]);
    server.until_source("shop", "healthy").await;
    assert_eq!(skills(&http, "shop").await, ["first"]);
}

#[tokio::test]
async fn a_document_s_server_that_hangs_holds_back_no_restriction() {
    let api = Api::start(&["first", "second"]).await;
    let server = Watched::start(&remote(&api)).await;
    let http = caller(&server.served, "a");
    server.shell.text("admin status").await;
    api.state().hangs = true;
    let failure = server.reload(&(remote(&api) + "exclude = ['second']")).await.to_string();
    assert!(failure.contains("did not come within 5 s"), "{failure}");
    assert_eq!(skills(&http, "shop").await, ["first"]);
    server.served.logged("shop: the source openapi changed in `exclude`").await;

    api.state().hangs = false;
    until(async || server.status().await["reloadFailure"].is_null()).await;
}

#[tokio::test]
async fn a_document_that_loses_an_operation_which_the_file_names_stays_as_it_was() {
    let (api, shell) = (Api::start(&[]).await, Shell::new());
    shell.write("work/api.json", document(&["first", "second"]));
    let config = key("a") + &api.agent("shop", "api.json", "the-first-token");
    let server = Watched::start_in(shell, &(config.clone() + "[agents.shop.skills.second]")).await;
    let http = caller(&server.served, "a");
    server.shell.write("work/api.json", document(&["first", "third"]));
    let source = server.until_source("shop", "stale").await;
    assert!(source["problem"].to_string().contains("`second`"), "{source}");
    assert_eq!(skills(&http, "shop").await, ["first", "second"]);

    assert_eq!(server.reload(&config).await, Value::Null);
    assert_eq!(skills(&http, "shop").await, ["first", "third"]);
}

#[tokio::test]
async fn a_document_that_a_flag_names_is_watched_too() {
    let shell = Shell::new();
    shell.write("work/api.json", document(&["first"]));
    let served =
        Served::start(&shell, "serve --openapi api.json --base-url http://127.0.0.1:1").await;
    shell.write("work/api.json", document(&["second"]));
    served.logged("`second` added").await;
    let card = Http::new(&served.url).get("/.well-known/agent-card.json").await.json;
    assert_eq!(card["skills"][0]["id"], "second");
}
