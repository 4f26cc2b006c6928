//! What a seller asks for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const EXACT: &str = "exact";

/// x402's `PaymentRequirements`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PaymentRequirements {
    pub(super) scheme: String,
    pub(super) network: String,
    pub(super) amount: String,
    pub(super) asset: String,
    pub(super) pay_to: String,
    pub(super) max_timeout_seconds: u64,
    pub(super) extra: Value,
}

impl PaymentRequirements {
    pub(super) fn price(&self) -> String {
        let name = self.extra["name"].as_str().unwrap_or_default();
        format!("{} of the smallest unit of {name} on {}", self.amount, self.network)
    }
}
