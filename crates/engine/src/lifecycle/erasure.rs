//! Stopping the work of tasks that an operator has erased beside the server.
//!
//! The commit that deletes an unfinished task leaves an [`ErasedTask`]. Every server reads those and
//! stops its own part, and one of them cancels what the task had started elsewhere.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duta_trust::audit::Witness;
use duta_types::{Json, Timestamp, Trace};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::supervise::CLEAN_UP_TIME;
use crate::agent::CancelReport;
use crate::audit::Errand;
use crate::log::Notes;
use crate::store::{DocumentQuery, StoreError, StoredDocument, TaskHead};
use crate::{Caller, Owner, Released, TaskId};

/// What stands in a record where a caller's name has been erased.
pub const ERASED: &str = "erased";

const POLL: Duration = Duration::from_millis(500);
/// How many cancels a server sends at once, and how many entries it reads at a time.
const BATCH: u16 = 256;
/// After this, a cancel is taken over from a server that has not finished it.
const TAKEOVER: Duration = Duration::from_secs(30);
/// How long an entry waits for a server to start.
const KEPT_OPEN: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Long enough for every replica and the operator's command to read it.
const KEPT_CLOSED: Duration = Duration::from_secs(120);

/// An unfinished task that has been erased. It is part of the stored format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErasedTask {
    /// Its id.
    pub task_id: String,
    /// Its agent.
    pub agent: Arc<str>,
    /// Whether the work that it had started elsewhere is canceled, once that has been tried.
    pub is_canceled: Option<bool>,
    /// That work, until then.
    remote: Option<RemoteWork>,
}

#[derive(Debug, Serialize, Deserialize)]
struct RemoteWork {
    bookmark: Option<Json>,
    job: Option<Json>,
    /// Only with a job, which is canceled in its caller's name.
    owner: Option<String>,
    /// When a server began to cancel it.
    taken: Option<Timestamp>,
}

impl ErasedTask {
    /// The name of the entries' book.
    pub const BOOK: &str = "erased";

    /// The entry to leave in place of a task that has not ended. It is open while there is work
    /// elsewhere to cancel.
    pub fn entry_for(head: &TaskHead) -> StoredDocument {
        let Notes { bookmark, run, .. } = Notes::decode(&head.notes).unwrap_or_default();
        // Other bookmarks than an upstream's hold the caller's content, and nothing to cancel.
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
        task.entry(1, Timestamp::now())
    }

    fn entry(&self, version: u32, time: Timestamp) -> StoredDocument {
        let is_open = self.remote.is_some();
        StoredDocument {
            key: format!("{}/{}", Self::BOOK, self.task_id),
            collection: Self::BOOK.to_owned(),
            version,
            time,
            expires: Timestamp::now().after(if is_open { KEPT_OPEN } else { KEPT_CLOSED }),
            is_open,
            json: serde_json::to_string(self).expect("strings always serialise"),
        }
    }
}

impl Engine {
    pub(super) fn watch_for_erasures(&self) {
        self.repeat(self.0.draining.clone(), async |engine| {
            if let Err(error) = engine.heed_erasures().await {
                tracing::debug!(%error, "looking for erased tasks is put off");
            }
            POLL
        });
    }

    async fn heed_erasures(&self) -> Result<(), StoreError> {
        let book = ErasedTask::BOOK.to_owned();
        let mut leaf =
            DocumentQuery { collection: book, only_open: false, after: None, limit: BATCH };
        loop {
            let page = self.0.store.documents(leaf.clone()).await?;
            futures_util::future::try_join_all(page.iter().map(|it| self.heed_erasure(it))).await?;
            let Some(last) = page.get(usize::from(BATCH) - 1) else { return Ok(()) };
            leaf.after = Some((last.time, last.key.clone()));
        }
    }

    async fn heed_erasure(&self, entry: &StoredDocument) -> Result<(), StoreError> {
        let Ok(mut task) = serde_json::from_str::<ErasedTask>(&entry.json) else {
            return Ok(());
        };
        if let Some(cell) = TaskId::parse(&task.task_id).and_then(|id| self.0.cells.find(id.key)) {
            cell.hear_of_erasure();
        }
        let now = Timestamp::now();
        let is_free = |it: &&mut RemoteWork| it.taken.is_none_or(|at| at.after(TAKEOVER) < now);
        let Some(remote) = task.remote.as_mut().filter(is_free) else { return Ok(()) };
        remote.taken = Some(now);
        let store = &self.0.store;
        if store.put_documents(vec![task.entry(entry.version + 1, entry.time)], Vec::new()).await?
            && let Some(remote) = task.remote.take()
        {
            task.is_canceled = Some(self.cancel_remote(&task, remote).await);
            store
                .put_documents(vec![task.entry(entry.version + 2, entry.time)], Vec::new())
                .await?;
        }
        Ok(())
    }

    async fn cancel_remote(&self, task: &ErasedTask, remote: RemoteWork) -> bool {
        let Ok(agent) = self.agent(&task.agent) else { return false };
        let named = |name: &str| Caller::bare(Owner::from_stored(name));
        let errand = Errand {
            engine: self.clone(),
            agent: Arc::clone(&task.agent),
            // The record of this cancel must not bring the name back.
            caller: named(ERASED),
            task_id: task.task_id.clone(),
            context_id: String::new(),
        };
        let report = CancelReport::default();
        let released = Released {
            task_id: task.task_id.clone(),
            memo: None,
            bookmark: remote.bookmark,
            job: remote.job,
            caller: remote.owner.as_deref().map(named),
            witness: Some(Witness { trace: Trace::random(), recorder: Arc::new(errand) }),
            books: None,
            report: Arc::clone(&report),
        };
        // It is spawned, so that a panic of the agent's does not end the watch.
        let _ = tokio::spawn(tokio::time::timeout(CLEAN_UP_TIME, agent.release(released))).await;
        report.get().copied().unwrap_or(false)
    }
}
