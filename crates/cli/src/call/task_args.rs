//! The arguments of every command that acts on one task.

use super::failure::{ClientFailure, usage};
use super::invocation::Invocation;
use super::options::ClientFlags;

#[derive(clap::Args)]
pub(crate) struct TaskArgs {
    /// The task's id
    pub(super) task: Option<String>,
    #[command(flatten)]
    pub(super) options: ClientFlags,
}

impl TaskArgs {
    pub(super) fn id(&self, call: &Invocation) -> Result<String, ClientFailure> {
        let id = self.task.as_ref().or(call.settings.task_id.as_ref()).filter(|id| !id.is_empty());
        id.cloned().ok_or_else(|| usage("name the task by its id"))
    }
}
