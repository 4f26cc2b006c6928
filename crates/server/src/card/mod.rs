//! An agent's card and schemas, as documents that can be cached.

mod build;
mod document;
mod interfaces;
mod modes;
mod normalize;
mod published_agent;
mod schemas;
mod security;

use std::sync::Arc;

use duta_engine::{AgentCall, Policy, Profile};
use duta_trust::Keyring;
use duta_types::{AgentCard, AgentExtension, Error, ErrorKind, Operation, Version, v03};
use http::HeaderValue;
use http::header::VARY;
use http::request::Parts;
use parking_lot::Mutex;

use crate::admission::AuthConfig;
use crate::extension::Extensions;
use crate::headers::stated_version;
use crate::reply::{JSON, Reply};
use crate::{Extension, Settings};
use document::CachedDocument;
use interfaces::advertise;
pub(crate) use interfaces::{AgentLocation, needs_urls};
use modes::MediaTypes;
pub(crate) use published_agent::{CardContext, PublishedAgent};
use schemas::InputSchemas;

/// How many URLs' cards are kept. There are four at most, unless the URL comes from the `Host` header.
const MAX_CACHED_URLS: usize = 8;

/// The cards of one agent, one for each URL that it is reached at.
pub(crate) struct AgentCards {
    /// The parts of the card that do not depend on the URL.
    template: AgentCard,
    /// The policy of each skill, in the card's order.
    policies: Vec<Policy>,
    pub(crate) extensions: Extensions,
    pub(crate) modes: Option<MediaTypes>,
    schemas: InputSchemas,
    versions: Vec<Version>,
    rendered: Mutex<Vec<Arc<RenderedCards>>>,
}

struct RenderedCards {
    /// The agent's URL, and whether the address of gRPC is written as a URL.
    url: (String, bool),
    keys: Arc<Keyring>,
    v1_only: CachedDocument,
    compatible: CachedDocument,
}

impl AgentCards {
    pub(crate) fn new(
        profile: Profile,
        settings: &Settings,
        auth_config: &AuthConfig,
        hooks: &[Arc<dyn Extension>],
    ) -> Self {
        let schemas = InputSchemas::new(&profile.skills);
        let policies = profile.skills.iter().map(|skill| skill.policy.clone()).collect();
        let checks_modes = profile.checks_modes;
        let template = build::template(profile, settings, auth_config);
        let mut declared = template.capabilities.extensions.clone();
        declared.extend(schemas.extension().map(AgentExtension::new));
        Self {
            extensions: Extensions::new(&declared, hooks),
            modes: checks_modes.then(|| MediaTypes::of(&template)),
            template,
            policies,
            schemas,
            versions: settings.versions.clone(),
            rendered: Mutex::default(),
        }
    }

    /// The unsigned 1.0 card of the agent at `location`.
    pub(crate) fn build(&self, location: AgentLocation<'_>) -> AgentCard {
        self.complete(self.template.clone(), location)
    }

    /// The card with just the skills that `caller` may use.
    pub(crate) fn extended(
        &self,
        location: AgentLocation<'_>,
        call: &AgentCall,
        keys: &Keyring,
    ) -> Result<AgentCard, Error> {
        let caller = &call.caller;
        if self.template.capabilities.extended_agent_card != Some(true) {
            return Err(match call.version {
                Version::V0_3 => Error::new(
                    ErrorKind::ExtendedAgentCardNotConfigured,
                    "this agent has no extended card",
                ),
                _ => Operation::GetExtendedAgentCard.unsupported(),
            });
        }
        if !caller.is_signed_in() {
            return Err(Error::new(ErrorKind::Unauthenticated, "the extended card needs sign-in"));
        }
        let (mut card, mut policies) = (self.template.clone(), self.policies.iter());
        card.skills.retain(|_| policies.next().is_none_or(|policy| policy.admits(caller)));
        Ok(signed(self.complete(card, location), call.version, location, keys))
    }

    /// The scopes that the agent's skills need.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = &str> {
        self.policies.iter().flat_map(Policy::required_scopes).map(String::as_str)
    }

    fn complete(&self, mut card: AgentCard, location: AgentLocation<'_>) -> AgentCard {
        advertise(&mut card, location, &self.versions);
        normalize::normalize(&mut card);
        self.schemas.publish(&mut card, &location.url());
        card
    }

    /// Replies with the 1.0 card if the client states that version, and else with a card that both
    /// 1.0 and 0.3 clients can read.
    pub(crate) fn reply(
        &self,
        head: &Parts,
        location: AgentLocation<'_>,
        keys: Arc<Keyring>,
    ) -> Reply {
        let rendered = self.render(location, keys);
        let v1_only =
            stated_version(head).is_some_and(|stated| stated.parse() == Ok(Version::V1_0));
        let mut reply =
            if v1_only { &rendered.v1_only } else { &rendered.compatible }.reply(head, JSON);
        let varies_by = HeaderValue::from_static("A2A-Version, User-Agent, Accept-Signature");
        reply.headers_mut().insert(VARY, varies_by);
        reply
    }

    pub(crate) fn schema_reply(&self, head: &Parts, name: &str) -> Option<Reply> {
        Some(self.schemas.document(name)?.reply(head, "application/schema+json"))
    }

    fn render(&self, location: AgentLocation<'_>, keys: Arc<Keyring>) -> Arc<RenderedCards> {
        let url = (location.url(), location.grpc_as_url);
        let is_current =
            |known: &&Arc<RenderedCards>| known.url == url && Arc::ptr_eq(&known.keys, &keys);
        if let Some(known) = self.rendered.lock().iter().find(is_current) {
            return Arc::clone(known);
        }
        let card = self.build(location);
        let document = |version| {
            CachedDocument::new(write(&signed(card.clone(), version, location, &keys), version))
        };
        let (v1_only, compatible) = (document(Version::V1_0), document(Version::V0_3));
        let rendered = Arc::new(RenderedCards { url, keys, v1_only, compatible });
        let mut kept = self.rendered.lock();
        kept.insert(0, Arc::clone(&rendered));
        kept.truncate(MAX_CACHED_URLS);
        rendered
    }
}

/// Signs `card` in the form in which a client of `version` gets it.
fn signed(
    mut card: AgentCard,
    version: Version,
    location: AgentLocation<'_>,
    keys: &Keyring,
) -> AgentCard {
    let jku = format!("{}/.well-known/jwks.json", location.base.trim_end_matches('/'));
    match duta_trust::card::sign(write(&card, version).as_bytes(), keys, Some(&jku)) {
        Ok(signatures) => card.signatures = signatures,
        Err(error) => tracing::error!(agent = location.name, "the card goes out unsigned: {error}"),
    }
    card
}

fn write(card: &AgentCard, version: Version) -> String {
    match version {
        Version::V0_3 => v03::card_for_both(card).to_string(),
        _ => serde_json::to_string(card).expect("the model always serialises"),
    }
}
