//! The UCP profile of an agent that has a `ucp` source.

use duta_types::{Error, ErrorKind};
use duta_ucp::{Endpoints, MerchantProfile};
use http::HeaderValue;
use http::header::CACHE_CONTROL;

use super::AgentLocation;
use crate::ServerState;
use crate::reply::{self, JSON, Reply};

/// The profile of the `agent` that the path names, or of the root, on the server at `base`.
pub(crate) fn reply(
    state: &ServerState,
    base: &str,
    agent: Option<&str>,
) -> Result<Option<Reply>, Error> {
    let (name, cards) = state.agent(agent)?;
    let Some(MerchantProfile(profile)) = &cards.ucp else { return Ok(None) };
    let unread = || Error::new(ErrorKind::Unavailable, "the merchant is not answering yet");
    let profile = profile.as_ref().ok_or_else(unread)?;
    let url = AgentLocation { base, name, at_root: agent.is_none(), grpc_as_url: false }.url();
    let url = url.trim_end_matches('/');
    let endpoints = Endpoints {
        card: format!("{url}/.well-known/agent-card.json"),
        mcp: cfg!(feature = "mcp").then(|| format!("{url}/mcp")),
    };
    let mut reply = reply::whole(JSON, profile.served(&endpoints).to_string());
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=300"));
    Ok(Some(reply))
}
