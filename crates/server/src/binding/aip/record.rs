//! The stored record that leads from a leader's id of a task to its latest round.
//!
//! It is part of the stored format. It holds no name of a caller and nothing that a caller has said.

use std::collections::BTreeSet;
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::store::StoredDocument;
use duta_engine::{Caller, Engine, state_key};
use duta_types::aip::State;
use duta_types::{Error, ErrorKind, Timestamp};
use serde::{Deserialize, Serialize};

const COLLECTION: &str = "aip";
/// A record is kept this much longer than a finished task, since its task may wait before it ends.
const LONGEST_TASK: Duration = Duration::from_hours(30 * 24);
/// How long a record is kept that leads to no task. The engine knows a message again for as long.
const WITHOUT_TASK: Duration = Duration::from_hours(24);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TaskRecord {
    /// When the agent first answered. Until then, the task does not exist.
    pub(super) started: Option<Timestamp>,
    /// The A2A task of the latest round. There is none while the agent has only replied with messages.
    pub(super) task: Option<String>,
    /// How many A2A tasks there were before that one.
    pub(super) round: u64,
    /// The command that is on its way to the agent.
    pub(super) pending: Option<PendingCommand>,
    /// The digest of the last command that the agent took.
    pub(super) last_command: String,
    /// How and when the leader has ended a task that waited for it outside any A2A task.
    pub(super) end: Option<(State, Timestamp)>,
    pub(super) max_products_bytes: Option<usize>,
    #[serde(skip)]
    version: u32,
}

/// It is stored before the command is sent, so that a command whose answer was lost can be sent again
/// in the same way. The engine then knows it for a repeat.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PendingCommand {
    pub(super) digest: String,
    pub(super) is_follow_up: bool,
    pub(super) time: Timestamp,
}

/// The place of one caller's record of one task.
#[derive(Clone)]
pub(super) struct TaskRecords {
    engine: Engine,
    pub(super) key: String,
    retention: Duration,
}

impl TaskRecords {
    pub(super) fn new(
        engine: &Engine,
        agent: &str,
        caller: &Caller,
        task_id: &str,
    ) -> Result<Self, Error> {
        if caller.is_shared() && !has_uuid(task_id) {
            let why = "must have a random UUID in it, since nothing else guards the task of a caller who has not signed in";
            return Err(Error::field("taskId", why));
        }
        let key = format!("{COLLECTION}/{}", state_key(&[task_id, agent, caller.owner().as_str()]));
        Ok(Self { engine: engine.clone(), key, retention: engine.retention(caller) })
    }

    /// The record, which is empty if the id has not been used.
    pub(super) async fn read(&self) -> Result<TaskRecord, Error> {
        let Some(stored) = self.engine.store().document(&self.key).await? else {
            return Ok(TaskRecord::default());
        };
        let damaged = |_| Error::new(ErrorKind::Internal, "the record of this task is damaged");
        Ok(TaskRecord {
            version: stored.version,
            ..serde_json::from_str(&stored.json).map_err(damaged)?
        })
    }

    /// Stores `record`, unless another has been stored since it was read.
    pub(super) async fn write(&self, record: &mut TaskRecord) -> Result<bool, Error> {
        let now = Timestamp::now();
        let document = StoredDocument {
            key: self.key.clone(),
            collection: COLLECTION.to_owned(),
            version: record.version + 1,
            time: now,
            expires: match record.task {
                Some(_) => now.after(self.retention).after(LONGEST_TASK),
                None => now.after(WITHOUT_TASK),
            },
            is_open: false,
            json: serde_json::to_string(record).expect("strings always serialise"),
        };
        let is_stored = self.engine.store().put_documents(vec![document], Vec::new()).await?;
        record.version += u32::from(is_stored);
        Ok(is_stored)
    }

    /// Stores `record` with `change` made, or else the one that has taken its place with `change` made.
    pub(super) async fn change(
        &self,
        record: &mut TaskRecord,
        change: impl Fn(&mut TaskRecord),
    ) -> Result<(), Error> {
        loop {
            change(record);
            if self.write(record).await? {
                return Ok(());
            }
            *record = self.read().await?;
        }
    }
}

/// Whether `id` has the 32 hexadecimal digits of a UUID, with or without its hyphens. A placeholder
/// such as the nil UUID has fewer different digits than a random one ever has.
fn has_uuid(id: &str) -> bool {
    let is_random =
        |digits: &str| digits.len() >= 32 && BTreeSet::from_iter(digits.chars()).len() > 5;
    id.replace('-', "").split(|c: char| !c.is_ascii_hexdigit()).any(is_random)
}
