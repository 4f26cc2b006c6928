//! Stops the work of tasks that an operator has erased while the server runs.
//!
//! The commit that deletes an unfinished task leaves an [`ErasedTask`] document. Every server reads
//! those documents and stops its own turn, and one server cancels what the task had started
//! elsewhere.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use duta_types::{Json, Timestamp, Trace};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::supervise::CLEAN_UP_TIMEOUT;
use crate::audit::AuditContext;
use crate::log::{AgentLeftovers, TaskNotes};
use crate::store::{DocumentQuery, StoreError, StoredDocument, TaskHead};
use crate::{Caller, DocumentStore, Owner, Released, TaskId};

/// The text that replaces an erased caller's name in a record.
pub const ERASED: &str = "erased";

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How many documents a server reads at a time, and so how many cancels it sends at once.
const BATCH: u16 = 256;
/// After this time, a server takes over a cancel that another server has not finished.
const TAKEOVER_DELAY: Duration = Duration::from_secs(30);
/// How long a document with work to cancel is kept, in case no server is running.
const OPEN_RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// How long any other document is kept, which lets every replica and the operator's command read
/// it.
const CLOSED_RETENTION: Duration = Duration::from_secs(120);

/// An unfinished task that has been erased. It is part of the stored format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErasedTask {
    /// The task's id.
    pub task_id: String,
    /// The task's agent.
    pub agent: Arc<str>,
    /// Whether the work that the task had started elsewhere is canceled. `None` until that has been
    /// tried.
    pub is_canceled: Option<bool>,
    /// The work that has yet to be canceled.
    remote: Option<RemoteWork>,
}

#[derive(Debug, Serialize, Deserialize)]
struct RemoteWork {
    bookmark: Option<Json>,
    job: Option<Json>,
    /// The owner is kept only for a job, which is canceled in its caller's name.
    owner: Option<String>,
    /// When a server began to cancel the work.
    taken: Option<Timestamp>,
}

impl ErasedTask {
    /// The collection that these documents are in.
    pub const COLLECTION: &str = "erased";

    /// The document to leave in place of a task that has not ended. It is open while there is work
    /// elsewhere to cancel.
    pub fn document_for(head: &TaskHead) -> StoredDocument {
        let TaskNotes { bookmark, run, .. } = TaskNotes::decode(&head.notes).unwrap_or_default();
        // Only an upstream's bookmark is kept. Any other holds the caller's content, and nothing to
        // cancel.
        let names_upstream = |bookmark: &Json| {
            bookmark.to::<BTreeMap<String, Json>>().is_ok_and(|it| it.contains_key("upstream"))
        };
        let (bookmark, job) = (bookmark.filter(names_upstream), run.and_then(|run| run.job));
        let owner = job.as_ref().map(|_| head.owner.as_str().to_owned());
        let has_remote = bookmark.is_some() || job.is_some();
        let task = Self {
            task_id: head.id.to_string(),
            agent: Arc::clone(&head.agent),
            is_canceled: None,
            remote: has_remote.then_some(RemoteWork { bookmark, job, owner, taken: None }),
        };
        task.document(1, Timestamp::now())
    }

    fn document(&self, version: u32, time: Timestamp) -> StoredDocument {
        let is_open = self.remote.is_some();
        let retention = if is_open { OPEN_RETENTION } else { CLOSED_RETENTION };
        StoredDocument {
            key: format!("{}/{}", Self::COLLECTION, self.task_id),
            collection: Self::COLLECTION.to_owned(),
            version,
            time,
            expires: Timestamp::now().after(retention),
            is_open,
            json: serde_json::to_string(self).expect("strings always serialise"),
        }
    }
}

impl Engine {
    pub(super) fn start_polling_erasures(&self) {
        self.run_periodically(self.0.draining.clone(), async |engine| {
            if let Err(error) = engine.poll_erasures().await {
                tracing::debug!(%error, "looking for erased tasks is put off");
            }
            POLL_INTERVAL
        });
    }

    async fn poll_erasures(&self) -> Result<(), StoreError> {
        let collection = ErasedTask::COLLECTION.to_owned();
        let mut query = DocumentQuery { collection, only_open: false, after: None, limit: BATCH };
        loop {
            let page = self.0.store.documents(query.clone()).await?;
            try_join_all(page.iter().map(|it| self.handle_erasure(it))).await?;
            let Some(last) = page.get(usize::from(BATCH) - 1) else { return Ok(()) };
            query.after = Some((last.time, last.key.clone()));
        }
    }

    async fn handle_erasure(&self, stored: &StoredDocument) -> Result<(), StoreError> {
        let Ok(mut task) = serde_json::from_str::<ErasedTask>(&stored.json) else {
            return Ok(());
        };
        let id = TaskId::parse(&task.task_id);
        if let Some(live) = id.and_then(|id| self.0.live_tasks.find(id.key)) {
            live.note_erasure();
        }
        id.and_then(|id| self.0.idle_tasks.take(id.key));
        let now = Timestamp::now();
        let is_free =
            |it: &&mut RemoteWork| it.taken.is_none_or(|at| at.after(TAKEOVER_DELAY) < now);
        let Some(remote) = task.remote.as_mut().filter(is_free) else { return Ok(()) };
        remote.taken = Some(now);
        let (store, StoredDocument { version, time, .. }) = (&self.0.store, stored);
        if store.put_documents(vec![task.document(version + 1, *time)], Vec::new()).await?
            && let Some(remote) = task.remote.take()
        {
            task.is_canceled = Some(self.cancel_remote(&task, remote).await);
            store.put_documents(vec![task.document(version + 2, *time)], Vec::new()).await?;
        }
        Ok(())
    }

    async fn cancel_remote(&self, task: &ErasedTask, remote: RemoteWork) -> bool {
        let Ok(agent) = self.agent(&task.agent) else { return false };
        let named = |name: &str| Caller::without_scopes(Owner::from_stored(name));
        let context = AuditContext {
            engine: self.clone(),
            agent: Arc::clone(&task.agent),
            // The audit record of this cancel must not bring the erased name back.
            caller: named(ERASED),
            task_id: task.task_id.clone(),
            context_id: String::new(),
        };
        let is_canceled = Arc::new(OnceLock::new());
        let released = Released {
            left: AgentLeftovers { memo: None, bookmark: remote.bookmark, job: remote.job },
            caller: remote.owner.as_deref().map(named),
            documents: DocumentStore { context: Arc::new(context), trace: Trace::random() },
            is_canceled: Arc::clone(&is_canceled),
        };
        // The release is spawned, so that a panic in the agent does not end the polling.
        let _ = tokio::spawn(tokio::time::timeout(CLEAN_UP_TIMEOUT, agent.release(released))).await;
        is_canceled.get().copied().unwrap_or(false)
    }
}
