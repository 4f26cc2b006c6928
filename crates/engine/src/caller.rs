//! Who is calling, and who owns a task.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use duta_trust::RuleVariables;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Scopes;

const LOCAL: &str = "local";
const FRONT: &str = "front";
/// The prefix of the name of a platform's user. No issuer can have this name, since it is not a
/// URI.
const FRONT_USER: &str = "front#";
const CONSOLE: &str = "console";
/// The name of every caller who has not signed in.
pub const ANONYMOUS: &str = "anonymous";

/// The name of the caller that an operator means by `text`. A bare name is that of an API key.
pub fn caller_name(text: &str) -> String {
    match text {
        LOCAL | FRONT | CONSOLE | ANONYMOUS => text.to_owned(),
        _ if text.starts_with("key:") || text.contains('#') => text.to_owned(),
        _ => format!("key:{text}"),
    }
}

/// The stored name of a task's owner.
///
/// An anonymous owner's name holds its address. The address is for counting only, and gives no
/// access to a task.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner(Arc<str>);

impl Owner {
    /// The owner that was stored under `name`.
    pub fn from_stored(name: &str) -> Self {
        Self(name.into())
    }

    /// The name to store.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name to show. An anonymous owner's address is left out, since it is only for counting.
    pub fn name(&self) -> &str {
        if self.is_anonymous() { ANONYMOUS } else { self.as_str() }
    }

    /// Whether the owner did not sign in.
    pub fn is_anonymous(&self) -> bool {
        self.0.strip_prefix(ANONYMOUS).is_some_and(|rest| rest.starts_with('@'))
    }

    /// Whether this owner stands for callers who cannot be told apart: anonymous ones, or the users
    /// of a platform that does not name them. A task's id is then all that guards the task.
    pub fn is_shared(&self) -> bool {
        self.is_anonymous() || &*self.0 == FRONT
    }
}

/// The sender of a request, as far as the server has verified it.
#[derive(Clone, Debug)]
pub struct Caller {
    owner: Owner,
    grants: Arc<Grants>,
}

/// What a caller's credential says beyond its name. A change here is a change of the stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Grants {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scopes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    actors: Vec<String>,
    /// The token is never stored.
    #[serde(skip)]
    token: Option<SecretString>,
}

impl PartialEq for Grants {
    fn eq(&self, other: &Self) -> bool {
        (&self.scopes, &self.actors) == (&other.scopes, &other.actors)
    }
}

impl Caller {
    pub(crate) fn restored(owner: Owner, grants: Grants) -> Self {
        Self { owner, grants: grants.into() }
    }

    /// A caller that is `owner` and has no scopes.
    pub(crate) fn without_scopes(owner: Owner) -> Self {
        Self::restored(owner, Grants::default())
    }

    /// A caller that is `owner` and has exactly these scopes.
    pub(crate) fn with_scopes(owner: Owner, scopes: &Scopes) -> Self {
        Self::restored(owner, Grants { scopes: scopes.to_vec(), ..Grants::default() })
    }

    pub(crate) fn grants(&self) -> Grants {
        Grants { token: None, ..Grants::clone(&self.grants) }
    }

    /// `key:NAME` for the holder of an API key, `front#USER` for a platform's user, `ISSUER#SUBJECT` for
    /// others who signed in, else `local`, `front`, `console` or `anonymous`.
    pub fn name(&self) -> &str {
        self.owner.name()
    }

    /// Whether the caller gave no credential, to a server that allows that.
    pub fn is_anonymous(&self) -> bool {
        self.owner.is_anonymous()
    }

    /// Whether the caller gave a valid credential.
    pub fn is_signed_in(&self) -> bool {
        !self.is_anonymous() && !self.is_local()
    }

    /// Whether the caller's credential grants `scope`. `local`, `console` and a platform's users
    /// have every scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.has_every_scope() || self.scopes().iter().any(|granted| granted == scope)
    }

    /// The scopes that the caller's credential lists.
    pub fn scopes(&self) -> &[String] {
        &self.grants.scopes
    }

    /// The subjects of the agents that act for the caller, starting with the agent that made this
    /// call (RFC 8693 §4.1).
    pub fn actors(&self) -> &[String] {
        &self.grants.actors
    }

    /// The caller's scopes as a set, or `None` if it has every scope.
    pub(crate) fn granted(&self) -> Option<Scopes> {
        (!self.has_every_scope()).then(|| Scopes::of(self.scopes()))
    }

    /// Whether the caller may see a task of `owner`'s, given that it knows the task's id and has
    /// the task's scopes.
    pub(crate) fn may_see(&self, owner: &Owner) -> bool {
        owner.is_anonymous() || *owner == self.owner
    }

    fn has_every_scope(&self) -> bool {
        matches!(self.owner.as_str(), LOCAL | CONSOLE) || self.is_behind_front()
    }

    fn is_local(&self) -> bool {
        self.owner.as_str() == LOCAL
    }
}

/// How the server makes a [`Caller`] once it has authenticated a request, and what the other inner
/// crates may read of one.
#[easy_ext::ext(CallerExt)]
impl Caller {
    /// The one caller of a server that has no sign-in, and so serves this machine only.
    pub fn local() -> Self {
        Self::without_scopes(Owner(LOCAL.into()))
    }

    /// Any user whom a platform in front of the server has authenticated but not named.
    pub fn front() -> Self {
        Self::without_scopes(Owner(FRONT.into()))
    }

    /// A user whom a platform in front of the server has authenticated and named.
    pub fn front_user(name: &str) -> Self {
        Self::without_scopes(Owner(format!("{FRONT_USER}{name}").into()))
    }

    /// An operator who tries a skill in the console.
    pub fn console() -> Self {
        Self::without_scopes(Owner(CONSOLE.into()))
    }

    /// The holder of an API key.
    pub fn with_key(name: &str, scopes: Vec<String>) -> Self {
        Self::restored(Owner(format!("key:{name}").into()), Grants { scopes, ..Grants::default() })
    }

    /// Whoever `issuer` knows as `subject`. The issuer is a URI with no fragment, such as an OAuth
    /// issuer's URL or a SPIFFE trust domain, so no two callers can have one name.
    pub fn issued(issuer: &str, subject: &str, scopes: Vec<String>) -> Self {
        let grants = Grants { scopes, ..Grants::default() };
        Self::restored(Owner(format!("{issuer}#{subject}").into()), grants)
    }

    /// Adds the token that the caller signed in with, and the actors that the token names.
    pub fn with_token(mut self, token: SecretString, actors: Vec<String>) -> Self {
        let grants = Arc::make_mut(&mut self.grants);
        (grants.token, grants.actors) = (Some(token), actors);
        self
    }

    /// Somebody at `address` with no credential. All of an IPv6 /64 is one caller.
    pub fn anonymous(address: IpAddr) -> Self {
        let address = match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        };
        Self::without_scopes(Owner(format!("{ANONYMOUS}@{address}").into()))
    }

    /// The owner that the caller's tasks are stored and counted under.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// See [`Owner::is_shared`].
    pub fn is_shared(&self) -> bool {
        self.owner.is_shared()
    }

    /// Whether a platform in front of the server has authenticated the caller.
    pub fn is_behind_front(&self) -> bool {
        self.owner.as_str() == FRONT || self.owner.as_str().starts_with(FRONT_USER)
    }

    /// The token that the caller signed in with, to exchange at its issuer. It is lost in a
    /// restart.
    pub fn token(&self) -> Option<&SecretString> {
        self.grants.token.as_ref()
    }

    /// What a rule or an expression sees when this caller calls `skill` with `input`.
    pub fn rule_variables(&self, skill: &str, input: Value) -> RuleVariables {
        let (issuer, name) = self.name().split_once('#').unwrap_or(("", self.name()));
        let caller = json!({
            "name": self.name(),
            "issuer": issuer,
            "subject": name.strip_prefix("key:").filter(|_| issuer.is_empty()).unwrap_or(name),
            "scopes": self.scopes(),
            "anonymous": self.is_anonymous(),
        });
        RuleVariables::new(caller, self.actors(), skill, input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(address: &str) -> Owner {
        Caller::anonymous(address.parse().unwrap()).owner
    }

    #[test]
    fn an_anonymous_caller_is_an_ipv4_address_or_an_ipv6_network() {
        assert_eq!(owner("2001:db8:0:1::1"), owner("2001:db8:0:1:ffff::2"));
        assert_ne!(owner("2001:db8:0:1::1"), owner("2001:db8:0:2::1"));
        assert_eq!(owner("::ffff:192.0.2.1"), owner("192.0.2.1"));
        assert_ne!(owner("::ffff:192.0.2.1"), owner("::ffff:192.0.2.2"));
    }

    #[test]
    fn a_key_cannot_be_named_into_another_kind_of_caller() {
        for name in ["local", "anonymous@192.0.2.1"] {
            let caller = Caller::with_key(name, Vec::new());
            assert!(caller.is_signed_in() && !caller.has_scope("member"));
        }
    }
}
