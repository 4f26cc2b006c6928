//! Ids for the artifacts of an agent that gives none, so that one never replaces another.

use duta_types::{Artifact, StreamResponse, Task};

/// Numbers the artifacts of one task that have no id, in the order in which they come.
#[derive(Default)]
pub(super) struct ArtifactIds {
    count: usize,
}

impl ArtifactIds {
    pub(super) fn fill_event(&mut self, event: &mut StreamResponse) {
        match event {
            StreamResponse::Task(task) => self.fill_task(task),
            StreamResponse::ArtifactUpdate(update) => {
                self.fill(&mut update.artifact, update.append);
            }
            _ => {}
        }
    }

    pub(super) fn fill_task(&mut self, task: &mut Task) {
        self.count = 0;
        task.artifacts.iter_mut().for_each(|artifact| self.fill(artifact, false));
    }

    fn fill(&mut self, artifact: &mut Artifact, append: bool) {
        if artifact.artifact_id.is_empty() {
            self.count += usize::from(!append || self.count == 0);
            artifact.artifact_id = format!("unnamed-{}", self.count);
        }
    }
}
