//! The book of payments, which operators read. Its entries are part of the stored format.

pub(crate) mod debt;
mod operator;
mod state;

use std::time::Duration;

use duta_engine::store::{Entry, StoreError};
use duta_engine::{Books, Turn};
use duta_trust::audit::Record;
use duta_types::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use debt::{DEBTORS, Debtor};
pub use state::State;

/// The book's name.
pub const PAYMENTS: &str = "payments";
/// How long its entries are kept by default. A card payment can be disputed for 540 days.
pub const RETENTION: Duration = Duration::from_secs(730 * 24 * 60 * 60);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// One x402 payment, or one AP2 purchase.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Payment {
    /// It starts with its protocol's name.
    pub id: String,
    /// When it was accepted.
    pub time: Timestamp,
    /// How it stands.
    pub state: State,
    /// The agent.
    pub agent: String,
    /// The skill.
    pub skill: String,
    /// The task.
    pub task_id: String,
    /// Whose task it is.
    pub caller: String,
    /// The wallet's address, or the id of the key that signed the mandate.
    pub payer: String,
    /// A whole number of the smallest unit.
    pub amount: String,
    /// A currency's code, or a network and an asset.
    pub unit: String,
    /// The transaction or the order, once there is one.
    pub reference: String,
    /// What went wrong.
    pub reason: String,
    /// When an x402 authorization expires. Until then, whoever has it can still have it settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minable_until: Option<Timestamp>,
}

/// A document, and the entry that it was read from or is to be.
pub(crate) struct Kept<T> {
    pub(crate) value: T,
    entry: Entry,
}

impl<T: Serialize + DeserializeOwned> Kept<T> {
    pub(crate) fn new(book: &str, id: &str, value: T, expires: Timestamp) -> Self {
        let (key, book, time) = (key(book, id), book.to_owned(), Timestamp::now());
        let document = String::new();
        Self {
            value,
            entry: Entry { key, book, version: 0, time, expires, is_open: false, document },
        }
    }

    pub(crate) async fn read(
        books: &Books,
        book: &str,
        id: &str,
    ) -> Result<Option<Self>, StoreError> {
        let read = |entry: Entry| match serde_json::from_str(&entry.document) {
            Ok(value) => Ok(Self { value, entry }),
            Err(why) => Err(StoreError(format!("cannot read {}: {why}", entry.key))),
        };
        books.entry(&key(book, id)).await?.map(read).transpose()
    }

    pub(crate) fn next(&self) -> Entry {
        let document = serde_json::to_string(&self.value).expect("an entry always serialises");
        Entry { version: self.entry.version + 1, document, ..self.entry.clone() }
    }
}

/// The key of an entry.
pub fn key(book: &str, id: &str) -> String {
    format!("{book}/{id}")
}

impl Payment {
    /// Its amount and unit, for a person. A token's decimals are not known.
    pub fn sum(&self) -> String {
        match self.amount.parse() {
            Ok(minor) if !self.unit.contains(':') => crate::ap2::money(minor, &self.unit),
            _ => format!("{} {}", self.amount, self.unit),
        }
    }

    pub(crate) fn accepted(turn: &Turn, id: &str, skill: &str) -> Self {
        let (payer, amount, unit, reference, reason) = Default::default();
        Self {
            id: id.to_owned(),
            time: Timestamp::now(),
            state: State::Accepted,
            agent: Books::from(turn).agent().to_owned(),
            skill: skill.to_owned(),
            task_id: turn.task_id().to_owned(),
            caller: turn.caller().name().to_owned(),
            payer,
            amount,
            unit,
            reference,
            reason,
            minable_until: None,
        }
    }

    /// The payment with this id. It waits for a store that is failing.
    pub(crate) async fn read(books: &Books, id: &str) -> Option<Self> {
        let read = || async { Ok(Some(Kept::<Self>::read(books, PAYMENTS, id).await?)) };
        persist(read).await.map(|kept| kept.value)
    }

    /// Moves the payment on if it [may be](State::may_become), and returns it as it then is. It waits
    /// for a store that is failing.
    pub(crate) async fn advance(
        books: &Books,
        id: &str,
        state: State,
        reference: &str,
        reason: &str,
    ) -> Option<Self> {
        persist(|| async {
            let Some(mut kept) = Kept::<Self>::read(books, PAYMENTS, id).await? else {
                return Ok(Some(None));
            };
            if !kept.value.state.may_become(state) {
                return Ok(Some(Some(kept.value)));
            }
            (kept.value.state, kept.value.reason) = (state, format!("{reason:.300}"));
            if !reference.is_empty() {
                kept.value.reference = format!("{reference:.200}");
            }
            Ok(kept.post(books, Vec::new()).await?.then_some(Some(kept.value)))
        })
        .await
    }
}

impl Kept<Payment> {
    /// Stores it with its audit record, and `others` with it. False if any has changed meanwhile.
    pub(crate) async fn post(
        &self,
        books: &Books,
        mut others: Vec<Entry>,
    ) -> Result<bool, StoreError> {
        let Payment { id, state, skill, .. } = &self.value;
        others.push(Entry { is_open: state.is_open(), ..self.next() });
        let (amount, outcome) = (&self.value.sum(), state.name());
        let record = Record {
            operation: "Payment",
            skill,
            payment: id,
            amount,
            outcome,
            ..Record::default()
        };
        let is_posted = books.post(others, record).await?;
        if is_posted && state.is_open() && *state != State::Settling {
            tracing::warn!("the payment {id} is {outcome}; see `duta payment list --open`");
        }
        Ok(is_posted)
    }
}

/// Puts on record that a payment or a mandate was turned down, with its error's code.
pub(crate) async fn record_refusal(books: &Books, skill: &str, reason: &str) {
    let record =
        Record { operation: "Payment", skill, outcome: "refused", reason, ..Record::default() };
    // The turn's own record follows, and waits for a store that is failing.
    let _ = books.post(Vec::new(), record).await;
}

/// Tries until there is an outcome. `None` is a race that was lost.
pub(crate) async fn persist<T, F>(attempt: impl Fn() -> F) -> T
where
    F: Future<Output = Result<Option<T>, StoreError>>,
{
    let mut is_logged = false;
    loop {
        match attempt().await {
            Ok(Some(outcome)) => return outcome,
            Ok(None) => {}
            Err(error) => {
                if !std::mem::replace(&mut is_logged, true) {
                    tracing::error!("a payment's record waits for the store: {error}");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}
