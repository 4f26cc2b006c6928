//! What a task may spend, and what it has spent. A change here is a change of the stored format.

use duta_types::{Budget, Incurred, Money, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BudgetAccount {
    /// The budget for the whole of the task's life.
    limit: Budget,
    pub(crate) incurred: Incurred,
}

impl BudgetAccount {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Applies the budget of another message, which can only shrink what is left.
    pub(crate) fn narrowed(mut self, given: Budget) -> Self {
        let total =
            |left: Money| left.with_nanos(left.nanos() + self.incurred.total_in(left).nanos());
        self.limit.cost = match (self.limit.cost, given.cost.map(total)) {
            (Some(old), Some(new)) if old.currency() == new.currency() => {
                Some(old.with_nanos(old.nanos().min(new.nanos())))
            }
            (old, new) => old.or(new),
        };
        self.limit.deadline = self.limit.deadline.into_iter().chain(given.deadline).min();
        self
    }

    pub(crate) fn left(&self) -> Budget {
        let mut left = self.limit;
        let less_spent =
            |limit: Money| limit.nanos().saturating_sub(self.incurred.total_in(limit).nanos());
        left.cost = left.cost.map(|limit| limit.with_nanos(less_spent(limit)));
        left
    }

    /// Charges a turn that starts `now`, or says why the budget does not allow it.
    pub(crate) fn charged(mut self, cost: Option<Money>, now: Timestamp) -> Result<Self, String> {
        let Budget { cost: left, deadline, .. } = self.left();
        if let Some(deadline) = deadline.filter(|deadline| *deadline <= now) {
            return Err(format!("The deadline in the call's budget, {deadline}, has passed."));
        }
        let Some(cost) = cost else { return Ok(self) };
        if let Some(left) = left
            && (left.currency() != cost.currency() || left.nanos() < cost.nanos())
        {
            return Err(format!("The call costs {cost}, and its budget has {left} left."));
        }
        let before = self.incurred.cost.map_or(0, Money::nanos);
        self.incurred.cost = Some(cost.with_nanos(before + cost.nanos()));
        Ok(self)
    }
}
