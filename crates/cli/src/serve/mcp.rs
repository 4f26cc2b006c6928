//! An `mcp` source: starting it, and what it offers from one moment to the next.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use duta::Profile;
use duta_sources::mcp::{Endpoint, Server, Settings};
use duta_trust::secrets::Redactor;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::source::{Loader, Offer, program};
use crate::config::{McpServer, Source};
use crate::problem::Problem;

pub(super) const NOT_READ_ONLY: &str = "cannot be said of a whole MCP server, whose tools with \
    `readOnlyHint` are read-only already. Set `read_only = true` under [agents.NAME.skills.ID] for each other one that changes nothing";

/// How long one server may hold up the start of all the rest.
const START_WAIT: Duration = Duration::from_secs(15);

/// Where an offer's skills come from.
#[derive(Clone)]
pub(super) struct Feed {
    server: Arc<Server>,
    prefix: String,
    redactor: Arc<Redactor>,
    pub(super) changes: watch::Receiver<()>,
    /// Whether the server has ever said what its tools are.
    pub(super) has_listed: bool,
}

impl Loader<'_> {
    pub(super) async fn mcp(
        &self,
        server: &McpServer,
        position: usize,
        source: &Source,
        span: Range<usize>,
        directory: &Path,
        redactor: Arc<Redactor>,
    ) -> Result<Offer, Problem> {
        let wrong = |why: String| self.origin.at(span.clone(), why);
        let (endpoint, has_credentials) = match server {
            McpServer::Command(words) => {
                let program = program(source, words, directory).map_err(wrong)?;
                (Endpoint::Command(program), !source.env.is_empty())
            }
            McpServer::Url(url) => {
                let mut headers = self.headers(source)?;
                headers.values_mut().for_each(|value| value.set_sensitive(true));
                // Hosted servers often take their key in the query.
                let in_url = url.authority().contains('@') || url.query().is_some();
                let (url, connector) = (url.clone(), self.connector_for(source).map_err(wrong)?);
                let tokens = source.oauth.as_ref().map(|oauth| oauth.tokens(Some(&url)));
                let tokens = tokens.transpose().map_err(wrong)?;
                tokens.iter().for_each(|tokens| super::secrets::hide_tokens(tokens, &redactor));
                (
                    Endpoint::Http { url, headers, tokens, connector },
                    in_url || source.oauth.is_some() || !source.headers.is_empty(),
                )
            }
        };
        let server = Server::start(Settings {
            endpoint,
            stateful: source.stateful,
            // A dry run makes no call.
            has_spare: source.spare != Some(false) && !self.insist,
            position,
            limits: self.mcp_limits,
        });
        let wait = if self.insist { Duration::MAX } else { START_WAIT };
        let started = Instant::now();
        let trouble = match timeout(wait, server.ready()).await {
            Ok(ready) => ready.err().map(|fault| fault.for_operator()),
            Err(_) => Some("has not answered yet".to_owned()),
        };
        let _ = timeout(START_WAIT.saturating_sub(started.elapsed()), server.warm_up()).await;
        let warning = match trouble.map(|why| format!("the MCP server {} {why}", server.name())) {
            Some(why) if self.insist => return Err(wrong(why)),
            why => why.map(|why| format!("{why}. Its tools are published once it answers")),
        };
        let (prefix, changes) = (source.prefix.clone().unwrap_or_default(), server.changes());
        let mut offer = Offer {
            profile: Profile::new("", ""),
            skills: Vec::new(),
            omitted: Vec::new(),
            warnings: warning.into_iter().collect(),
            stated_api: None,
            has_credentials,
            allows_writes: source.allow_writes == Some(true),
            feed: Some(Feed { server, prefix, redactor, changes, has_listed: false }),
        };
        offer.refresh();
        Ok(offer)
    }
}

impl Offer {
    /// Takes up the tools that its server has now, if it has a server.
    pub(super) fn refresh(&mut self) {
        let Some(feed) = &mut self.feed else { return };
        if let Some(tools) = feed.server.tools(&feed.prefix) {
            (self.profile, self.skills, self.omitted) =
                (tools.profile, tools.skills, tools.omitted);
            feed.has_listed = true;
            let redactor = Arc::clone(&feed.redactor);
            self.redact(&redactor);
        }
    }

    /// Whether it may have skills that are not known yet.
    pub(super) fn is_pending(&self) -> bool {
        self.feed.as_ref().is_some_and(|feed| !feed.has_listed)
    }
}
