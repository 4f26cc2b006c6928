//! The AI Catalog (version 1.0), which lists the agents that its reader may use.

use duta_engine::Caller;
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use serde_json::json;
use url::Url;

use super::AgentLocation;
use crate::ServerState;
use crate::reply::{self, Reply};

/// The catalog of the server at `base`. A reader who is no `caller` here gets an empty one.
pub(crate) fn reply(state: &ServerState, base: &str, caller: Option<&Caller>) -> Reply {
    let host = Url::parse(base).ok().and_then(|url| url.host_str().map(str::to_owned));
    // A colon, as in an IPv6 address, would end this segment of an identifier.
    let host = host.unwrap_or_default().trim_matches(['[', ']']).replace(':', "-");
    let entries = state.agents().filter_map(|(name, _)| {
        let (cards, caller) = (state.agent(Some(name)).ok()?.1, caller?);
        cards.policies.iter().find(|policy| policy.admits(caller))?;
        let location =
            AgentLocation { base, name, at_root: state.is_root(name), grpc_as_url: false };
        Some(json!({
            "identifier": format!("urn:air:{host}:agent:{name}"),
            "type": "application/a2a-agent-card+json",
            "url": format!("{}/.well-known/agent-card.json", location.url().trim_end_matches('/')),
        }))
    });
    let entries = Vec::from_iter(entries);
    let catalog =
        json!({ "specVersion": "1.0", "host": { "displayName": host }, "entries": entries });
    let mut reply = reply::whole("application/ai-catalog+json", catalog.to_string());
    // It depends on a credential that may be a certificate, which no `Vary` can name.
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    reply
}
