//! Who may call a skill or an upstream, and the defaults where the operator says nothing.

use duta_engine::Policy;
use duta_engine::ext::*;
use duta_trust::Rule;
use duta_types::Money;

/// Changes to who may call a source's skill, all the skills of an agent, or an upstream.
///
/// Unlike a [`Policy`], it holds only what has been set, so the safe defaults fill in the rest:
/// anonymous callers may use only what is read-only and comes from a source with no credential.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Access {
    pub(super) read_only: Option<bool>,
    public: Option<bool>,
    pub(super) scopes: Vec<String>,
    allow: Vec<Rule>,
    approval: Vec<Rule>,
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
        Self { allow: vec![rule], ..self }
    }

    /// Holds a call that `rule` is true of, until an operator grants or denies it.
    pub fn approval(self, rule: Rule) -> Self {
        Self { approval: vec![rule], ..self }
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

    /// Refuses settings for one skill that contradict the policy in its code.
    pub(super) fn check_against(&self, own: &Policy) -> Result<(), &'static str> {
        let opens = self.is_public() && !own.required_scopes().is_empty();
        let reprices = self.cost.zip(own.stated_cost()).is_some_and(|(new, own)| new != own);
        match opens || reprices {
            true => Err(
                "with scopes or a cost in its code cannot be made public or get another cost here; set it in one place",
            ),
            false => Ok(()),
        }
    }

    pub(super) fn is_public(&self) -> bool {
        self.public == Some(true)
    }

    /// Whether it keeps some caller or some call out, or makes a call count.
    pub(super) fn restricts(&self) -> bool {
        let has_rules = !self.allow.is_empty() || !self.approval.is_empty();
        has_rules || self.public == Some(false) || !self.scopes.is_empty() || self.cost.is_some()
    }

    /// What this access says of a skill that it does not name, and whose own policy is `own`. It opens
    /// the skill only if it `may_open` it, and never overrules a choice in the skill's code.
    pub(super) fn for_one_of_many(&self, own: &Policy, may_open: bool) -> Self {
        let is_closed_in_code = own.is_read_only() && !own.is_public();
        Self {
            public: self.public.filter(|public| !public || (may_open && !is_closed_in_code)),
            cost: self.cost.filter(|_| own.stated_cost().is_none()),
            ..self.clone()
        }
    }

    /// Adds the restrictions of `later` to these. Its other settings replace these.
    pub(super) fn then(mut self, later: Self) -> Self {
        self.scopes.extend(later.scopes);
        self.allow.extend(later.allow);
        self.approval.extend(later.approval);
        Self {
            read_only: later.read_only.or(self.read_only),
            public: later.public.or(self.public),
            cost: later.cost.or(self.cost),
            ..self
        }
    }

    /// Settles a conflict between several settings: a scope holds, whichever of them says `public`.
    pub(super) fn settled(self) -> Self {
        Self { public: self.public.filter(|_| self.scopes.is_empty()), ..self }
    }
}

/// The policy of work whose source proposes `own`, once `access` and the defaults are applied.
/// The scopes and rules of `own` are kept.
///
/// The error says why that cannot be done, and follows a subject such as "a skill".
pub fn policy_for(
    own: &Policy,
    access: &Access,
    has_credentials: bool,
) -> Result<Policy, &'static str> {
    access.check()?;
    let mut policy = match access.read_only {
        Some(read_only) if read_only != own.is_read_only() => own.clone().reclassified(read_only),
        _ => own.clone(),
    };
    let is_public = access.public.unwrap_or(policy.is_public() && !has_credentials);
    policy = policy.public(is_public).restricted(&access.scopes, &access.allow, &access.approval);
    Ok(access.cost.into_iter().fold(policy, Policy::cost))
}

/// The policy of work that is read-only or has effects, with no scopes, rules or cost.
pub fn plain_policy(read_only: bool) -> Policy {
    if read_only { Policy::read_only() } else { Policy::effects() }
}
