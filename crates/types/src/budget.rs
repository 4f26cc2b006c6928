//! The budget extension (proposed in A2A issue 2121): a limit going down a chain of agents, and
//! what was spent coming back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Json, JsonExt, Metadata, Money, SendMessageRequest, Timestamp};

/// What a call may cost, and when it must be done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// The most that it may cost, with all the calls that it makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    /// When its work is stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

/// What a task has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incurred {
    /// The cost at the agent itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    /// The cost at the agents that it called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aggregated_child_cost: Option<Money>,
}

/// The extension's entry in metadata. An entry with no `budget` is refused, since its sender would
/// count on a limit that nobody enforces.
#[derive(Deserialize)]
struct BudgetEntry {
    budget: Budget,
}

/// Reads the budget in the metadata of a request, or else of its message.
pub fn requested_budget(request: &SendMessageRequest) -> Result<Budget, Error> {
    let metadata = [&request.metadata, &request.message.metadata];
    let Some(entry) = metadata.into_iter().find_map(|fields| fields.get(Budget::EXTENSION)) else {
        return Ok(Budget::default());
    };
    let entry = entry.to::<BudgetEntry>();
    Ok(entry.map_err(|why| Error::field("metadata.budget", why.to_string()))?.budget)
}

impl Budget {
    /// The extension's URI, which is also its key in metadata.
    pub const EXTENSION: &str = "https://a2a-protocol.org/extensions/budget/v1";

    /// Makes this the budget of `request`. Limits of other kinds that it has are passed on as they are.
    pub fn apply_to(self, request: &mut SendMessageRequest) {
        let in_message = request.message.metadata.remove(Self::EXTENSION);
        let earlier = request.metadata.remove(Self::EXTENSION).or(in_message);
        let mut earlier = earlier.and_then(|entry| entry.to_tree().ok()).unwrap_or_default();
        let mut limits = match earlier.get_mut("budget").map(Value::take) {
            Some(Value::Object(limits)) => limits,
            _ => serde_json::Map::new(),
        };
        if let Value::Object(own) = json!(self) {
            limits.extend(own);
        }
        if !limits.is_empty() {
            request.metadata.insert(Self::EXTENSION.to_owned(), json!({ "budget": limits }).into());
        }
    }
}

impl Incurred {
    /// The report in a task's or an update's metadata, if there is one that can be read.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        #[derive(Deserialize)]
        struct CostReport {
            incurred: Incurred,
        }
        Some(metadata.get(Budget::EXTENSION)?.to::<CostReport>().ok()?.incurred)
    }

    /// The metadata that reports these costs. A cost that was not measured is left out.
    pub fn to_metadata(self) -> Metadata {
        let report = || (Budget::EXTENSION.to_owned(), Json::from(json!({ "incurred": self })));
        (self != Self::default()).then(report).into_iter().collect()
    }

    /// The sum of the costs that are in the currency of `unit`.
    pub fn total_in(self, unit: Money) -> Money {
        let parts = [self.cost, self.aggregated_child_cost].into_iter().flatten();
        unit.with_nanos(
            parts.filter(|part| part.currency() == unit.currency()).map(Money::nanos).sum(),
        )
    }
}
