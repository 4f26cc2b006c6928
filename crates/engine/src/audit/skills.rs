//! The skills that the audit trail has for tasks, read from the newest task to the oldest.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;

use crate::id::time_of_key;
use crate::store::{AuditPosition, StoreError};
use crate::{Store, TaskId};

const READ_BYTES: usize = 1 << 20;
/// A task's records come after its key was made, unless a clock was set back.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub(crate) struct AuditedSkills {
    /// Every link from here on has been read.
    reached: AuditPosition,
    by_task: BTreeMap<u64, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    task_id: &'a str,
    skill: String,
    /// Only a refused call has one, and that call has left nothing in the task.
    reason: Option<serde::de::IgnoredAny>,
}

impl AuditedSkills {
    pub(crate) fn new() -> Self {
        Self { reached: AuditPosition::END, by_task: BTreeMap::new() }
    }

    /// Reads back far enough for the tasks with these keys, and forgets all newer ones.
    pub(crate) async fn read(
        &mut self,
        store: &dyn Store,
        keys: RangeInclusive<u64>,
    ) -> Result<(), StoreError> {
        self.by_task.split_off(&(keys.end() + 1));
        let floor = AuditPosition::at(time_of_key(*keys.start()).before(CLOCK_SKEW));
        while self.reached > floor {
            let links = store.audit_links(self.reached, READ_BYTES).await?;
            self.reached = links.last().map_or(AuditPosition(0), |(place, _)| *place);
            let lines = links.iter().flat_map(|(_, link)| link.lines());
            for record in lines.filter_map(|line| serde_json::from_slice::<Record<'_>>(line).ok()) {
                let id = TaskId::parse(record.task_id).filter(|id| id.key <= *keys.end());
                let Some(id) = id.filter(|_| record.reason.is_none()) else { continue };
                let skills = self.by_task.entry(id.key).or_default();
                if !skills.contains(&record.skill) {
                    skills.push(record.skill);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn take(&mut self, key: u64) -> Vec<String> {
        self.by_task.remove(&key).unwrap_or_default()
    }
}
