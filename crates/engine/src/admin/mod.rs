//! What an operator reads and does across all callers. No operation of the protocol leads here.

mod cancel;
mod inspect;
mod search;
mod wrong_tries;

use duta_types::Error;

pub use cancel::{CancelFilter, CancelReport, UncanceledTask};
pub use inspect::{InspectedTask, TaskDetails, TimelineEvent};
pub use search::{SearchResults, TaskFilter, first_message};
pub(crate) use wrong_tries::WrongTries;
pub use wrong_tries::{CommonMistake, WrongTry, WrongTryReport};

use crate::Engine;
use crate::store::{DocumentQuery, StoreCounts, StoredDocument, TaskHead, Webhook};

impl Engine {
    /// How many tasks, approvals and failing webhooks the store holds.
    pub async fn task_counts(&self) -> Result<StoreCounts, Error> {
        Ok(self.0.store.counts().await?)
    }

    /// A page of the documents that agents keep.
    pub async fn list_documents(&self, query: DocumentQuery) -> Result<Vec<StoredDocument>, Error> {
        Ok(self.0.store.documents(query).await?)
    }

    /// Up to `limit` webhooks whose last delivery failed, each with its task's head. They come newest
    /// first, from below the serial `before`.
    pub async fn failing_webhooks(
        &self,
        before: Option<u64>,
        limit: usize,
    ) -> Result<Vec<(Webhook, TaskHead)>, Error> {
        let before = before.unwrap_or(u64::MAX).min(i64::MAX.cast_unsigned());
        Ok(self.0.store.failing_webhooks(before, limit).await?)
    }
}
