//! The wrapper that requires mandates for a shop's order skill, and passes every other call
//! through.

use std::fmt;

use duta_engine::ext::*;
use duta_engine::{Agent, AnyAgent, Failure, Incoming, Outcome, Plan, Profile, Released, Turn};
use duta_types::{AgentExtension, Error};
use serde_json::json;

use super::purchase::{PURCHASE_FIELD, Purchase, PurchaseTurn, fields_of};
use super::{EXTENSION, Shop};
use crate::withheld;
use crate::wrapper_state::WrapperState;

/// An agent that places an order only within a user's mandates. See [`Shop::open`].
pub struct Merchant {
    inner: AnyAgent,
    shop: Shop,
}

impl Merchant {
    pub(super) fn new(agent: impl Agent, shop: Shop) -> Self {
        Self { inner: AnyAgent::new(agent), shop }
    }

    /// Mandates are checked against the cart, so the cart skill and the order skill must read the
    /// input in the same way.
    fn check_input(&self, incoming: &Incoming<'_>) -> Result<(), Error> {
        let skills = [&self.shop.cart, &self.shop.order].into_iter();
        let fields = skills.filter_map(|skill| fields_of(&self.inner, skill)).flatten();
        let names = Vec::from_iter(fields.map(|(name, _)| name).chain([PURCHASE_FIELD.to_owned()]));
        self.inner.plan(&incoming.wanting_input()).check_input(incoming, &names)
    }
}

impl Agent for Merchant {
    fn profile(&self) -> Profile {
        let (mut profile, mut extension) = (self.inner.profile(), AgentExtension::new(EXTENSION));
        let params = [
            ("roles", json!(["merchant"])),
            ("skill", json!(self.shop.order)),
            ("keyId", json!(self.shop.key.public().id())),
        ];
        extension.params.extend(params.map(|(name, value)| (name.to_owned(), value.into())));
        profile.extensions.push(extension);
        profile
    }

    fn revision(&self) -> u64 {
        self.inner.revision()
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let order = &*self.shop.order;
        if let Some(purchase) =
            Purchase::resumed(incoming).or_else(|| Purchase::read(incoming.memo()))
        {
            return withheld::continuation(order.into(), purchase);
        }
        let plan = self.inner.plan(incoming);
        let is_asked = self.shop.is_required || incoming.has_extension(EXTENSION);
        match plan.starts_work(incoming) && plan.skill() == Some(order) && is_asked {
            true => match self.check_input(incoming) {
                Ok(()) => plan.taken_over(Purchase::new(incoming.into())),
                Err(error) => Plan::refuse(error).for_skill(order),
            },
            false => plan,
        }
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let Some(purchase) = turn.take_carried::<Purchase>() else {
            return self.inner.run(turn).await;
        };
        let purchase_turn = PurchaseTurn {
            inner: &self.inner,
            shop: &self.shop,
            documents: (&turn).into(),
            turn: &turn,
            purchase,
        };
        Ok(Box::pin(purchase_turn.serve()).await?.reveal(&turn).await)
    }

    async fn release(&self, task: Released) {
        let Some(purchase) = Purchase::left_with(&task) else {
            return self.inner.release(task).await;
        };
        purchase.abandon(&self.shop, task.documents()).await;
        if task.job().is_some() {
            self.inner.release(task.unwrapped(None)).await;
        }
    }
}

impl fmt::Debug for Merchant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Merchant").field("shop", &self.shop).finish_non_exhaustive()
    }
}
