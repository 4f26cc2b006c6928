//! The receipts in which a merchant states what came of a pair of mandates.

use duta_trust::{Es256Key, Es256KeyExt};
use duta_types::{Part, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::chain::pieces;
use super::checkout::Checkout;
use super::error::MandateError;
use super::sd_jwt::{SdHash, SdJwt};
use super::{CHECKOUT_RECEIPT, Mandates, PAYMENT_RECEIPT};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Receipts {
    pub(super) checkout: String,
    pub(super) payment: String,
}

/// What the order skill reports of an order. Duta moves no money, so it has no confirmation of its
/// own to give.
#[derive(Debug, Default)]
pub(super) struct PlacedOrder {
    pub(super) id: String,
    pub(super) psp_confirmation_id: String,
    pub(super) network_confirmation_id: String,
}

impl Receipts {
    /// Signs both receipts. `evidence` is the digest of the purchase's stored evidence, if there is
    /// any.
    pub(super) fn sign(
        key: &Es256Key,
        checkout: &Checkout,
        mandates: &Mandates,
        outcome: Result<&PlacedOrder, &MandateError>,
        evidence: Option<String>,
    ) -> Self {
        let sign = |mandate: &str, mut claims: Value| {
            // The specification's schema and its prose name this claim differently, so both names
            // are set.
            let (status, result) =
                if outcome.is_ok() { ("Success", "success") } else { ("Error", "error") };
            (claims["status"], claims["result"]) = (status.into(), result.into());
            claims["iss"] = checkout.merchant.id().into();
            claims["iat"] = (Timestamp::now().millis() / 1000).into();
            claims["reference"] = reference(mandate).into();
            if let Err(MandateError { code, why }) = outcome {
                (claims["error"], claims["error_description"]) = (json!(code), json!(why));
            }
            key.sign("JWT", &claims)
        };
        let (mut of_checkout, mut of_payment) = (json!({}), json!({ "payment_id": checkout.id }));
        if let Ok(order) = outcome {
            of_checkout["order_id"] = json!(order.id);
            of_payment["psp_confirmation_id"] = json!(order.psp_confirmation_id);
            of_payment["network_confirmation_id"] = json!(order.network_confirmation_id);
        }
        if let Some(digest) = evidence {
            (of_checkout["evidence_hash"], of_payment["evidence_hash"]) =
                (json!(digest), json!(digest));
        }
        Self {
            checkout: sign(&mandates.checkout, of_checkout),
            payment: sign(&mandates.payment, of_payment),
        }
    }

    pub(super) fn part(&self) -> Part {
        Part::data(json!({ CHECKOUT_RECEIPT: self.checkout, PAYMENT_RECEIPT: self.payment }))
    }
}

/// The `sd_hash` of a chain's last token.
pub(super) fn reference(chain: &str) -> String {
    let last = pieces(chain).last().unwrap_or_default();
    SdJwt::parse(last).map_or(SdHash::Sha256, |token| token.hash).of(last)
}
