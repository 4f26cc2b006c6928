//! The ledger of payments, which operators read. Its documents are part of the stored format.

pub(crate) mod debt;
mod operator;
mod state;

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::store::{StoreError, StoredDocument};
use duta_engine::{DocumentStore, Turn};
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use debt::{DEBTORS, Debtor};
pub use state::PaymentState;

/// The name of the collection of payments in the store.
pub const PAYMENTS: &str = "payments";
/// How long a payment's record is kept by default. A card payment can be disputed for 540 days.
pub const RETENTION: Duration = Duration::from_secs(730 * 24 * 60 * 60);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// One x402 payment, or one AP2 purchase.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Payment {
    /// The payment's id, which starts with the name of its protocol.
    pub id: String,
    /// When the payment was accepted.
    pub time: Timestamp,
    /// The payment's state.
    pub state: PaymentState,
    /// The agent.
    pub agent: String,
    /// The skill.
    pub skill: String,
    /// The task.
    pub task_id: String,
    /// The name of the task's owner.
    pub caller: String,
    /// The wallet's address, or the id of the key that signed the mandate.
    pub payer: String,
    /// The amount, as a whole number of the smallest unit.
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

/// A value, and the stored document that it was read from or is to be written to.
pub(crate) struct TypedDocument<T> {
    pub(crate) value: T,
    stored: StoredDocument,
}

impl<T: Serialize + DeserializeOwned> TypedDocument<T> {
    pub(crate) fn new(collection: &str, id: &str, value: T, expires: Timestamp) -> Self {
        let stored = StoredDocument {
            key: key(collection, id),
            collection: collection.to_owned(),
            version: 0,
            time: Timestamp::now(),
            expires,
            is_open: false,
            json: String::new(),
        };
        Self { value, stored }
    }

    pub(crate) async fn read(
        documents: &DocumentStore,
        collection: &str,
        id: &str,
    ) -> Result<Option<Self>, StoreError> {
        let read = |stored: StoredDocument| match serde_json::from_str(&stored.json) {
            Ok(value) => Ok(Self { value, stored }),
            Err(why) => Err(StoreError(format!("cannot read {}: {why}", stored.key))),
        };
        documents.get(&key(collection, id)).await?.map(read).transpose()
    }

    pub(crate) fn next(&self) -> StoredDocument {
        let json = serde_json::to_string(&self.value).expect("a document always serialises");
        StoredDocument { version: self.stored.version + 1, json, ..self.stored.clone() }
    }
}

/// The store's key for the document `id` of `collection`.
pub fn key(collection: &str, id: &str) -> String {
    format!("{collection}/{id}")
}

impl Payment {
    /// The amount and its unit, for a person. A token's decimals are not known, so its amount stays
    /// in the smallest unit.
    pub fn sum(&self) -> String {
        match self.amount.parse() {
            Ok(minor) if !self.unit.contains(':') => crate::ap2::money(minor, &self.unit),
            _ => format!("{} {}", self.amount, self.unit),
        }
    }

    pub(crate) fn accepted(turn: &Turn, id: &str, skill: &str) -> Self {
        Self {
            id: id.to_owned(),
            time: Timestamp::now(),
            state: PaymentState::Accepted,
            agent: turn.agent_name().to_owned(),
            skill: skill.to_owned(),
            task_id: turn.task_id().to_owned(),
            caller: turn.caller().name().to_owned(),
            payer: String::new(),
            amount: String::new(),
            unit: String::new(),
            reference: String::new(),
            reason: String::new(),
            minable_until: None,
        }
    }

    /// Reads the payment with this id, and keeps trying while the store is failing.
    pub(crate) async fn read(documents: &DocumentStore, id: &str) -> Option<Self> {
        let read =
            || async { Ok(Some(TypedDocument::<Self>::read(documents, PAYMENTS, id).await?)) };
        retry_until_stored(read).await.map(|stored| stored.value)
    }

    /// Moves the payment to `state` if that is [allowed](PaymentState::may_become), and returns the
    /// payment as it then is. It keeps trying while the store is failing.
    pub(crate) async fn advance(
        documents: &DocumentStore,
        id: &str,
        state: PaymentState,
        reference: &str,
        reason: &str,
    ) -> Option<Self> {
        retry_until_stored(|| async {
            let Some(mut stored) = TypedDocument::<Self>::read(documents, PAYMENTS, id).await?
            else {
                return Ok(Some(None));
            };
            if !stored.value.state.may_become(state) {
                return Ok(Some(Some(stored.value)));
            }
            (stored.value.state, stored.value.reason) = (state, format!("{reason:.300}"));
            if !reference.is_empty() {
                stored.value.reference = format!("{reference:.200}");
            }
            Ok(stored.store_audited(documents, Vec::new()).await?.then_some(Some(stored.value)))
        })
        .await
    }
}

impl TypedDocument<Payment> {
    /// Stores the payment, its audit record and `others` in one commit. Returns false if any of the
    /// documents has changed meanwhile.
    pub(crate) async fn store_audited(
        &self,
        documents: &DocumentStore,
        mut others: Vec<StoredDocument>,
    ) -> Result<bool, StoreError> {
        let Payment { id, state, skill, .. } = &self.value;
        others.push(StoredDocument { is_open: state.is_open(), ..self.next() });
        let (amount, outcome) = (&self.value.sum(), state.name());
        let record = AuditRecord {
            operation: "Payment",
            skill,
            payment: id,
            amount,
            outcome,
            ..AuditRecord::default()
        };
        let is_stored = documents.put_audited(others, record).await?;
        if is_stored && state.is_open() && *state != PaymentState::Settling {
            tracing::warn!("the payment {id} is {outcome}; see `duta payment list --open`");
        }
        Ok(is_stored)
    }
}

/// Records in the audit trail that a payment or a mandate was refused, with the error's code.
pub(crate) async fn record_refusal(documents: &DocumentStore, skill: &str, reason: &str) {
    let record = AuditRecord {
        operation: "Payment",
        skill,
        outcome: "refused",
        reason,
        ..AuditRecord::default()
    };
    // An error is ignored, since the turn's own record follows and is retried while the store is
    // failing.
    let _ = documents.put_audited(Vec::new(), record).await;
}

/// Repeats `attempt` until it has an outcome. An attempt returns `None` when it has lost a race
/// with another writer.
pub(crate) async fn retry_until_stored<T, F>(attempt: impl Fn() -> F) -> T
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
