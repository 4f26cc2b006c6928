//! `allow`, `approval` and `cost`, which go on a skill or on an upstream's agent.

use duta::types::Money;
use duta::{Policy, Rule};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

use super::{Config, Parsed};
use crate::problem::Problem;

/// `true`, `false` or a rule. It is `None` for `false`.
#[derive(Clone)]
pub(crate) struct Condition(Option<Rule>);

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::Boolean(false) => return Ok(Self(None)),
            Value::Boolean(true) => "true".to_owned(),
            Value::String(text) => text,
            _ => {
                return Err(D::Error::custom(
                    "expected true, or a rule like \"input.total > 1000\"",
                ));
            }
        };
        text.parse().map(|rule| Self(Some(rule))).map_err(D::Error::custom)
    }
}

pub(crate) type Amount = Parsed<Money>;

pub(crate) fn with_terms(
    mut policy: Policy,
    allow: &Option<Parsed<Rule>>,
    approval: &Option<Condition>,
    cost: &Option<Spanned<Amount>>,
) -> Policy {
    if let Some(Parsed(rule)) = allow {
        policy = policy.allow(rule.clone());
    }
    if let Some(Condition(Some(rule))) = approval {
        policy = policy.approval(rule.clone());
    }
    match cost {
        Some(cost) => policy.cost(cost.get_ref().0),
        None => policy,
    }
}

/// Refuses a cost that could not be counted against the quota.
pub(super) fn check_currencies(config: &Config) -> Result<(), Problem> {
    let Some(quota) = config.limits.on_tasks().daily_quota else { return Ok(()) };
    let mut costs = config.agents.values().flat_map(|agent| {
        agent.skills.values().map(|skill| &skill.cost).chain([&agent.cost]).flatten()
    });
    match costs.find(|cost| cost.get_ref().0.currency() != quota.currency()) {
        Some(cost) => {
            let why = format!("a cost must be in {}, as limits.daily_quota is", quota.currency());
            Err(config.origin.at(cost.span(), why))
        }
        None => Ok(()),
    }
}
