//! Mandates against a checkout. Each is signed here without the buyer's own checks.

mod chains;
mod constraints;

use std::time::Duration;

use duta_trust::Es256KeyExt;
use duta_types::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::buyer::issue;
use super::checkout::Cart;
use super::error::MandateResult;
use super::quota::MandateQuota;
use super::sd_jwt::SdHash;
use super::verify::SignedCheckout;
use super::{Es256Key, Mandates, Offer, Party, Trusted};

const DAY: Duration = Duration::from_secs(86_400);

/// Two shoes and a sock for 45.00 USD, and mandates that allow that, until a test changes them.
struct Deal {
    user: Es256Key,
    agent: Es256Key,
    offer: Offer,
    /// Each pair is the checkout's and the payment's.
    open: [Value; 2],
    closed: [Value; 2],
    hop: Value,
    typ: &'static str,
}

impl Deal {
    fn new() -> Self {
        let (user, agent, merchant) =
            (Es256Key::generate(), Es256Key::generate(), Es256Key::generate());
        let cart = json!({ "currency": "USD", "line_items": [
            { "id": "shoe", "title": "Shoe", "price": 2000, "quantity": 2 },
            { "id": "sock", "title": "Sock", "price": 500 },
        ]});
        let party = Party::new("shop", "Shop", Some("https://shop.example".to_owned()));
        let checkout =
            Cart::deserialize(cart).unwrap().check_out(party, Timestamp::now().after(DAY)).unwrap();
        let hop = json!({ "iat": 1, "aud": "shop", "nonce": checkout.id });
        let signed = SignedCheckout { jwt: merchant.sign("JWT", &checkout), checkout };
        let offer = Offer { signed, merchant_key: merchant.public().clone() };
        let cnf = json!({ "jwk": agent.public() });
        let open = [
            json!({ "vct": "mandate.checkout.open.1", "cnf": cnf, "constraints": [items(&[("shoe", 2), ("sock", 1)])] }),
            json!({ "vct": "mandate.payment.open.1", "cnf": cnf, "constraints": [] }),
        ];
        Self {
            closed: offer.contents(("card", "1")),
            user,
            agent,
            offer,
            open,
            hop,
            typ: "kb+sd-jwt",
        }
    }

    fn with(constraint: Value) -> Self {
        let mut deal = Self::new();
        let is_payment = !constraint["type"].as_str().unwrap().starts_with("checkout");
        deal.open[usize::from(is_payment)]["constraints"].as_array_mut().unwrap().push(constraint);
        deal
    }

    fn mandates(&self) -> Mandates {
        let root = |content: Value| issue(&self.user, "dc+sd-jwt", json!({}), content, Vec::new());
        let (checkout, mut payment) = (root(self.open[0].clone()), self.open[1].clone());
        let reference = json!({ "type": "payment.reference", "conditional_transaction_id": SdHash::Sha256.of(&checkout) });
        payment["constraints"].as_array_mut().unwrap().push(reference);
        Mandates { checkout: self.extend(&checkout, 0), payment: self.extend(&root(payment), 1) }
    }

    fn extend(&self, chain: &str, which: usize) -> String {
        let mut hop = self.hop.clone();
        if hop["sd_hash"].is_null() {
            hop["sd_hash"] = super::receipt::reference(chain).into();
        }
        format!(
            "{chain}~{}",
            issue(&self.agent, self.typ, hop, self.closed[which].clone(), Vec::new())
        )
    }

    fn judge(&self, mandates: &Mandates) -> MandateResult<Vec<MandateQuota>> {
        let trusted = Trusted::default().key(self.user.public().clone());
        self.offer.signed.verify(mandates, &trusted, Timestamp::now()).map(|it| it.quotas)
    }

    /// The error's code, or `ok`.
    fn code_of(&self, mandates: &Mandates) -> &'static str {
        self.judge(mandates).map_or_else(|error| error.code, |_| "ok")
    }

    fn code(&self) -> &'static str {
        self.code_of(&self.mandates())
    }
}

/// Each requirement has the ids that meet it, a space apart.
fn items(requirements: &[(&str, u32)]) -> Value {
    let requirement = |(ids, quantity): &(&str, u32)| {
        let acceptable =
            Vec::from_iter(ids.split_whitespace().map(|id| json!({ "id": id, "title": id })));
        json!({ "id": ids, "acceptable_items": acceptable, "quantity": quantity })
    };
    json!({ "type": "checkout.line_items", "items": Vec::from_iter(requirements.iter().map(requirement)) })
}
