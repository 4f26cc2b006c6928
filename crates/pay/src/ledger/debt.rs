//! Tracks the buyers who have had work with effects and have not paid for it.
//!
//! Verifying a payment reserves nothing, so work that starts before it is settled is done on credit.
//! A debtor's document only names payments. Their own states say what is still owed, so whatever closes
//! a payment clears its debt, with no second write.

use duta_engine::DocumentStore;
use duta_engine::ext::*;
use duta_engine::store::{StoreError, StoredDocument};
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{PAYMENTS, Payment, PaymentState, TypedDocument, retry_until_stored};

/// The name of the collection of debtors in the store.
pub const DEBTORS: &str = "debtors";

/// A wallet, a signed-in caller, or an anonymous caller's address. It is part of the stored format.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Debtor {
    /// The ids of the debtor's payments that were unsettled when this document was last written.
    pub payments: Vec<String>,
}

/// Whether a buyer may start work with effects.
pub(crate) enum Credit {
    /// The buyer may, if these documents are stored together with its payment.
    Granted(Vec<StoredDocument>),
    /// The buyer may once its earlier work, which is still running, has been paid for.
    InUse,
    /// The buyer must first clear this payment.
    Refused(Box<Payment>),
}

/// A payment that is not settled, and whether a turn is on its way to settling it.
struct UnsettledPayment {
    payment: Payment,
    is_running: bool,
}

impl Credit {
    /// Decides on credit for the payment `id`, from a buyer who may have `limit` unsettled payments
    /// at once.
    pub(crate) async fn of(
        documents: &DocumentStore,
        wallet: &str,
        id: &str,
        limit: usize,
        expires: Timestamp,
    ) -> Result<Self, StoreError> {
        let (mut debtors, mut is_in_use) = (Vec::new(), false);
        for debtor in buyer(documents, wallet) {
            let (mut debtor, mut unsettled) = read(documents, &debtor, expires).await?;
            unsettled.retain(|it| !it.was_interrupted());
            let is_full = unsettled.len() >= limit;
            let is_stuck = is_full && unsettled.iter().all(|it| !it.is_running);
            if let Some(at) = unsettled.iter().position(|it| is_stuck || it.is_owed()) {
                return Ok(Self::Refused(unsettled.swap_remove(at).payment.into()));
            }
            is_in_use |= is_full;
            debtor.value.payments.push(id.to_owned());
            debtors.push(debtor.next());
        }
        Ok(if is_in_use { Self::InUse } else { Self::Granted(debtors) })
    }
}

impl UnsettledPayment {
    fn is_owed(&self) -> bool {
        matches!(self.payment.state, PaymentState::Unpaid | PaymentState::Unconfirmed)
    }

    /// Its work was cut short, which may be the server's fault or the buyer's doing.
    fn was_interrupted(&self) -> bool {
        self.payment.state == PaymentState::Interrupted
    }

    fn ends_credit(&self) -> bool {
        self.is_owed() || self.was_interrupted()
    }
}

/// Whether the buyer must pay before its work starts. It must if earlier work of its own was cut
/// short, or if it is anonymous and at an address from which work is unpaid, since a new wallet costs
/// nothing. It is not refused, since many may share the address. A platform's unnamed users count as
/// one address.
pub(crate) async fn must_pay_first(
    documents: &DocumentStore,
    wallet: &str,
) -> Result<bool, StoreError> {
    for debtor in buyer(documents, wallet).into_iter().chain(address(documents)) {
        let (_, unsettled) = read(documents, &debtor, Timestamp::now()).await?;
        if unsettled.iter().any(UnsettledPayment::ends_credit) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Notes the payment `id` against its caller's address, if that caller is anonymous.
pub(crate) async fn record_address_debt(documents: &DocumentStore, id: &str, expires: Timestamp) {
    let Some(address) = address(documents) else { return };
    retry_until_stored(|| async {
        let (mut debtor, _) = read(documents, &address, expires).await?;
        if debtor.value.payments.iter().any(|known| known == id) {
            return Ok(Some(()));
        }
        debtor.value.payments.push(id.to_owned());
        Ok(documents.put(vec![debtor.next()]).await?.then_some(()))
    })
    .await;
}

/// Reads a debtor, without the payments that have been closed since the debtor was written.
async fn read(
    documents: &DocumentStore,
    id: &str,
    expires: Timestamp,
) -> Result<(TypedDocument<Debtor>, Vec<UnsettledPayment>), StoreError> {
    let stored = TypedDocument::read(documents, DEBTORS, id).await?;
    let mut debtor =
        stored.unwrap_or_else(|| TypedDocument::new(DEBTORS, id, Debtor::default(), expires));
    debtor.stored.expires = expires;
    let mut unsettled = Vec::new();
    for id in std::mem::take(&mut debtor.value.payments) {
        if let Some(found) = find_unsettled(documents, &id).await? {
            unsettled.push(found);
            debtor.value.payments.push(id);
        }
    }
    Ok((debtor, unsettled))
}

async fn find_unsettled(
    documents: &DocumentStore,
    id: &str,
) -> Result<Option<UnsettledPayment>, StoreError> {
    let read = || TypedDocument::<Payment>::read(documents, PAYMENTS, id);
    let is_under_way =
        |it: &Payment| matches!(it.state, PaymentState::Accepted | PaymentState::Settling);
    let mut found = read().await?.map(|stored| stored.value);
    if let Some(payment) = found.take_if(|it| is_under_way(it)) {
        let head =
            documents.task_head(&payment.task_id).await?.filter(|it| !it.state.is_terminal());
        if head.as_ref().is_some_and(|head| head.running) {
            return Ok(Some(UnsettledPayment { payment, is_running: true }));
        }
        // The payment's turn may have ended since the first read. A payment whose task is gone
        // blocks nobody.
        found = read().await?.map(|stored| stored.value);
        if let Some(payment) = found.take_if(|it| is_under_way(it)) {
            return Ok(head.map(|_| UnsettledPayment { payment, is_running: false }));
        }
    }
    Ok(found
        .map(|payment| UnsettledPayment { payment, is_running: false })
        .filter(UnsettledPayment::ends_credit))
}

/// The debtors that a buyer is: its wallet, and its name if it has signed in.
fn buyer(documents: &DocumentStore, wallet: &str) -> Vec<String> {
    let mut debtors = vec![debtor_id("wallet", &wallet.to_ascii_lowercase())];
    let caller = documents.caller();
    debtors.extend((!caller.is_shared()).then(|| debtor_id("caller", caller.name())));
    debtors
}

fn address(documents: &DocumentStore) -> Option<String> {
    let caller = documents.caller();
    caller.is_shared().then(|| debtor_id("address", caller.owner().as_str()))
}

fn debtor_id(kind: &str, name: &str) -> String {
    hex::encode(&Sha256::digest(format!("{kind} {name}"))[..16])
}
