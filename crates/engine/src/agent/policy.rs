//! The terms on which work is done.

use std::sync::Arc;

use duta_trust::{Rule, RuleExt};
use duta_types::Money;

use crate::Caller;

/// Whether work has effects, and who may start it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(crate) read_only: bool,
    public: bool,
    scopes: Arc<[String]>,
    pub(crate) allow: Option<Rule>,
    pub(crate) approval: Option<Rule>,
    pub(crate) cost: Option<Money>,
}

impl Policy {
    /// Work that changes something. It is stored before it starts, a repeated message does not run
    /// it again, and after a crash it fails rather than run twice. Anonymous callers may not start it.
    pub fn effects() -> Self {
        let (scopes, allow, approval, cost) = Default::default();
        Self { read_only: false, public: false, scopes, allow, approval, cost }
    }

    /// Work that is safe to run again. Anonymous callers may start it, where the server admits them.
    pub fn read_only() -> Self {
        Self { read_only: true, public: true, ..Self::effects() }
    }

    /// Sets whether anonymous callers may start it.
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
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

    /// Counts this much against the call's budget and its caller's daily quota, when work starts.
    pub fn cost(self, cost: Money) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Whether a rule will look at the input.
    #[doc(hidden)]
    pub fn has_rules(&self) -> bool {
        self.allow.is_some() || self.may_need_approval()
    }

    /// Whether a rule looks at the variable of this name.
    #[doc(hidden)]
    pub fn rules_read(&self, variable: &str) -> bool {
        self.allow.iter().chain(&self.approval).any(|rule| rule.reads(variable))
    }

    /// The fields of the input that the rules name.
    #[doc(hidden)]
    pub fn ruled_fields(&self) -> impl Iterator<Item = &String> {
        self.allow.iter().chain(&self.approval).flat_map(Rule::input_fields)
    }

    /// Whether some calls may wait for an operator.
    #[doc(hidden)]
    pub fn may_need_approval(&self) -> bool {
        self.approval.is_some()
    }

    /// What a call costs.
    #[doc(hidden)]
    pub fn stated_cost(&self) -> Option<Money> {
        self.cost
    }

    /// Whether the work is safe to run again.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Whether anonymous callers may start it.
    pub fn is_public(&self) -> bool {
        self.public && self.scopes.is_empty()
    }

    /// Whether `caller` may start it, rules aside.
    pub fn admits(&self, caller: &Caller) -> bool {
        (self.is_public() || !caller.is_anonymous())
            && self.scopes.iter().all(|scope| caller.has_scope(scope))
    }

    /// The scopes that a caller needs.
    pub fn required_scopes(&self) -> &[String] {
        &self.scopes
    }
}
