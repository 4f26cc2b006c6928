//! What is kept of a purchase, and how anyone can check it later with no server.

use duta_trust::audit::{AuditFilter, ExportVerifier};
use duta_trust::{Jwk, Jws};
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chain::{MandateChain, MandateKind, holder_key};
use super::constraint::Constraint;
use super::receipt::{Receipts, reference};
use super::sd_jwt::SdHash;
use super::verify::{SignedCheckout, VerifiedMandates};
use super::{ClaimMap, Mandates, Trusted};
use crate::PayError;

/// The name of the collection of evidence in the store.
pub const EVIDENCE: &str = "evidence";
const FORMAT: u32 = 1;

/// The evidence of one purchase. The receipts hold its digest, so the order of its fields is part
/// of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct PurchaseEvidence {
    pub(super) task_id: String,
    pub(super) accepted_at: Timestamp,
    pub(super) merchant_key: Jwk,
    /// The signers of the Checkout and of the Payment Mandate.
    pub(super) user_keys: [Jwk; 2],
    /// The id of the key that signed the audit trail at the time of the purchase.
    pub(super) audit_key: Option<String>,
    pub(super) checkout_jwt: String,
    pub(super) checkout_mandate: String,
    pub(super) payment_mandate: String,
}

/// The stored document of a purchase. It is part of the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct EvidenceDocument {
    pub(super) evidence: PurchaseEvidence,
    /// The open mandates whose quotas the purchase has used.
    pub(super) uses: Vec<String>,
    pub(super) receipts: Option<Receipts>,
}

/// One purchase, as it is exported.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvidenceBundle {
    format: u32,
    purchase: PurchaseEvidence,
    receipts: Receipts,
    /// The lines of the audit trail's export for the purchase's task.
    pub audit: Vec<String>,
}

/// What a bundle shows. Its texts quote the parties, so escape them for wherever they go.
#[derive(Debug)]
pub struct EvidenceFindings {
    /// Who authorised what, a sentence at a time.
    pub account: Vec<String>,
    /// The role and the thumbprint of each key that the findings depend on.
    pub keys: Vec<(&'static str, String)>,
}

impl PurchaseEvidence {
    pub(super) fn digest(&self) -> String {
        SdHash::Sha256.of(&serde_json::to_string(self).expect("strings always serialise"))
    }

    pub(super) fn mandates(&self) -> Mandates {
        Mandates { checkout: self.checkout_mandate.clone(), payment: self.payment_mandate.clone() }
    }
}

impl EvidenceBundle {
    /// Makes a bundle from a stored document. The bundle has no audit records yet.
    pub fn of_document(document: &str) -> Result<Self, PayError> {
        let EvidenceDocument { evidence: purchase, receipts, .. } =
            serde_json::from_str(document).map_err(PayError::new)?;
        let receipts = receipts.ok_or_else(|| PayError::new("its order is still being placed"))?;
        Ok(Self { format: FORMAT, purchase, receipts, audit: Vec::new() })
    }

    /// The filter for the audit records that belong in the bundle.
    pub fn filter(&self) -> AuditFilter {
        AuditFilter { task: Some(self.purchase.task_id.clone()), ..AuditFilter::default() }
    }

    /// Reads an exported bundle, and refuses one with any content that would go unchecked.
    pub fn of_json(json: &Value) -> Result<Self, PayError> {
        let bundle = Self::deserialize(json).map_err(PayError::new)?;
        let is_whole = serde_json::json!(bundle) == *json;
        is_whole.then_some(bundle).ok_or_else(|| PayError::new("it is not as it was exported"))
    }

    /// Verifies the mandates as of the time when they were accepted. The audit records must be
    /// signed by the key of that time, or by one of `pins`.
    pub fn verify(&self, pins: &[String]) -> Result<EvidenceFindings, PayError> {
        let PurchaseEvidence { task_id, accepted_at, merchant_key, user_keys, .. } = &self.purchase;
        if self.format != FORMAT {
            return Err(PayError::new(format!("its format, {}, is not known", self.format)));
        }
        let signed = SignedCheckout::read(&self.purchase.checkout_jwt, Some(merchant_key))
            .ok_or_else(|| PayError::new("the merchant's key has not signed the checkout"))?;
        let mandates = self.purchase.mandates();
        let trusted = user_keys.iter().cloned().fold(Trusted::default(), Trusted::key);
        let verified =
            signed.verify(&mandates, &trusted, *accepted_at).map_err(|it| PayError::new(it.why))?;
        let receipt = self.receipt(&self.receipts.checkout, &mandates.checkout)?;
        let status = self.receipt(&self.receipts.payment, &mandates.payment)?.remove("payment_id");
        if status.is_none_or(|id| id != signed.checkout.id) || receipt.contains_key("payment_id") {
            return Err(PayError::new("its receipts are not one of each kind"));
        }
        let (records, audit_key) = self.audit()?;
        let is_vouched = self.purchase.audit_key.as_ref().map(|key| *key == audit_key);
        if is_vouched == Some(false) && !pins.contains(&audit_key) {
            return Err(PayError::new(format!(
                "its audit records are sealed by {audit_key}, which was not the merchant's key for them. \
                 If that has been rotated since, give the new one as a key that you trust"
            )));
        }

        let VerifiedMandates { for_checkout, for_payment, charge, .. } = &verified;
        let claim = |name| receipt.get(name).and_then(Value::as_str).unwrap_or_default();
        let mut account = vec![format!("The merchant offered {}.", signed.checkout.words())];
        account.extend(grant(for_checkout, MandateKind::Checkout, "this checkout"));
        let paying = format!("paying for it with {}", charge.payment_instrument.words());
        account.extend(grant(for_payment, MandateKind::Payment, &paying));
        let outcome = match claim("status") {
            "Success" => format!("placed the order {}.", claim("order_id")),
            _ => format!("then said: {}", claim("error_description")),
        };
        account.push(format!("The merchant accepted that at {accepted_at}, and {outcome}"));
        account.push(format!("The audit trail has {records} records of its task, {task_id}."));
        let mut keys = vec![("merchant", merchant_key.thumbprint())];
        keys.extend([for_checkout, for_payment].map(|chain| ("user", chain.signer.thumbprint())));
        keys.extend(is_vouched.is_none().then_some(("audit", audit_key)));
        keys.dedup();
        Ok(EvidenceFindings { account, keys })
    }

    fn receipt(&self, jwt: &str, mandate: &str) -> Result<ClaimMap, PayError> {
        let jws = Jws::parse(jwt).filter(|jws| jws.is_signed_by(&self.purchase.merchant_key));
        let claims =
            jws.ok_or_else(|| PayError::new("the merchant's key has not signed a receipt"))?.claims;
        let has = |name, wanted: String| claims.get(name).is_some_and(|it| *it == wanted);
        match has("reference", reference(mandate)) && has("evidence_hash", self.purchase.digest()) {
            true => Ok(claims),
            false => Err(PayError::new("a receipt is not of this purchase as it stands here")),
        }
    }

    /// Verifies the audit records, and returns their number and the id of the key that signed them.
    fn audit(&self) -> Result<(u64, String), PayError> {
        let mut verifier = ExportVerifier::new(Vec::new(), Vec::new());
        let taken = self.audit.iter().try_for_each(|line| verifier.take(line.as_bytes()));
        let proof = taken.and_then(|()| verifier.finish());
        let proof = proof.map_err(|flaw| PayError::new(format!("its audit records: {flaw}")))?;
        match proof.filter == self.filter() {
            true => Ok((proof.records, proof.key)),
            false => Err(PayError::new("its audit records are not those of its task")),
        }
    }
}

/// Describes how the right to `action` passed from the chain's signer to whoever used it.
fn grant(chain: &MandateChain<'_>, kind: MandateKind, action: &str) -> Vec<String> {
    let mut who = format!("The user, by the word of the key {},", chain.signer.thumbprint());
    let mut account = Vec::new();
    for link in &chain.open {
        let agent = holder_key(&link.content).map(|key| key.thumbprint()).unwrap_or_default();
        let until = link.expiry().map_or("with no end".to_owned(), |time| format!("until {time}"));
        let terms = Constraint::all(&link.content, kind).into_iter().flatten().map(|it| it.words());
        let terms = Vec::from_iter(terms).join("; ");
        account.push(format!("{who} allowed the agent with the key {agent}, {until}: {terms}."));
        who = "That agent".to_owned();
    }
    let how = if chain.open.is_empty() { "in person" } else { "within those limits" };
    account.push(format!("{who} signed for {action}, {how}."));
    account
}
