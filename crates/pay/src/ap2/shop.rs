//! A merchant's settings, and the wrapper that requires mandates for its order skill and passes every
//! other call through.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Agent, AnyAgent, Failure, Incoming, Outcome, Plan, Profile, Released, Turn};
use duta_trust::Es256Key;
use duta_types::{AgentExtension, Error, Json};
use serde_json::json;

use super::purchase::{PURCHASE_FIELD, Purchase, PurchaseTurn, cart_call, fields_of};
use super::{EXTENSION, Party, Trusted};
use crate::wrapper_state::WrapperState;
use crate::{ledger, withheld};

/// The settings of a merchant: who sells, through which skills, and whose signatures it trusts.
#[derive(Clone, Debug)]
pub struct Shop {
    pub(super) party: Party,
    pub(super) key: Arc<Es256Key>,
    pub(super) trusted: Trusted,
    pub(super) cart: String,
    pub(super) order: String,
    pub(super) is_required: bool,
    pub(super) lifetime: Duration,
    pub(super) retention: Duration,
}

impl Shop {
    /// A call of the skill `order` is first priced by the read-only skill `cart`, and runs once
    /// there are mandates for that. `key` signs checkouts and receipts.
    pub fn new(
        party: Party,
        key: Es256Key,
        trusted: Trusted,
        cart: impl Into<String>,
        order: impl Into<String>,
    ) -> Self {
        Self {
            party,
            key: key.into(),
            trusted,
            cart: cart.into(),
            order: order.into(),
            is_required: true,
            lifetime: Duration::from_secs(30 * 60),
            retention: ledger::RETENTION,
        }
    }

    /// With `false`, only a caller who has activated the extension is asked for mandates.
    pub fn required(self, is_required: bool) -> Self {
        Self { is_required, ..self }
    }

    /// How long a checkout's price holds. By default 30 minutes.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// How long the evidence of a purchase is kept. By default 730 days.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Wraps `agent`, which must have the cart skill and the order skill.
    pub fn open(&self, agent: impl Agent) -> Merchant {
        Merchant { inner: AnyAgent::new(agent), shop: self.clone() }
    }
}

/// Internal methods of [`Shop`]. The `duta` crate does not export them.
pub trait ShopExt {
    /// Gives the cart skill and the order skill the ids that `renamed` returns for them, if any.
    fn with_renamed_skills(self, renamed: impl Fn(&str) -> Option<String>) -> Self;
}

impl ShopExt for Shop {
    fn with_renamed_skills(self, renamed: impl Fn(&str) -> Option<String>) -> Self {
        let cart = renamed(&self.cart).unwrap_or(self.cart);
        Self { cart, order: renamed(&self.order).unwrap_or(self.order), ..self }
    }
}

/// An agent that places an order only within a user's mandates. See [`Shop::open`].
pub struct Merchant {
    inner: AnyAgent,
    shop: Shop,
}

impl Merchant {
    /// Mandates are checked against the cart, so the cart skill and the order skill must read the
    /// input in the same way.
    fn checked_input(&self, incoming: &Incoming<'_>) -> Result<Json, Error> {
        let skills = [&self.shop.cart, &self.shop.order].into_iter();
        let fields = skills.filter_map(|skill| fields_of(&self.inner, skill)).flatten();
        let names = Vec::from_iter(fields.map(|(name, _)| name).chain([PURCHASE_FIELD.to_owned()]));
        self.inner.plan(&incoming.wanting_input()).checked_input(incoming, &names)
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
        let begun = Purchase::resumed(incoming).or_else(|| Purchase::read(incoming.memo()));
        if let Some(purchase) = begun {
            let call = purchase.order_for(incoming.message()).cloned();
            let plan = withheld::continuation(order.into()).taken_over(purchase);
            return plan.reserving(&self.inner, incoming, call.as_ref());
        }
        let plan = self.inner.plan(incoming);
        let is_asked = self.shop.is_required || incoming.has_extension(EXTENSION);
        match plan.starts_work(incoming) && plan.skill() == Some(order) && is_asked {
            true => match self.checked_input(incoming) {
                Ok(input) => {
                    let cart = cart_call(&self.inner, &self.shop.cart, &input);
                    let plan = plan.taken_over(Purchase::new(incoming.into()));
                    plan.reserving(&self.inner, incoming, Some(&cart))
                }
                Err(error) => Plan::refuse(error).for_skill(order),
            },
            false => plan,
        }
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let Some(purchase) = turn.take_carried::<Purchase>() else {
            return self.inner.run(turn).await;
        };
        let (Self { inner, shop }, turn) = (self, &turn);
        let purchase_turn = PurchaseTurn { inner, shop, documents: turn.into(), turn, purchase };
        Ok(Box::pin(purchase_turn.serve()).await?.reveal(turn).await)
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
