//! A large API's compact card and list of tools, and the programs that read them.

use serde_json::{Value, json};

use super::hosts::{assert_taken, list, serve};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::mcp_host::host::Host;
use crate::serve::admin::installed;
use crate::serve::http::{Http, state, text};

const CARD: &str = "/.well-known/agent-card.json";

#[tokio::test]
async fn the_listings_of_real_apis_fit_a_registry_and_name_their_groups() {
    for (file, group) in [("github.json", "issues ("), ("stripe.json", "Customers (")] {
        let shell = Shell::new();
        let served = serve(&shell, &installed("documents", file), "auto").await;
        let http = Http::new(&served.url);
        for card in [http.get(CARD).await.text, http.without("a2a-version").get(CARD).await.text] {
            assert!(card.len() <= 10_000 && card.contains("signatures"), "{}", card.len());
            assert!(card.contains("duta_search") && card.contains(group), "{card}");
        }
        let (tools, bytes) = list(&served).await;
        assert!(bytes <= 10_000 && json!(tools).to_string().contains(group), "{tools:?}");
        assert_taken(&tools);
    }
}

/// An agent with a compact card, whose skill `pay` repeats its input.
async fn compact_agent(shell: &Shell) -> Served {
    let config = "[agents.bank]\nlisting = 'compact'\n[[agents.bank.sources]]\necho = true\n\
                  [agents.bank.skills.echo]\nid = 'pay'\n";
    Served::config(shell, config).await
}

#[tokio::test]
async fn the_commands_call_a_skill_that_the_card_does_not_list() {
    let shell = Shell::new();
    let served = compact_agent(&shell).await;
    let url = &served.url;
    assert!(shell.text("serve --dry-run").await.contains(r#""id": "pay""#));
    assert!(shell.text(&format!("card verify -a {url}")).await.contains("verified"));
    assert!(shell.text(&format!("send -a {url} --skill pay hello")).await.contains("hello"));
    for flags in ["", "--skill pay --message hello"] {
        let ran = shell.run(&format!("check -a {url} {flags}")).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    }
    let mut host = Host::start(&format!("-a {url}")).await;
    assert!(host.tools[0].to_string().contains("duta_search"));
    host.call(0, "send", json!({ "skill": "pay", "text": "hello" })).await.says("| hello");
}

#[tokio::test]
async fn an_upstream_in_front_reaches_the_unlisted_skills_and_its_rules_see_them() {
    let (back_shell, shell) = (Shell::new(), Shell::new());
    let back = compact_agent(&back_shell).await;
    let config = format!(
        "[agents.front]\nallow = '!has(input.sum) || input.sum < 100'\n\
         [[agents.front.sources]]\nupstream = '{}'\n",
        back.url
    );
    let front = Served::config(&shell, &config).await;
    let http = Http::new(&front.url);
    assert_eq!(state(&http.say("pay sum=7").await), "COMPLETED");
    for refused in ["pay sum=700", r#"{"skill": "pay", "input": {"sum": 700}}"#, "do `pay sum=700`"]
    {
        let reply = http.say(refused).await;
        assert!(reply["error"].is_object() || state(&reply) == "REJECTED", "{}", text(&reply));
    }

    let (tools, _) = list(&front).await;
    assert!(tools.iter().any(|tool| tool["name"] == "default"), "{tools:?}");
    let params = json!({ "name": "default", "arguments": { "text": "pay sum=7" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let result: Value = http.call("POST /mcp", call).await.json["result"].take();
    assert_eq!(result["isError"], false, "{result}");
}
