//! An agent's card and schemas, as documents that can be cached.

pub(crate) mod ai_catalog;
mod build;
mod compact;
mod document;
mod interfaces;
mod modes;
mod normalize;
mod published_agent;
mod schemas;
mod security;
pub(crate) mod ucp;

use std::sync::Arc;

use duta_engine::ext::ProfileExt;
use duta_engine::{AgentCall, Caller, Listing, Policy, Profile};
use duta_trust::Keyring;
use duta_types::{
    AgentCard, AgentExtension, AgentSkill, Error, ErrorKind, Operation, Version, VersionExt, v03,
};
use duta_ucp::MerchantProfile;
use http::HeaderValue;
use http::header::VARY;
use http::request::Parts;
use parking_lot::Mutex;

use crate::admission::AuthConfig;
use crate::extension::Extensions;
use crate::headers::stated_version;
use crate::reply::{JSON, Reply};
use crate::{Extension, Settings, listing};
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
    /// The parts of the card that do not depend on the URL, without its skills.
    template: AgentCard,
    /// The agent's own skills.
    skills: Vec<AgentSkill>,
    /// The policy of each skill, in the card's order.
    policies: Vec<Policy>,
    /// The skills that a compact card lists in their place.
    built_ins: Vec<AgentSkill>,
    listing: Listing,
    pub(crate) extensions: Extensions,
    pub(crate) modes: Option<MediaTypes>,
    /// Set for an agent that stands in front of a UCP merchant.
    pub(crate) ucp: Option<MerchantProfile>,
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
        mut profile: Profile,
        settings: &Settings,
        auth_config: &AuthConfig,
        hooks: &[Arc<dyn Extension>],
    ) -> Self {
        let policies = profile.skills.iter().map(|skill| skill.policy.clone()).collect();
        let built_ins = listing::built_ins(&profile);
        let ucp = profile.attached::<MerchantProfile>().next().cloned();
        profile.extensions.extend(ucp.iter().filter_map(|ucp| Some(ucp.0.as_ref()?.extension())));
        let (listing, checks_modes, added) =
            (profile.listing, profile.checks_modes, built_ins.len());
        profile.skills.extend(built_ins);
        let schemas = InputSchemas::new(&profile.skills);
        let mut template = build::template(profile, settings, auth_config);
        let modes = checks_modes.then(|| MediaTypes::of(&template));
        let mut skills = std::mem::take(&mut template.skills);
        let built_ins = skills.split_off(skills.len() - added);
        let mut declared = template.capabilities.extensions.clone();
        declared.extend(schemas.extension().map(AgentExtension::new));
        Self {
            extensions: Extensions::new(&declared, hooks),
            modes,
            ucp,
            template,
            skills,
            policies,
            built_ins,
            listing,
            schemas,
            versions: settings.versions.clone(),
            rendered: Mutex::default(),
        }
    }

    /// The unsigned 1.0 card of the agent at `location`, in full.
    pub(crate) fn build(&self, location: AgentLocation<'_>) -> AgentCard {
        self.complete(self.with_skills(self.skills.clone()), location)
    }

    /// The unsigned card as it is served, for the skills that `caller` may use, or else for all.
    fn listed(&self, location: AgentLocation<'_>, caller: Option<&Caller>) -> AgentCard {
        let mut policies = self.policies.iter();
        let is_usable = |_: &&AgentSkill| {
            policies.next().zip(caller).is_none_or(|(it, caller)| it.admits(caller))
        };
        let usable: Vec<_> = self.skills.iter().filter(is_usable).collect();
        let has_search = duta_types::listing::is_compact(&self.built_ins);
        if !listing::is_compact(self.listing, usable.len(), has_search) {
            return self
                .complete(self.with_skills(usable.into_iter().cloned().collect()), location);
        }
        let card = self.with_skills(self.built_ins.clone());
        compact::card(card, usable.into_iter(), &location.url(), |it| self.complete(it, location))
    }

    fn with_skills(&self, skills: Vec<AgentSkill>) -> AgentCard {
        let mut card = self.template.clone();
        card.skills = skills;
        card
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
        Ok(signed(self.listed(location, Some(caller)), call.version, location, keys))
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

    /// Replies with the 1.0 card if the client states 1.0 or 1.1, and else with a card that both
    /// 1.0 and 0.3 clients can read.
    pub(crate) fn reply(
        &self,
        head: &Parts,
        location: AgentLocation<'_>,
        keys: Arc<Keyring>,
    ) -> Reply {
        let rendered = self.render(location, keys);
        let v1_only = stated_version(head)
            .is_some_and(|stated| stated.parse().map(Version::base) == Ok(Version::V1_0));
        let mut reply =
            if v1_only { &rendered.v1_only } else { &rendered.compatible }.reply(head, JSON);
        let varies_by =
            HeaderValue::from_static("A2A-Version, User-Agent, Accept-Signature, Accept-Encoding");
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
        let card = self.listed(location, None);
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
