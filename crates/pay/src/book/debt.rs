//! Who has had work with effects and has not paid for it.
//!
//! Verifying a payment reserves nothing, so work that starts before it is settled is done on credit.
//! A debtor's entry only names payments. Their own states say what is still owed, so whatever closes
//! a payment clears its debt, with no second write.

use duta_engine::Books;
use duta_engine::store::{Entry, StoreError};
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Kept, PAYMENTS, Payment, State, persist};

/// The book's name.
pub const DEBTORS: &str = "debtors";

/// A wallet, a signed-in caller, or an anonymous caller's address. It is part of the stored format.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Debtor {
    /// The ids of its payments that were unsettled when it was last written.
    pub payments: Vec<String>,
}

/// Whether a buyer may start work with effects.
pub(crate) enum Credit {
    /// It may, if these entries are stored with its payment.
    Granted(Vec<Entry>),
    /// It may once earlier work, which is running, has been paid for.
    InUse,
    /// It must first see to this payment.
    Refused(Box<Payment>),
}

/// A payment that is not settled, and whether a turn is on its way to settling it.
struct Unsettled {
    payment: Payment,
    is_running: bool,
}

impl Credit {
    /// The credit for the payment `id`, of a buyer who may have `limit` unsettled at once.
    pub(crate) async fn of(
        books: &Books,
        wallet: &str,
        id: &str,
        limit: usize,
        kept_until: Timestamp,
    ) -> Result<Self, StoreError> {
        let (mut entries, mut is_in_use) = (Vec::new(), false);
        for debtor in buyer(books, wallet) {
            let (mut debtor, mut unsettled) = read(books, &debtor, kept_until).await?;
            unsettled.retain(|it| !it.was_interrupted());
            let is_full = unsettled.len() >= limit;
            let is_stuck = is_full && unsettled.iter().all(|it| !it.is_running);
            if let Some(at) = unsettled.iter().position(|it| is_stuck || it.is_owed()) {
                return Ok(Self::Refused(unsettled.swap_remove(at).payment.into()));
            }
            is_in_use |= is_full;
            debtor.value.payments.push(id.to_owned());
            entries.push(debtor.next());
        }
        Ok(if is_in_use { Self::InUse } else { Self::Granted(entries) })
    }
}

impl Unsettled {
    fn is_owed(&self) -> bool {
        matches!(self.payment.state, State::Unpaid | State::Unconfirmed)
    }

    /// Its work was cut short, which may be the server's fault or the buyer's doing.
    fn was_interrupted(&self) -> bool {
        self.payment.state == State::Interrupted
    }

    fn ends_credit(&self) -> bool {
        self.is_owed() || self.was_interrupted()
    }
}

/// Whether the buyer must pay before its work starts. It must if earlier work of its own was cut
/// short, or if it is anonymous and at an address from which work is unpaid, since a new wallet costs
/// nothing. It is not refused, since many may share the address. A platform's unnamed users count as
/// one address.
pub(crate) async fn must_pay_first(books: &Books, wallet: &str) -> Result<bool, StoreError> {
    for debtor in buyer(books, wallet).into_iter().chain(address(books)) {
        let (_, unsettled) = read(books, &debtor, Timestamp::now()).await?;
        if unsettled.iter().any(Unsettled::ends_credit) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Notes the payment `id` against its caller's address, if that caller is anonymous.
pub(crate) async fn note_address(books: &Books, id: &str, kept_until: Timestamp) {
    let Some(address) = address(books) else { return };
    persist(|| async {
        let (mut debtor, _) = read(books, &address, kept_until).await?;
        if debtor.value.payments.iter().any(|known| known == id) {
            return Ok(Some(()));
        }
        debtor.value.payments.push(id.to_owned());
        Ok(books.post_unrecorded(vec![debtor.next()]).await?.then_some(()))
    })
    .await;
}

/// A debtor's entry, less the payments that have been closed since it was written.
async fn read(
    books: &Books,
    id: &str,
    kept_until: Timestamp,
) -> Result<(Kept<Debtor>, Vec<Unsettled>), StoreError> {
    let stored = Kept::read(books, DEBTORS, id).await?;
    let mut debtor =
        stored.unwrap_or_else(|| Kept::new(DEBTORS, id, Debtor::default(), kept_until));
    debtor.entry.expires = kept_until;
    let mut unsettled = Vec::new();
    for id in std::mem::take(&mut debtor.value.payments) {
        if let Some(found) = find_unsettled(books, &id).await? {
            unsettled.push(found);
            debtor.value.payments.push(id);
        }
    }
    Ok((debtor, unsettled))
}

async fn find_unsettled(books: &Books, id: &str) -> Result<Option<Unsettled>, StoreError> {
    let read = || Kept::<Payment>::read(books, PAYMENTS, id);
    let is_under_way = |it: &Payment| matches!(it.state, State::Accepted | State::Settling);
    let mut found = read().await?.map(|kept| kept.value);
    if let Some(payment) = found.take_if(|it| is_under_way(it)) {
        let head = books.head(&payment.task_id).await?.filter(|it| !it.state.is_terminal());
        if head.as_ref().is_some_and(|head| head.running) {
            return Ok(Some(Unsettled { payment, is_running: true }));
        }
        // Its turn may have ended since the first read. One whose task is gone holds nobody up.
        found = read().await?.map(|kept| kept.value);
        if let Some(payment) = found.take_if(|it| is_under_way(it)) {
            return Ok(head.map(|_| Unsettled { payment, is_running: false }));
        }
    }
    Ok(found.map(|payment| Unsettled { payment, is_running: false }).filter(Unsettled::ends_credit))
}

/// The debtors that a buyer is: its wallet, and its name if it has signed in.
fn buyer(books: &Books, wallet: &str) -> Vec<String> {
    let (mut debtors, caller) =
        (vec![debtor_id("wallet", &wallet.to_ascii_lowercase())], books.caller());
    debtors.extend((!caller.is_shared()).then(|| debtor_id("caller", caller.name())));
    debtors
}

fn address(books: &Books) -> Option<String> {
    let caller = books.caller();
    caller.is_shared().then(|| debtor_id("address", caller.owner().as_str()))
}

fn debtor_id(kind: &str, name: &str) -> String {
    hex::encode(&Sha256::digest(format!("{kind} {name}"))[..16])
}
