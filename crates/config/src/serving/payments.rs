//! The wrappers around the skills of an agent that sells them: prices, and a checkout.

use std::time::Duration;

use duta_engine::ReplaceableAgent;
use duta_engine::ext::*;
use duta_pay::ap2::Shop;
use duta_pay::x402::Till;
use duta_skills::publish::PublishReport;
use duta_skills::{Skills, did_you_mean};

use crate::ConfigError;
use crate::file::{AgentTable, Config, ConfigText};

#[derive(Clone)]
pub(crate) struct PaymentWrappers {
    /// This and `retention` are read only at start.
    till: Option<Till>,
    retention: Duration,
    /// It is built once for each version of the file, so that a key file that goes missing later cannot
    /// leave an order unguarded.
    shop: Option<Shop>,
}

impl PaymentWrappers {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        let (till, retention) = (config.payments.till(&config.text)?, config.payments.retention());
        Ok(Self { till, retention, shop: None })
    }

    /// The wrappers of `agent`, if its prices and its checkout suit the skills in `report`.
    pub(crate) fn for_agent(
        &self,
        agent: &AgentTable,
        report: &PublishReport,
        text: &ConfigText,
    ) -> Result<Self, ConfigError> {
        let price = |id: &str| agent.skills.get(id)?.price.as_ref();
        let any_price = agent.skills.values().find_map(|it| it.price.as_ref());
        if let (Some(price), None) = (any_price, &self.till) {
            let why = "a price needs the table [payments.x402], which is read at start";
            return Err(text.at(price.span(), why));
        }
        let Some(checkout) = agent.checkout.as_ref().map(|it| it.get_ref()) else {
            return Ok(self.clone());
        };
        for (id, must_be_read_only) in [(&checkout.cart, true), (&checkout.order, false)] {
            let name = id.get_ref();
            if let Some(price) = price(name) {
                let why = "a skill of the checkout cannot have a price too";
                return Err(text.at(price.span(), why));
            }
            if report.is_pending {
                continue;
            }
            let published = &report.published;
            let why = match published.iter().find(|(known, _)| known == name) {
                None => {
                    let hint =
                        did_you_mean(name, published.iter().map(|(known, _)| known.as_str()));
                    format!("no skill `{name}` is published{hint}")
                }
                Some((_, policy))
                    if must_be_read_only && (!policy.is_read_only() || policy.has_rules()) =>
                {
                    format!(
                        "`{name}` runs before any mandate and under the order's rules, so it must be read-only and have none of its own"
                    )
                }
                Some(_) => continue,
            };
            return Err(text.at(id.span(), why));
        }
        Ok(Self { shop: Some(checkout.shop(text)?.retention(self.retention)), ..self.clone() })
    }

    pub(crate) fn serve(&self, skills: Skills, agent: &AgentTable, served: &ReplaceableAgent) {
        let prices = agent.skills.iter().map(|(id, it)| (id.get_ref(), it.price.as_ref()));
        let prices = prices.filter_map(|(id, price)| Some((id, price?.get_ref().0)));
        match (&self.till, &self.shop) {
            (None, None) => served.replace(skills),
            (Some(till), None) => served.replace(till.charge(skills, prices)),
            (None, Some(shop)) => served.replace(shop.open(skills)),
            (Some(till), Some(shop)) => served.replace(shop.open(till.charge(skills, prices))),
        }
    }
}
