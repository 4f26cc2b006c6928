//! What is kept of a purchase, and how anyone can check it later with no server.

use duta_trust::audit::{AuditFilter, ExportVerifier};
use duta_trust::{Jwk, Jws};
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chain::{Chain, Kind, holder_key};
use super::constraint::Constraint;
use super::receipt::{Receipts, reference};
use super::sd_jwt::Hash;
use super::verify::{Authority, SignedCheckout};
use super::{Mandates, Object, Trusted};
use crate::PayError;

/// The book's name.
#[doc(hidden)]
pub const EVIDENCE: &str = "evidence";
const FORMAT: u32 = 1;

/// The receipts have its digest, so the order of its fields is part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Evidence {
    pub(super) task_id: String,
    pub(super) accepted_at: Timestamp,
    pub(super) merchant_key: Jwk,
    /// The signers of the Checkout and of the Payment Mandate.
    pub(super) user_keys: [Jwk; 2],
    /// The id of the key that signed the audit trail then.
    pub(super) audit_key: Option<String>,
    pub(super) checkout_jwt: String,
    pub(super) checkout_mandate: String,
    pub(super) payment_mandate: String,
}

/// The entry. It is part of the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Dossier {
    pub(super) evidence: Evidence,
    /// The open mandates that it was taken from.
    pub(super) uses: Vec<String>,
    pub(super) receipts: Option<Receipts>,
}

/// One purchase, as it is exported.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(hidden)]
pub struct Bundle {
    format: u32,
    purchase: Evidence,
    receipts: Receipts,
    /// The lines of the audit trail's export for its task.
    pub audit: Vec<String>,
}

/// What a bundle shows. Its texts quote the parties, so escape them for wherever they go.
#[derive(Debug)]
#[doc(hidden)]
pub struct Findings {
    /// Who authorised what, a sentence at a time.
    pub account: Vec<String>,
    /// The role and the thumbprint of each key that all of it rests on.
    pub keys: Vec<(&'static str, String)>,
}

impl Evidence {
    pub(super) fn digest(&self) -> String {
        Hash::Sha256.of(&serde_json::to_string(self).expect("strings always serialise"))
    }

    pub(super) fn mandates(&self) -> Mandates {
        Mandates { checkout: self.checkout_mandate.clone(), payment: self.payment_mandate.clone() }
    }
}

impl Bundle {
    /// From the document of an entry. It has no audit records yet.
    pub fn of_entry(document: &str) -> Result<Self, PayError> {
        let Dossier { evidence: purchase, receipts, .. } =
            serde_json::from_str(document).map_err(|why| PayError::new(why.to_string()))?;
        let receipts = receipts.ok_or_else(|| PayError::new("its order is still being placed"))?;
        Ok(Self { format: FORMAT, purchase, receipts, audit: Vec::new() })
    }

    /// The audit records that belong in it.
    pub fn filter(&self) -> AuditFilter {
        AuditFilter { task: Some(self.purchase.task_id.clone()), ..AuditFilter::default() }
    }

    /// It must have nothing that would go unread.
    pub fn of_json(json: &Value) -> Result<Self, PayError> {
        let bundle = Self::deserialize(json).map_err(|why| PayError::new(why.to_string()))?;
        let is_whole = serde_json::json!(bundle) == *json;
        is_whole.then_some(bundle).ok_or_else(|| PayError::new("it is not as it was exported"))
    }

    /// Judges the mandates as of the time when they were accepted. The audit records must be sealed
    /// by the key of that time, or by one of `pins`.
    pub fn verify(&self, pins: &[String]) -> Result<Findings, PayError> {
        let Evidence { task_id, accepted_at, merchant_key, user_keys, checkout_jwt, .. } =
            &self.purchase;
        if self.format != FORMAT {
            return Err(PayError::new(format!("its format, {}, is not known", self.format)));
        }
        let signed = SignedCheckout::read(checkout_jwt, Some(merchant_key));
        let signed = signed
            .ok_or_else(|| PayError::new("the merchant's key has not signed the checkout"))?;
        let mandates = self.purchase.mandates();
        let trusted = user_keys.iter().cloned().fold(Trusted::default(), Trusted::key);
        let authority =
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

        let Authority { for_checkout, for_payment, charge, .. } = &authority;
        let claim = |name| receipt.get(name).and_then(Value::as_str).unwrap_or_default();
        let mut account = vec![format!("The merchant offered {}.", signed.checkout.words())];
        account.extend(grant(for_checkout, Kind::Checkout, "this checkout"));
        let paying = format!("paying for it with {}", charge.payment_instrument.words());
        account.extend(grant(for_payment, Kind::Payment, &paying));
        account.push(match claim("status") {
            "Success" => format!(
                "The merchant accepted that at {accepted_at}, and placed the order {}.",
                claim("order_id")
            ),
            _ => format!(
                "The merchant accepted that at {accepted_at}, and then said: {}",
                claim("error_description")
            ),
        });
        account.push(format!("The audit trail has {records} records of its task, {task_id}."));
        let mut keys = vec![("merchant", merchant_key.thumbprint())];
        keys.extend([for_checkout, for_payment].map(|chain| ("user", chain.signer.thumbprint())));
        keys.extend(is_vouched.is_none().then_some(("audit", audit_key)));
        keys.dedup();
        Ok(Findings { account, keys })
    }

    fn receipt(&self, jwt: &str, mandate: &str) -> Result<Object, PayError> {
        let jws = Jws::parse(jwt).filter(|jws| jws.is_signed_by(&self.purchase.merchant_key));
        let claims =
            jws.ok_or_else(|| PayError::new("the merchant's key has not signed a receipt"))?.claims;
        let has = |name, wanted: String| claims.get(name).is_some_and(|it| *it == wanted);
        match has("reference", reference(mandate)) && has("evidence_hash", self.purchase.digest()) {
            true => Ok(claims),
            false => Err(PayError::new("a receipt is not of this purchase as it stands here")),
        }
    }

    /// How many records there are, and whose they are.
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

/// How the right to `deed` went from the chain's signer to whoever used it.
fn grant(chain: &Chain<'_>, kind: Kind, deed: &str) -> Vec<String> {
    let (mut who, mut account) =
        (format!("The user, by the word of the key {},", chain.signer.thumbprint()), Vec::new());
    for link in &chain.open {
        let agent = holder_key(&link.content).map(|key| key.thumbprint()).unwrap_or_default();
        let until = link.expiry().map_or("with no end".to_owned(), |time| format!("until {time}"));
        let terms = Constraint::all(&link.content, kind).into_iter().flatten().map(|it| it.words());
        account.push(format!(
            "{who} allowed the agent with the key {agent}, {until}: {}.",
            Vec::from_iter(terms).join("; ")
        ));
        who = "That agent".to_owned();
    }
    let how = if chain.open.is_empty() { "in person" } else { "within those limits" };
    account.push(format!("{who} signed for {deed}, {how}."));
    account
}
