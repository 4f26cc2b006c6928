//! An agent's card and schemas, as documents that can be cached.

mod build;
mod listing;
mod modes;
mod schemas;
mod security;
mod settle;

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use duta_engine::{Call, Policy, Profile};
use duta_trust::Keyring;
use duta_types::{AgentCard, AgentExtension, Error, ErrorKind, Operation, Version, v03};
use http::header::{CACHE_CONTROL, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::admission::AuthConfig;
use crate::binding::{Place, advertise, stated_version};
use crate::extension::Extensions;
use crate::reply::{self, JSON, Reply};
use crate::{Extension, Settings};
pub(crate) use listing::Listing;
use modes::Modes;
use schemas::Schemas;

/// How many URLs' cards are kept. There are four at most, unless the URL comes from the `Host` header.
const KEPT: usize = 8;

/// The cards of one agent, one for each URL that it is reached at.
pub(crate) struct Cards {
    /// All but what depends on the URL.
    template: AgentCard,
    /// Who may use each of its skills.
    policies: Vec<Policy>,
    pub(crate) extensions: Extensions,
    pub(crate) modes: Option<Modes>,
    schemas: Schemas,
    versions: Vec<Version>,
    rendered: Mutex<Vec<Arc<Rendered>>>,
}

struct Rendered {
    /// With whether the address of gRPC is one too.
    url: (String, bool),
    keys: Arc<Keyring>,
    pure: Document,
    both: Document,
}

struct Document {
    bytes: Bytes,
    etag: HeaderValue,
    modified: HeaderValue,
}

impl Cards {
    pub(crate) fn new(
        profile: Profile,
        settings: &Settings,
        auth_config: &AuthConfig,
        hooks: &[Arc<dyn Extension>],
    ) -> Self {
        let schemas = Schemas::new(&profile.skills);
        let policies = profile.skills.iter().map(|skill| skill.policy.clone()).collect();
        let checks_modes = profile.checks_modes;
        let template = build::template(profile, settings, auth_config);
        let mut declared = template.capabilities.extensions.clone();
        declared.extend(schemas.extension().map(AgentExtension::new));
        Self {
            extensions: Extensions::new(&declared, hooks),
            modes: checks_modes.then(|| Modes::of(&template)),
            template,
            policies,
            schemas,
            versions: settings.versions.clone(),
            rendered: Mutex::default(),
        }
    }

    /// The 1.0 card of the agent at `place`, unsigned.
    pub(crate) fn build(&self, place: Place<'_>) -> AgentCard {
        self.complete(self.template.clone(), place)
    }

    /// The card with just the skills that `caller` may use.
    pub(crate) fn extended(
        &self,
        place: Place<'_>,
        call: &Call,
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
        Ok(signed(self.complete(card, place), call.version, place, keys))
    }

    /// The scopes that its skills need.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = &str> {
        self.policies.iter().flat_map(Policy::required_scopes).map(String::as_str)
    }

    fn complete(&self, mut card: AgentCard, place: Place<'_>) -> AgentCard {
        advertise(&mut card, place, &self.versions);
        settle::settle(&mut card);
        self.schemas.publish(&mut card, &place.url());
        card
    }

    /// The pure card for a client that says it speaks 1.0, and for any other one that all can read.
    pub(crate) fn reply(&self, head: &Parts, place: Place<'_>, keys: Arc<Keyring>) -> Reply {
        let rendered = self.render(place, keys);
        let pure = stated_version(head).is_some_and(|stated| stated.parse() == Ok(Version::V1_0));
        let mut reply =
            self.cacheable(head, JSON, if pure { &rendered.pure } else { &rendered.both });
        reply
            .headers_mut()
            .insert(VARY, HeaderValue::from_static("A2A-Version, User-Agent, Accept-Signature"));
        reply
    }

    pub(crate) fn schema_reply(&self, head: &Parts, name: &str) -> Option<Reply> {
        Some(self.cacheable(head, "application/schema+json", self.schemas.document(name)?))
    }

    fn render(&self, place: Place<'_>, keys: Arc<Keyring>) -> Arc<Rendered> {
        let url = (place.url(), place.grpc_as_url);
        let is_current =
            |known: &&Arc<Rendered>| known.url == url && Arc::ptr_eq(&known.keys, &keys);
        if let Some(known) = self.rendered.lock().iter().find(is_current) {
            return Arc::clone(known);
        }
        let card = self.build(place);
        let pure = signed(card.clone(), Version::V1_0, place, &keys);
        let both = signed(card, Version::V0_3, place, &keys);
        let rendered = Arc::new(Rendered {
            url,
            keys,
            pure: Document::new(serde_json::to_string(&pure).expect("the model always serialises")),
            both: Document::new(v03::card_for_both(&both).to_string()),
        });
        let mut kept = self.rendered.lock();
        kept.insert(0, Arc::clone(&rendered));
        kept.truncate(KEPT);
        rendered
    }

    fn cacheable(&self, head: &Parts, media_type: &'static str, document: &Document) -> Reply {
        let unchanged = match head.headers.get(IF_NONE_MATCH) {
            Some(tags) => {
                tags.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii).any(|tag| {
                    tag == b"*"
                        || tag.strip_prefix(b"W/").unwrap_or(tag) == document.etag.as_bytes()
                })
            }
            None => head.headers.get(IF_MODIFIED_SINCE) == Some(&document.modified),
        };
        let mut reply =
            reply::whole(media_type, if unchanged { Bytes::new() } else { document.bytes.clone() });
        if unchanged {
            *reply.status_mut() = StatusCode::NOT_MODIFIED;
        }
        reply.headers_mut().extend([
            (CACHE_CONTROL, HeaderValue::from_static("public, max-age=300")),
            (ETAG, document.etag.clone()),
            (LAST_MODIFIED, document.modified.clone()),
        ]);
        reply
    }
}

/// `card` with the signatures for the form in which a client of `version` gets it.
fn signed(mut card: AgentCard, version: Version, place: Place<'_>, keys: &Keyring) -> AgentCard {
    let json = match version {
        Version::V0_3 => v03::card_for_both(&card).to_string(),
        _ => serde_json::to_string(&card).expect("the model always serialises"),
    };
    let jku = format!("{}/.well-known/jwks.json", place.base.trim_end_matches('/'));
    match duta_trust::card::sign(json.as_bytes(), keys, Some(&jku)) {
        Ok(signatures) => card.signatures = signatures,
        Err(error) => tracing::error!(agent = place.name, "the card goes out unsigned: {error}"),
    }
    card
}

impl Document {
    fn new(text: String) -> Self {
        let etag = ascii(format!("\"{}\"", hex::encode(&Sha256::digest(&text)[..16])));
        Self {
            bytes: text.into(),
            etag,
            modified: ascii(httpdate::fmt_http_date(SystemTime::now())),
        }
    }
}

fn ascii(text: String) -> HeaderValue {
    text.try_into().expect("dates and hex digits are valid in a header")
}
