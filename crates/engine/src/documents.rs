//! Versioned documents, in which an agent keeps state that outlasts its tasks.

use std::sync::Arc;

use duta_trust::audit::AuditRecord;
use duta_types::Trace;

use crate::audit::AuditContext;
use crate::ext::*;
use crate::store::{AuditPosition, StoreError, StoredDocument, TaskHead};
use crate::{Caller, TaskId, Turn};

/// The store's documents, as one task reads and writes them.
#[derive(Clone, Debug)]
pub struct DocumentStore {
    pub(crate) context: Arc<AuditContext>,
    pub(crate) trace: Trace,
}

impl DocumentStore {
    /// The task's caller.
    pub fn caller(&self) -> &Caller {
        &self.context.caller
    }

    /// The document with this key.
    pub async fn get(&self, key: &str) -> Result<Option<StoredDocument>, StoreError> {
        self.context.engine.0.store.document(key).await
    }

    /// Stores all of `documents` or none, with no audit record. Returns false if any of them is not
    /// the next version of its key.
    pub async fn put(&self, documents: Vec<StoredDocument>) -> Result<bool, StoreError> {
        self.context.engine.0.store.put_documents(documents, Vec::new()).await
    }

    /// Does what [`Self::put`] does, and adds `record` to the audit trail under this task.
    pub async fn put_audited(
        &self,
        documents: Vec<StoredDocument>,
        record: AuditRecord<'_>,
    ) -> Result<bool, StoreError> {
        let audit = self.context.encode(AuditRecord { trace: Some(&self.trace), ..record });
        self.context.engine.0.store.put_documents(documents, audit).await
    }

    /// The head of a task that a document refers to, if that task is still kept.
    pub async fn task_head(&self, task_id: &str) -> Result<Option<TaskHead>, StoreError> {
        let Some(id) = TaskId::parse(task_id) else { return Ok(None) };
        self.context.engine.head_of(id).await
    }

    /// The id of the key that signs the audit trail now, if there is a trail.
    pub async fn audit_key(&self) -> Result<Option<String>, StoreError> {
        let inner = &self.context.engine.0;
        let newest = inner.store.audit_links(AuditPosition::END, 1).await?.into_iter().next();
        Ok(newest
            .filter(|_| self.context.engine.has_audit_trail())
            .and_then(|(_, link)| link.checkpoint.signer()))
    }
}

impl From<&Turn> for DocumentStore {
    fn from(turn: &Turn) -> Self {
        Self { context: Arc::new(turn.into()), trace: turn.trace().clone() }
    }
}
