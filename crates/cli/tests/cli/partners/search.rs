//! What a search shows to a caller who has no credential at a source.

use serde_json::json;

use super::{KEYS, calling_as};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::text;

#[tokio::test]
async fn a_search_offers_a_source_only_to_the_callers_who_have_a_credential_there() {
    let config = format!(
        "{KEYS}
        [[agents.a.sources]]
        echo = true
        [[agents.a.sources]]
        exec = ['cat']
        skill = 'ledger'
        callers.acme.env = {{ TOKEN = 'the-token-of-acme' }}"
    );
    let shell = Shell::new();
    let served = Served::config(&shell, &config).await;
    for (caller, offered) in [("acme", json!(["echo", "ledger"])), ("stranger", json!(["echo"]))] {
        let caller = calling_as(&served, caller);
        let reply = caller.say("duta_search").await;
        assert_eq!(reply["task"]["artifacts"][0]["parts"][1]["data"]["skills"], offered);
        let hint = text(&caller.say("show my ledgers").await);
        assert_eq!(hint.contains("ledger"), offered[1] == "ledger", "{hint}");
    }
}
