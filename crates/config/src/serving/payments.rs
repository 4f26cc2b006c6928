//! The wrappers around the skills of an agent that sells them: prices, and a checkout.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Policy, ReplaceableAgent};
use duta_pay::ShopExt;
use duta_pay::ap2::Shop;
use duta_pay::x402::Till;
use duta_skills::publish::{PublishReport, SkillReport, Verdict};
use duta_skills::{Skills, did_you_mean};
use toml::Spanned;

use crate::ConfigError;
use crate::file::payments::Price;
use crate::file::{AgentTable, Config, ConfigText};

#[derive(Clone)]
pub(crate) struct PaymentWrappers {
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
        let any_price = agent.skills.values().find_map(|it| it.price.as_ref());
        if let (Some(price), None) = (any_price, &self.till) {
            let why = "a price needs the table [payments.x402]";
            return Err(text.at(price.span(), why));
        }
        let Some(checkout) = agent.checkout.as_ref().map(|it| it.get_ref()) else {
            return Ok(self.clone());
        };
        let order = find_published(report, checkout.order.get_ref()).and_then(SkillReport::policy);
        // A rule that the order has too, such as the agent's, has held before the cart is priced.
        let has_own_rules = |cart: &Policy| order.is_some_and(|order| cart.has_rules_beyond(order));
        for (id, must_be_read_only) in [(&checkout.cart, true), (&checkout.order, false)] {
            let name = id.get_ref();
            let skill = find_published(report, name);
            let own_price = || agent.skills.get(name.as_str())?.price.as_ref();
            if let Some(price) = skill.and_then(|it| price(agent, it)).or_else(own_price) {
                let why = "a skill of the checkout cannot have a price too";
                return Err(text.at(price.span(), why));
            }
            if report.is_pending {
                continue;
            }
            let published = &report.published;
            let why = match skill.and_then(SkillReport::policy) {
                None => {
                    let hint =
                        did_you_mean(name, published.iter().map(|(known, _)| known.as_str()));
                    format!("no skill `{name}` is published{hint}")
                }
                Some(policy)
                    if must_be_read_only && (!policy.is_read_only() || has_own_rules(policy)) =>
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

    /// Wraps `skills`. Selectors and renames apply to each new catalog, so `report` is read each time.
    pub(crate) fn serve(
        &self,
        skills: Skills,
        agent: &AgentTable,
        report: &PublishReport,
        served: &ReplaceableAgent,
    ) {
        let prices = report.skills.iter();
        let prices =
            prices.filter_map(|it| Some((it.published_id()?, price(agent, it)?.get_ref().0)));
        let published_id = |id: &str| Some(find_published(report, id)?.published_id()?.to_owned());
        match (&self.till, self.shop.clone().map(|shop| shop.with_renamed_skills(published_id))) {
            (None, None) => served.replace(skills),
            (Some(till), None) => served.replace(till.charge(skills, prices)),
            (None, Some(shop)) => served.replace(shop.open(skills)),
            (Some(till), Some(shop)) => served.replace(shop.open(till.charge(skills, prices))),
        }
    }
}

/// The published skill that its source calls `id`, or else the one that callers do.
fn find_published<'a>(report: &'a PublishReport, id: &str) -> Option<&'a SkillReport> {
    let by_own_id = report.skills.iter().find(|it| it.id == id && it.published_id().is_some());
    by_own_id.or_else(|| report.skills.iter().find(|it| it.published_id() == Some(id)))
}

/// The price in the last of the tables that apply to `skill`.
fn price<'a>(agent: &'a AgentTable, skill: &SkillReport) -> Option<&'a Spanned<Price>> {
    let Verdict::Published { tables, .. } = &skill.verdict else { return None };
    tables.iter().rev().find_map(|key| agent.skills.get(key.as_str())?.price.as_ref())
}
