//! The wrapper that charges for an agent's priced skills, and passes every free call through.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU128;

use duta_engine::ext::*;
use duta_engine::{Agent, AnyAgent, Failure, Incoming, Outcome, Plan, Profile, Released, Turn};
use duta_types::AgentExtension;
use duta_types::mcp::TOOL_CALL;
use serde_json::{Map, json};

use super::sale::{Sale, SaleStage, SaleTurn};
use super::{EXTENSIONS, Till};
use crate::withheld;
use crate::wrapper_state::WrapperState;

/// The card's id for the one skill of an agent that lists none.
const WHOLE_AGENT: &str = "default";

/// An agent whose priced skills are paid for before their results are shown. See [`Till::charge`].
pub struct Priced {
    pub(super) inner: AnyAgent,
    pub(super) till: Till,
    pub(super) prices: BTreeMap<String, NonZeroU128>,
}

impl Priced {
    /// Plans the answer to a question that the paid work has asked. The inner agent reads that
    /// answer.
    fn plan_answer(&self, incoming: &Incoming<'_>, mut sale: Sale) -> Plan {
        let memo = sale.question.take();
        let answer = incoming.unwrapped(memo.as_ref());
        let plan = self.inner.plan(&answer);
        if plan.changes_nothing() {
            return plan;
        }
        if plan.skill().is_some_and(|skill| skill != sale.skill) {
            return Plan::reply([
                "This task is paid for another skill. Start a new one for that call.",
            ]);
        }
        sale.call = (&answer).into();
        self.plan_sale(plan, incoming, sale)
    }

    /// Makes `plan` a turn of `sale`. One that may run the work first queues at the work's source.
    fn plan_sale(&self, plan: Plan, incoming: &Incoming<'_>, sale: Sale) -> Plan {
        let work = sale.work_for(incoming.message()).cloned();
        plan.taken_over(sale).reserving(&self.inner, incoming, work.as_ref())
    }
}

impl Agent for Priced {
    fn profile(&self) -> Profile {
        let mut profile = self.inner.profile();
        let Some(terms) = self.prices.values().next().map(|price| self.till.terms(*price)) else {
            return profile;
        };
        for skill in &mut profile.skills {
            if let Some(price) = self.prices.get(&skill.card.id) {
                let (said, price) = (&skill.card.description, self.till.terms(*price).price());
                skill.card.description =
                    format!("{said} Costs {price}, by x402.").trim().to_owned();
            }
        }
        let prices = self.prices.iter().map(|(id, price)| (id.clone(), json!(price.to_string())));
        let params = [
            ("network", json!(terms.network)),
            ("asset", json!(terms.asset)),
            ("payTo", json!(terms.pay_to)),
            ("prices", Map::from_iter(prices).into()),
        ];
        profile.extensions.extend(EXTENSIONS.map(|uri| {
            let mut extension = AgentExtension::new(uri);
            extension.params.extend(params.iter().map(|(name, it)| (name.to_string(), it.into())));
            extension
        }));
        profile
    }

    fn revision(&self) -> u64 {
        self.inner.revision()
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let continue_sale = |sale: Sale| {
            self.plan_sale(withheld::continuation(sale.skill.as_str().into()), incoming, sale)
        };
        match (Sale::resumed(incoming), Sale::read(incoming.memo())) {
            (Some(sale), _) => return continue_sale(sale),
            (None, Some(sale)) if sale.stage == SaleStage::Working => {
                return self.plan_answer(incoming, sale);
            }
            (None, Some(sale)) => return continue_sale(sale),
            (None, None) => {}
        }
        let plan = self.inner.plan(incoming);
        let priced = self.prices.get_key_value(plan.skill().unwrap_or(WHOLE_AGENT));
        // Work that began before its skill had a price is finished free of charge.
        let Some((skill, price)) = priced.filter(|_| plan.starts_work(incoming)) else {
            return plan;
        };
        let mut sale = Sale::new(skill.clone(), incoming.into(), self.till.terms(*price));
        sale.is_one_shot =
            incoming.message().metadata.contains_key(TOOL_CALL) && !plan.may_need_approval();
        self.plan_sale(plan, incoming, sale)
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let Some(sale) = turn.take_carried::<Sale>() else { return self.inner.run(turn).await };
        let (Self { inner, till, .. }, turn) = (self, &turn);
        let sale_turn = SaleTurn { inner, till, documents: turn.into(), turn, sale };
        Ok(Box::pin(sale_turn.serve()).await?.reveal(turn).await)
    }

    async fn release(&self, task: Released) {
        let Some(sale) = Sale::left_with(&task) else { return self.inner.release(task).await };
        sale.close(&task, &self.till).await;
        let memo = sale.question.or_else(|| sale.call.memo().cloned());
        if memo.is_some() || task.job().is_some() {
            self.inner.release(task.unwrapped(memo)).await;
        }
    }
}

impl fmt::Debug for Priced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Priced").field("prices", &self.prices).finish_non_exhaustive()
    }
}
