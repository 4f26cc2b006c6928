//! Finds the skills that the audit trail records for each task, from the newest task to the oldest.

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
    /// Every link from this position on has been read.
    read_from: AuditPosition,
    by_task: BTreeMap<u64, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SkillRecord<'a> {
    task_id: &'a str,
    skill: String,
    /// Only a refused call has a reason, and such a call has left nothing in the task.
    reason: Option<serde::de::IgnoredAny>,
}

impl AuditedSkills {
    pub(crate) fn new() -> Self {
        Self { read_from: AuditPosition::END, by_task: BTreeMap::new() }
    }

    /// Reads back far enough to cover the tasks with these keys, and forgets all newer tasks.
    pub(crate) async fn read(
        &mut self,
        store: &dyn Store,
        keys: RangeInclusive<u64>,
    ) -> Result<(), StoreError> {
        self.by_task.split_off(&(keys.end() + 1));
        let floor = AuditPosition::at(time_of_key(*keys.start()).before(CLOCK_SKEW));
        while self.read_from > floor {
            let links = store.audit_links(self.read_from, READ_BYTES).await?;
            self.read_from = links.last().map_or(AuditPosition(0), |(position, _)| *position);
            let lines = links.iter().flat_map(|(_, link)| link.lines());
            for record in lines.flat_map(serde_json::from_slice::<SkillRecord<'_>>) {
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
