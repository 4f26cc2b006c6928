//! The service that checks payments against the chain, and settles them.

use std::time::Duration;

use duta_net::{Connector, Request, UrlSource};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::payload::{PaymentRefusal, SignedTransfer};
use super::terms::PaymentRequirements;

const VERIFY_TIME: Duration = Duration::from_secs(15);
/// Settling takes longer than verifying, since it waits for a block.
const SETTLE_TIME: Duration = Duration::from_secs(60);
const MAX_REPLY: usize = 64 << 10;
/// Fragments of the reasons that report a facilitator's own failure, and say nothing about the
/// payment. They are from x402's specification, its libraries and Coinbase's service.
const FACILITATOR_FAULTS: [&str; 10] = [
    "unexpected_verify_error",
    "unexpected_settle_error",
    "settlement_pending",
    "timed_out",
    "node_failure",
    "unknown_error",
    "failed_to_get_receipt",
    "failed_to_get_balance",
    "failed_to_check_nonce",
    "failed_to_verify_signature",
];

/// Fragments of the reasons that are given before a transaction is sent. Any other reason may come
/// after a transaction was sent, as `transaction_failed` does, and `nonce_already_used` may refer
/// to this very transfer.
const EARLY_REFUSALS: [&str; 19] = [
    "insufficient_funds",
    "insufficient_balance",
    "valid_before",
    "valid_after",
    "invalid_signature",
    "evm_signature",
    "payload_signature",
    "non_canonical_signature",
    "recipient_mismatch",
    "authorization_value",
    "invalid_network",
    "network_mismatch",
    "invalid_scheme",
    "unsupported_scheme",
    "evm_scheme",
    "invalid_x402_version",
    "invalid_payload",
    "invalid_payment_requirements",
    "simulation_failed",
];

#[derive(Clone, Debug)]
pub(super) struct Facilitator {
    pub(super) connector: Connector,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
}

/// x402's `SettleResponse`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Receipt {
    pub(super) success: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) error_reason: Option<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(super) transaction: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub(super) network: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) payer: Option<String>,
}

impl Receipt {
    /// Whether this is a refusal which proves that the facilitator has broadcast no transaction for
    /// this call.
    pub(super) fn proves_nothing_was_sent(&self) -> bool {
        let reason = self.error_reason.as_deref().unwrap_or_default();
        self.transaction.is_empty() && EARLY_REFUSALS.iter().any(|early| reason.contains(early))
    }
}

/// A call to the facilitator that gave no clear answer.
pub(super) enum FacilitatorError {
    NotActedOn,
    /// The facilitator may have acted. This holds the transaction, if the facilitator has named
    /// one.
    InDoubt(String),
}

impl Facilitator {
    pub(super) async fn verify(
        &self,
        sale: &Value,
    ) -> Result<Result<(), PaymentRefusal>, FacilitatorError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct VerifyResponse {
            is_valid: bool,
            invalid_reason: Option<String>,
        }
        let VerifyResponse { is_valid, invalid_reason } =
            self.call("verify", sale, VERIFY_TIME).await?;
        match invalid_reason.as_deref().unwrap_or("invalid_payload") {
            _ if is_valid => Ok(Ok(())),
            reason if is_facilitator_fault(reason) => Err(FacilitatorError::NotActedOn),
            reason => Ok(Err(PaymentRefusal::of(reason, "SETTLEMENT_FAILED"))),
        }
    }

    pub(super) async fn settle(&self, sale: &Value) -> Result<Receipt, FacilitatorError> {
        let receipt: Receipt = self.call("settle", sale, SETTLE_TIME).await?;
        match receipt.error_reason.as_deref() {
            Some(reason) if !receipt.success && is_facilitator_fault(reason) => {
                Err(FacilitatorError::InDoubt(receipt.transaction))
            }
            _ => Ok(receipt),
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        body: &Value,
        time: Duration,
    ) -> Result<T, FacilitatorError> {
        let failed = |why: &dyn std::fmt::Display, is_in_doubt: bool| {
            tracing::warn!("the facilitator did not {name} a payment: {why}");
            match is_in_doubt {
                true => FacilitatorError::InDoubt(String::new()),
                false => FacilitatorError::NotActedOn,
            }
        };
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{name}", self.url.path().trim_end_matches('/')));
        let request = Request::new(Method::POST, url).headers(self.headers.clone());
        let request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let sent =
            self.connector.send(request.body(body.to_string()).timeout(time), UrlSource::Operator);
        let response = sent.await.map_err(|why| failed(&why, why.may_have_arrived()))?;
        let status = response.status();
        let body = response.bytes(MAX_REPLY).await.map_err(|why| failed(&why, true))?;
        // Some facilitators send their answer with an error status, so the body is read whatever
        // the status.
        serde_json::from_slice(&body).map_err(|_| {
            let is_in_doubt = !was_refused_unprocessed(status);
            failed(&format_args!("it answered {status}, with no verdict"), is_in_doubt)
        })
    }
}

fn is_facilitator_fault(reason: &str) -> bool {
    FACILITATOR_FAULTS.iter().any(|fault| reason.contains(fault))
}

/// Whether the status shows that the request was refused before any work. A gateway's own errors,
/// 503 among them, can come after the work, and so can a 303 or a conflict.
fn was_refused_unprocessed(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301 | 307 | 308 | 400..=407 | 410..=498)
}

fn or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The body of a request to verify or to settle. It has the seller's terms, whatever terms the
/// buyer said that it accepted.
pub(super) fn request(
    payment: &SignedTransfer,
    terms: &PaymentRequirements,
    resource: Value,
) -> Value {
    let payload =
        json!({ "x402Version": 2, "resource": resource, "accepted": terms, "payload": payment });
    json!({ "x402Version": 2, "paymentPayload": payload, "paymentRequirements": terms })
}
