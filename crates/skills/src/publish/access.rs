//! Who may call a skill or an upstream, and the defaults where the operator says nothing.

use duta_engine::Policy;
use duta_trust::Rule;
use duta_types::Money;

/// Changes to who may call a source's skill, or an upstream.
///
/// Unlike a [`Policy`], it holds only what has been set, so the safe defaults fill in the rest:
/// anonymous callers may use only what is read-only and comes from a source with no credential.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Access {
    read_only: Option<bool>,
    public: Option<bool>,
    pub(super) scopes: Vec<String>,
    allow: Option<Rule>,
    approval: Option<Rule>,
    cost: Option<Money>,
}

impl Access {
    /// Changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether the work changes nothing, and so is safe to run again.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only: Some(read_only), ..self }
    }

    /// Says whether anonymous callers may call, where the server admits them.
    pub fn public(self, public: bool) -> Self {
        Self { public: Some(public), ..self }
    }

    /// Requires a signed-in caller with all of these scopes.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Refuses a call unless `rule` is true of it.
    pub fn allow(self, rule: Rule) -> Self {
        Self { allow: Some(rule), ..self }
    }

    /// Holds a call that `rule` is true of, until an operator grants or denies it.
    pub fn approval(self, rule: Rule) -> Self {
        Self { approval: Some(rule), ..self }
    }

    /// Counts this much against the call's budget and its caller's daily quota.
    pub fn cost(self, cost: Money) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Refuses settings that contradict each other. The error follows a subject, such as "a skill".
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self.public == Some(true) && !self.scopes.is_empty() {
            true => Err("cannot be `public` and need `scopes`; remove one of the two"),
            false => Ok(()),
        }
    }
}

/// The policy of work whose source proposes `own`, once `access` and the defaults are applied.
///
/// The error says why that cannot be done, and follows a subject such as "a skill".
pub fn policy_for(
    own: &Policy,
    access: &Access,
    has_credentials: bool,
) -> Result<Policy, &'static str> {
    access.check()?;
    // Settings replace scopes, rules and costs, which would silently drop those of a function.
    let is_restricted = *own != plain_policy(own.is_read_only()).public(own.is_public());
    if is_restricted && *access != Access::default() {
        return Err(
            "with scopes, rules or a cost in its code cannot have its access set here too; set it in one place",
        );
    }
    let mut policy = match access.read_only {
        Some(read_only) if read_only != own.is_read_only() => plain_policy(read_only),
        _ => own.clone(),
    };
    let is_public = access.public.unwrap_or(policy.is_public() && !has_credentials);
    policy = policy.public(is_public);
    if !access.scopes.is_empty() {
        policy = policy.scopes(&access.scopes);
    }
    policy = access.allow.iter().cloned().fold(policy, Policy::allow);
    policy = access.approval.iter().cloned().fold(policy, Policy::approval);
    Ok(access.cost.into_iter().fold(policy, Policy::cost))
}

/// The policy of work that is read-only or has effects, with no scopes, rules or cost.
pub fn plain_policy(read_only: bool) -> Policy {
    if read_only { Policy::read_only() } else { Policy::effects() }
}
