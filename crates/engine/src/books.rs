//! Entries, for the agents that keep them and the operators who read them.

use std::sync::Arc;

use duta_trust::audit::Record;
use duta_types::{Error, Timestamp, Trace};

use crate::audit::Errand;
use crate::store::{AuditPosition, DocumentQuery, StoreError, StoredDocument, TaskHead};
use crate::{Caller, Engine, TaskId, Turn};

/// The store's entries, as one task reaches them.
#[derive(Clone, Debug)]
pub struct Books {
    pub(crate) errand: Arc<Errand>,
    pub(crate) trace: Trace,
}

impl Books {
    /// The name of the task's agent.
    pub fn agent(&self) -> &str {
        &self.errand.agent
    }

    /// Whose task it is.
    pub fn caller(&self) -> &Caller {
        &self.errand.caller
    }

    /// The head of the task that an entry names, if that is still kept.
    pub async fn head(&self, task_id: &str) -> Result<Option<TaskHead>, StoreError> {
        let Some(id) = TaskId::parse(task_id) else { return Ok(None) };
        Ok(self.errand.engine.0.store.head(id.key).await?.filter(|head| head.id == id))
    }

    /// The entry with this key.
    pub async fn entry(&self, key: &str) -> Result<Option<StoredDocument>, StoreError> {
        self.errand.engine.0.store.document(key).await
    }

    /// The id of the key that signs the audit trail just now, if there is a trail.
    pub async fn audit_key(&self) -> Result<Option<String>, StoreError> {
        let core = &self.errand.engine.0;
        let newest = core.store.audit_links(AuditPosition::END, 1).await?.into_iter().next();
        Ok(newest.filter(|_| core.limits.audit).and_then(|(_, link)| link.checkpoint.signer()))
    }

    /// [Posts](crate::Store::post) `entries`, with `record` as one of this task's.
    pub async fn post(
        &self,
        entries: Vec<StoredDocument>,
        record: Record<'_>,
    ) -> Result<bool, StoreError> {
        let Errand { engine, agent, caller, task_id, context_id } = &*self.errand;
        let (time, trace) = (Timestamp::now(), Some(&self.trace));
        let (caller, actors) = (caller.name(), caller.actors());
        let record = Record { time, caller, actors, agent, task_id, context_id, trace, ..record };
        engine.0.store.put_documents(entries, engine.audited(|| record.line())).await
    }

    /// The same, for entries that tell of nothing new.
    pub async fn post_unrecorded(&self, entries: Vec<StoredDocument>) -> Result<bool, StoreError> {
        self.errand.engine.0.store.put_documents(entries, Vec::new()).await
    }
}

impl From<&Turn> for Books {
    fn from(turn: &Turn) -> Self {
        Self { errand: Arc::new(turn.into()), trace: turn.trace().clone() }
    }
}

impl Engine {
    /// A page of entries, for an operator.
    #[doc(hidden)]
    pub async fn entries(&self, leaf: DocumentQuery) -> Result<Vec<StoredDocument>, Error> {
        Ok(self.0.store.documents(leaf).await?)
    }
}
