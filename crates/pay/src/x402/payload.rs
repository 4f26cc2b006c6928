//! A payment as a buyer sends it, checked against the terms that were offered.

use duta_types::{Json, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::chain::{bytes, whole};
use super::terms::{EXACT, PaymentRequirements};
use super::{Address, Network};

/// The limit is generous, since a smart wallet's signature may hold the code that deploys the
/// wallet.
const MAX_BYTES: usize = 16 << 10;
/// A payment that expires sooner than this is refused, since it could expire before even short work
/// is done and settled.
const LEAST_SECONDS: u128 = 30;

/// The `payload` of the scheme `exact`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SignedTransfer {
    pub(super) signature: String,
    pub(super) authorization: Transfer,
}

/// EIP-3009's `TransferWithAuthorization`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Transfer {
    pub(super) from: String,
    pub(super) to: String,
    pub(super) value: String,
    pub(super) valid_after: String,
    pub(super) valid_before: String,
    pub(super) nonce: String,
}

#[derive(Deserialize)]
struct PaymentPayload {
    /// The version is a float, since it may have passed through protobuf's `Struct`.
    #[serde(rename = "x402Version")]
    version: f64,
    accepted: Option<ChosenTerms>,
    /// Version 1 of x402 has the chosen terms at the top level.
    #[serde(flatten)]
    choice: ChosenTerms,
    payload: SignedTransfer,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChosenTerms {
    scheme: String,
    network: String,
    asset: Option<String>,
    amount: Option<String>,
}

/// Why a payment was turned down.
#[derive(Debug)]
pub(super) struct PaymentRefusal {
    /// The error code of the A2A extension.
    pub(super) code: &'static str,
    /// The reason in x402's own vocabulary.
    pub(super) reason: String,
    pub(super) words: String,
}

impl PaymentRefusal {
    /// The refusal for one of x402's reasons. Facilitators spell those in several ways, so a reason
    /// is matched by a keyword.
    pub(super) fn of(reason: &str, otherwise: &'static str) -> Self {
        const KNOWN: [(&[&str], &str, &str); 8] = [
            (&["insufficient"], "INSUFFICIENT_FUNDS", "the wallet has too little"),
            (&["valid_before", "expired"], "EXPIRED_PAYMENT", "it has expired, or is about to"),
            (&["valid_after"], "EXPIRED_PAYMENT", "it is not valid yet"),
            (&["nonce", "already_used"], "DUPLICATE_NONCE", "it has been used"),
            (&["network"], "NETWORK_MISMATCH", "it is for another network"),
            (&["value", "amount"], "INVALID_AMOUNT", "it is for another amount"),
            (&["recipient"], "INVALID_SIGNATURE", "it is signed for another payee"),
            (&["signature"], "INVALID_SIGNATURE", "its signature is not valid for these terms"),
        ];
        let reason = format!("{reason:.200}");
        let known = KNOWN.iter().find(|(words, ..)| words.iter().any(|word| reason.contains(word)));
        let (code, words) = known.map_or((otherwise, &*reason), |(_, code, words)| (*code, *words));
        Self { code, words: words.to_owned(), reason }
    }

    fn malformed(reason: &str, words: impl Into<String>) -> Self {
        Self { code: "INVALID_PAYLOAD", reason: reason.to_owned(), words: words.into() }
    }
}

impl SignedTransfer {
    /// Reads a payment and checks it against `terms`. The facilitator checks the signature and the
    /// funds.
    pub(super) fn read(json: &Json, terms: &PaymentRequirements) -> Result<Self, PaymentRefusal> {
        let malformed = |words: String| PaymentRefusal::malformed("invalid_payload", words);
        if json.as_str().len() > MAX_BYTES {
            return Err(malformed(format!("it is larger than {MAX_BYTES} bytes")));
        }
        let PaymentPayload { version, accepted, choice, payload } = json
            .to()
            .map_err(|why| malformed(format!("it cannot be read: {:.200}", why.to_string())))?;
        let choice = match accepted {
            Some(accepted) if version == 2.0 => accepted,
            _ if version == 2.0 => return Err(malformed("it has no `accepted`".to_owned())),
            _ if version == 1.0 => choice,
            _ => {
                let words = "its version is neither 1 nor 2";
                return Err(PaymentRefusal::malformed("invalid_x402_version", words));
            }
        };
        if choice.scheme != EXACT {
            return Err(PaymentRefusal::malformed("invalid_scheme", "its scheme is not `exact`"));
        }
        let Transfer { from, to, value, valid_after, valid_before, nonce } = &payload.authorization;
        let (Some(_), Some(_), Some(after), Some(_)) =
            (Address::read(from), bytes::<32>(nonce), whole(valid_after), whole(valid_before))
        else {
            return Err(malformed("its authorization is malformed".to_owned()));
        };
        let is_price = |amount: &String| whole(amount) == whole(&terms.amount);
        let reason = if choice.network.parse::<Network>().ok() != terms.network.parse().ok() {
            "invalid_network"
        } else if choice.asset.is_some_and(|it| Address::read(&it) != Address::read(&terms.asset)) {
            let words = "it is signed for another asset";
            return Err(PaymentRefusal {
                code: "INVALID_SIGNATURE",
                ..PaymentRefusal::malformed("invalid_payment_requirements", words)
            });
        } else if Address::read(to) != Address::read(&terms.pay_to) {
            "invalid_exact_evm_payload_recipient_mismatch"
        } else if !choice.amount.iter().chain([value]).all(is_price) {
            "invalid_exact_evm_payload_authorization_value_mismatch"
        } else if payload.has_too_little_time() {
            "invalid_exact_evm_payload_authorization_valid_before"
        } else if after > now() {
            "invalid_exact_evm_payload_authorization_valid_after"
        } else {
            return Ok(payload);
        };
        Err(PaymentRefusal::of(reason, ""))
    }

    /// An id that is the same for every spelling of one authorisation, which a token honours only
    /// once.
    pub(super) fn id(&self, terms: &PaymentRequirements) -> String {
        let Transfer { from, nonce, .. } = &self.authorization;
        let name = format!("{} {} {from} {nonce}", terms.network, terms.asset).to_ascii_lowercase();
        format!("x402-{}", hex::encode(&Sha256::digest(name)[..16]))
    }

    pub(super) fn has_too_little_time(&self) -> bool {
        whole(&self.authorization.valid_before).unwrap_or_default() < now() + LEAST_SECONDS
    }

    pub(super) fn expiry(&self) -> Timestamp {
        let seconds = whole(&self.authorization.valid_before).unwrap_or_default();
        Timestamp::from_millis(seconds.saturating_mul(1000).try_into().unwrap_or(i64::MAX))
    }
}

/// The time in seconds since 1970, as an authorization states it.
fn now() -> u128 {
    u128::try_from(Timestamp::now().millis() / 1000).unwrap_or_default()
}
