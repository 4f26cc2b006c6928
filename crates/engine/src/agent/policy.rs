//! Whether work has effects, who may start it, and what it costs.

use std::sync::Arc;

use duta_trust::{DeclaredFields, Rule, RuleExt, check_spelling};
use duta_types::{Error, Money};
use serde_json::Value;

use crate::Caller;

/// Whether work has effects, and who may start it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(crate) read_only: bool,
    public: bool,
    scopes: Arc<[String]>,
    /// Every one of these must hold.
    pub(crate) allow: Vec<Rule>,
    /// A call waits if any one of these holds.
    pub(crate) approval: Vec<Rule>,
    pub(crate) cost: Option<Money>,
}

impl Policy {
    /// Work that changes something. It is stored before it starts, a repeated message does not run
    /// it again, and after a crash it fails rather than run twice. Anonymous callers may not start it.
    pub fn effects() -> Self {
        Self {
            read_only: false,
            public: false,
            scopes: Arc::default(),
            allow: Vec::new(),
            approval: Vec::new(),
            cost: None,
        }
    }

    /// Work that is safe to run again. Anonymous callers may start it, where the server admits them.
    pub fn read_only() -> Self {
        Self { read_only: true, public: true, ..Self::effects() }
    }

    /// Sets whether anonymous callers may start the work.
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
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

    /// Counts this much against the call's budget and its caller's daily quota, when work starts.
    pub fn cost(self, cost: Money) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Whether the work is safe to run again.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Whether anonymous callers may start the work.
    pub fn is_public(&self) -> bool {
        self.public && self.scopes.is_empty()
    }

    /// Whether `caller` has the sign-in and the scopes to start the work. Rules are not evaluated.
    pub fn admits(&self, caller: &Caller) -> bool {
        !self.needs_sign_in(caller) && self.missing_scope(caller).is_none()
    }

    pub(crate) fn needs_sign_in(&self, caller: &Caller) -> bool {
        caller.is_anonymous() && !self.is_public()
    }

    pub(crate) fn missing_scope(&self, caller: &Caller) -> Option<&String> {
        self.scopes.iter().find(|scope| !caller.has_scope(scope))
    }

    /// The scopes that a caller needs.
    pub fn required_scopes(&self) -> &[String] {
        &self.scopes
    }
}

/// What the server and the sources read of a policy's rules and cost.
#[easy_ext::ext(PolicyExt)]
impl Policy {
    /// Its `allow` rules, and its `approval` rules.
    pub fn rules(&self) -> [&[Rule]; 2] {
        [&self.allow, &self.approval]
    }

    /// Adds scopes and rules to those that it has.
    pub fn restricted(mut self, scopes: &[String], allow: &[Rule], approval: &[Rule]) -> Policy {
        fn add<T: Clone + PartialEq>(all: &mut Vec<T>, more: &[T]) {
            for item in more {
                if !all.contains(item) {
                    all.push(item.clone());
                }
            }
        }
        if !scopes.is_empty() {
            let mut all = self.scopes.to_vec();
            add(&mut all, scopes);
            self.scopes = all.into();
        }
        add(&mut self.allow, allow);
        add(&mut self.approval, approval);
        self
    }

    /// Makes the work read-only and public, or neither. Its scopes, rules and cost stay.
    pub fn reclassified(self, read_only: bool) -> Policy {
        Policy { read_only, public: read_only, ..self }
    }

    /// Whether a rule will look at the input.
    pub fn has_rules(&self) -> bool {
        !self.allow.is_empty() || self.may_need_approval()
    }

    /// Whether it has a rule that `other` lacks.
    pub fn has_rules_beyond(&self, other: &Policy) -> bool {
        self.allow.iter().any(|rule| !other.allow.contains(rule))
            || self.approval.iter().any(|rule| !other.approval.contains(rule))
    }

    /// Whether a rule looks at the variable of this name.
    pub fn rules_read(&self, variable: &str) -> bool {
        self.allow.iter().chain(&self.approval).any(|rule| rule.reads(variable))
    }

    /// Whether a rule compares `skill` with this `id`, as far as its text tells.
    pub fn rules_name_skill(&self, id: &str) -> bool {
        self.allow.iter().chain(&self.approval).any(|rule| rule.names_skill(id))
    }

    /// The fields of the input that the rules name.
    pub fn ruled_fields(&self) -> impl Iterator<Item = &String> {
        self.allow.iter().chain(&self.approval).flat_map(Rule::input_fields)
    }

    /// Whether some calls may wait for an operator.
    pub fn may_need_approval(&self) -> bool {
        !self.approval.is_empty()
    }

    /// What a call costs.
    pub fn stated_cost(&self) -> Option<Money> {
        self.cost
    }

    /// Refuses a key of `input` that a rule and the work could each take for a different field.
    pub fn check_spelling(
        &self,
        input: &Value,
        declared: &impl DeclaredFields,
    ) -> Result<(), Error> {
        let rules = Vec::from_iter(self.allow.iter().chain(&self.approval));
        check_spelling(input, declared, &rules).map_err(invalid_parts)
    }
}

pub(super) fn invalid_parts(problem: impl ToString) -> Error {
    Error::field("message.parts", problem.to_string())
}
