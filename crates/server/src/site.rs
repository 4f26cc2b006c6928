//! Settings and agents that have been checked against each other. Making one touches nothing.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::OriginalUri;
use duta_engine::Profile;
use duta_types::{AgentCard, Error, ErrorKind, Version};
use http::request::Parts;
use url::Url;

use crate::admission::{Gate, authority};
use crate::binding::Place;
use crate::card::Cards;
use crate::{RequestLimits, Settings, SettingsError, route};

/// All that a server knows before it has a store.
pub struct Site {
    pub(crate) gate: Gate,
    pub(crate) limits: RequestLimits,
    pub(crate) versions: Vec<Version>,
    /// The URL of `/`, unless only a request can tell.
    url: Option<String>,
    agents: BTreeMap<Arc<str>, Cards>,
    root: Option<Arc<str>>,
}

impl Site {
    /// Checks the settings of a server that is to listen on `address`, or be mounted in another.
    pub fn new(
        settings: Settings,
        profiles: Vec<(Arc<str>, Profile)>,
        address: Option<SocketAddr>,
    ) -> Result<Self, SettingsError> {
        let Settings { public_url, mut versions, root, auth, limits } = settings;
        if !auth.is_configured() {
            if let Some(address) = address.filter(|at| !at.ip().to_canonical().is_loopback()) {
                return Err(SettingsError::Exposed(address));
            }
            if public_url.is_some() {
                return Err(SettingsError::Advertised);
            }
        }
        public_url.as_deref().map(check_url).transpose()?;
        versions.sort_unstable_by(|a, b| b.cmp(a));
        versions.dedup();
        if versions.is_empty() {
            return Err(SettingsError::NoVersions);
        }

        let mut agents = BTreeMap::new();
        for (name, profile) in profiles {
            check_agent(&name, &profile)?;
            if agents.insert(Arc::clone(&name), Cards::new(profile, &auth, &versions)).is_some() {
                let reason = "another agent has that name";
                return Err(SettingsError::AgentName { name: name.to_string(), reason });
            }
        }
        let root = match root {
            Some(root) if !agents.contains_key(&*root) => {
                return Err(SettingsError::UnknownRoot(root));
            }
            Some(root) => Some(root.into()),
            None => agents.keys().next().filter(|_| agents.len() == 1).cloned(),
        };
        Ok(Self {
            gate: Gate::new(auth, &limits)?,
            limits,
            versions,
            url: public_url,
            agents,
            root,
        })
    }

    /// Advertises `address` if there is no public URL, unless it is a wildcard, which nobody can dial.
    pub fn bound_to(self, address: SocketAddr) -> Self {
        let own = || (!address.ip().is_unspecified()).then(|| format!("http://{address}"));
        Self { url: self.url.or_else(own), ..self }
    }

    /// Each agent's name and 1.0 card, the root's first. `fallback` stands for a URL that is not known.
    pub fn cards(&self, fallback: &str) -> Vec<(String, AgentCard)> {
        let base = self.url.as_deref().unwrap_or(fallback);
        let is_root = |name: &str| self.root.as_deref() == Some(name);
        let card = |(name, cards): (&Arc<str>, &Cards)| {
            (name.to_string(), cards.build(Place { base, name, at_root: is_root(name) }))
        };
        let mut cards: Vec<_> = self.agents.iter().map(card).collect();
        cards.sort_by_key(|(name, _)| !is_root(name));
        cards
    }

    /// The URL of `/`. Forwarding headers play no part, since anyone can send them.
    pub(crate) fn url(&self, head: &Parts) -> Result<String, Error> {
        if let Some(url) = &self.url {
            return Ok(url.clone());
        }
        let invalid =
            || Error::new(ErrorKind::InvalidRequest, "the Host header is missing or wrong");
        let host = authority(head).ok_or_else(invalid)?;
        let outer = head.extensions.get::<OriginalUri>();
        let mount = outer.and_then(|outer| outer.path().strip_suffix(head.uri.path()));
        Ok(format!("http://{host}{}", mount.unwrap_or_default()))
    }

    pub(crate) fn has_agent(&self, name: &str) -> bool {
        self.agents.contains_key(name)
    }

    /// The agent of this name, or the root.
    pub(crate) fn agent(&self, name: Option<&str>) -> Result<(&Arc<str>, &Cards), Error> {
        let found = name.or(self.root.as_deref()).and_then(|name| self.agents.get_key_value(name));
        found.ok_or_else(|| match name {
            Some(name) => Error::field("tenant", format!("there is no agent {name:?}")),
            None => {
                let paths: Vec<_> = self.agents.keys().map(|name| format!("/{name}")).collect();
                Error::new(
                    ErrorKind::MethodNotFound,
                    format!("no agent is at `/`; use {}", paths.join(" or ")),
                )
            }
        })
    }
}

fn check_url(text: &str) -> Result<(), SettingsError> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
            && !text.contains(char::is_whitespace)
    };
    Url::parse(text).ok().filter(plain).map(drop).ok_or(SettingsError::PublicUrl)
}

fn check_agent(name: &str, profile: &Profile) -> Result<(), SettingsError> {
    let refuse = |reason| Err(SettingsError::AgentName { name: name.to_owned(), reason });
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if !(1..=64).contains(&name.len()) || !name.chars().all(plain) {
        return refuse("a name is part of a URL, so use up to 64 letters, digits, `-` and `_`");
    }
    if route::is_reserved(name) {
        return refuse("that is one of the server's own routes");
    }
    let mut ids = HashSet::new();
    match profile.skills.iter().find(|skill| !ids.insert(&skill.card.id)) {
        Some(skill) => Err(SettingsError::DuplicateSkill {
            agent: name.to_owned(),
            skill: skill.card.id.clone(),
        }),
        None => Ok(()),
    }
}
