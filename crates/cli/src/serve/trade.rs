//! What stands before an agent's skills where they are sold: prices, and a checkout.

use std::time::Duration;

use duta::ap2::Shop;
use duta::x402::Till;
use duta::{Policy, Skills};
use duta_engine::ReplaceableAgent;
use duta_engine::ext::*;
use duta_sources::nearest;

use crate::config::{Agent, Config, Origin};
use crate::problem::Problem;

#[derive(Clone)]
pub(super) struct Trade {
    /// These two are read only at start.
    till: Option<Till>,
    retention: Duration,
    /// It is kept, so that no file that goes missing later can leave an order unguarded.
    shop: Option<Shop>,
}

impl Trade {
    pub(super) fn new(config: &Config) -> Result<Self, Problem> {
        let (till, retention) =
            (config.payments.till(&config.origin)?, config.payments.retention());
        Ok(Self { till, retention, shop: None })
    }

    /// Takes up what `agent` says. `published` is `None` while a source has yet to answer.
    pub(super) fn revise(
        &mut self,
        agent: &Agent,
        published: Option<&[(String, Policy)]>,
        origin: &Origin,
    ) -> Result<(), Problem> {
        let price = |id: &str| agent.skills.get(id)?.price.as_ref();
        if let Some(price) =
            agent.skills.values().find_map(|it| it.price.as_ref()).filter(|_| self.till.is_none())
        {
            return Err(origin.at(
                price.span(),
                "a price needs the table [payments.x402], which is read at start",
            ));
        }
        let Some(checkout) = agent.checkout.as_ref().map(|it| it.get_ref()) else {
            self.shop = None;
            return Ok(());
        };
        for (id, must_be_read_only) in [(&checkout.cart, true), (&checkout.order, false)] {
            let name = id.get_ref();
            if let Some(price) = price(name) {
                return Err(
                    origin.at(price.span(), "a skill of the checkout cannot have a price too")
                );
            }
            let Some(published) = published else { continue };
            let why = match published.iter().find(|(known, _)| known == name) {
                None => match nearest(name, published.iter().map(|(known, _)| known.as_str())) {
                    Some(right) => {
                        format!("no skill `{name}` is published; did you mean `{right}`?")
                    }
                    None => format!("no skill `{name}` is published"),
                },
                Some((_, policy))
                    if must_be_read_only && (!policy.is_read_only() || policy.has_rules()) =>
                {
                    format!(
                        "`{name}` runs before any mandate and under the order's rules, so it must be read-only and have none of its own"
                    )
                }
                Some(_) => continue,
            };
            return Err(origin.at(id.span(), why));
        }
        self.shop = Some(checkout.shop(origin)?.retention(self.retention));
        Ok(())
    }

    pub(super) fn serve(&self, skills: Skills, agent: &Agent, served: &ReplaceableAgent) {
        let prices = agent
            .skills
            .iter()
            .filter_map(|(id, it)| Some((id.get_ref(), it.price.as_ref()?.get_ref().0)));
        match (&self.till, &self.shop) {
            (None, None) => served.replace(skills),
            (Some(till), None) => served.replace(till.charge(skills, prices)),
            (None, Some(shop)) => served.replace(shop.open(skills)),
            (Some(till), Some(shop)) => served.replace(shop.open(till.charge(skills, prices))),
        }
    }
}
