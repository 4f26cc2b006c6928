//! A caller's message as the upstream gets it: with ids of Duta's making, and one more hop.

use duta_engine::Turn;
use duta_engine::ext::*;
use duta_types::{Json, SendMessageRequest, TaskState, TaskStatus, TaskStatusExt, hops};
use serde::{Deserialize, Serialize};

use super::settings::UpstreamSettings;
use super::stored_result;
use crate::uuid::derived_id;

/// The most referenced tasks that are translated, since each costs a read of the store.
const MAX_REFERENCES: usize = 100;

/// The upstream's task that stands behind one of Duta's. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// Stands for the upstream's address, so that another upstream is never asked about this task.
    upstream: String,
    pub(super) task: String,
    pub(super) context: String,
    /// Where that task last waited, if it has not been seen to go on since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) pause: Option<UpstreamPause>,
}

/// Tells one wait of an upstream's task from another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct UpstreamPause {
    for_authorization: bool,
    /// A person decides, and the task then goes on by itself.
    #[serde(default)]
    pub(super) for_approval: bool,
    digest: String,
}

impl UpstreamPause {
    pub(super) fn of(status: &TaskStatus) -> Option<Self> {
        // The task and context ids are left out, since an agent may fill them in only when it stores the task.
        let said = status.message.as_ref().map(|message| (&message.message_id, &message.parts));
        status.state.is_interrupted().then(|| Self {
            for_authorization: status.state == TaskState::AuthRequired,
            for_approval: status.awaits_approval(),
            digest: derived_id([&serde_json::json!(said).to_string()]),
        })
    }

    pub(super) fn state(&self) -> TaskState {
        if self.for_authorization { TaskState::AuthRequired } else { TaskState::InputRequired }
    }
}

impl Bookmark {
    pub(super) fn write(
        settings: &UpstreamSettings,
        task: &str,
        context: &str,
        pause: Option<UpstreamPause>,
    ) -> Json {
        let (task, context) = (task.to_owned(), context.to_owned());
        Json::of(&Self { upstream: upstream_id(settings), task, context, pause })
            .expect("strings always serialise")
    }

    pub(super) fn awaits_approval(&self) -> bool {
        self.pause.as_ref().is_some_and(|pause| pause.for_approval)
    }

    pub(super) fn read(stored: &Json, settings: &UpstreamSettings) -> Option<Self> {
        stored.to::<Self>().ok().filter(|bookmark| bookmark.upstream == upstream_id(settings))
    }
}

/// The request that starts the upstream's task, or continues the one at `bookmark`.
pub(super) async fn request(
    turn: &Turn,
    settings: &UpstreamSettings,
    bookmark: Option<&Bookmark>,
) -> SendMessageRequest {
    let mut message = turn.message().clone();
    message.message_id = derived_id(["message", turn.task_id(), &turn.history().len().to_string()]);
    (message.task_id, message.context_id) = match bookmark {
        Some(bookmark) => (bookmark.task.clone(), bookmark.context.clone()),
        None => {
            let context = ["context", turn.agent_name(), turn.caller().name(), turn.context_id()];
            (String::new(), derived_id(context))
        }
    };
    stored_result::translate_call(&mut message.parts, turn, settings).await;
    for id in std::mem::take(&mut message.reference_task_ids).iter().take(MAX_REFERENCES) {
        let stored = turn.referenced_bookmark(id).await;
        let referenced = stored.and_then(|stored| Bookmark::read(&stored, settings));
        message.reference_task_ids.extend(referenced.map(|bookmark| bookmark.task));
    }

    let count =
        Json::from(serde_json::Value::from(hops::of(&message, turn.request_metadata()) + 1));
    message.metadata.insert(hops::KEY.to_owned(), count.clone());
    let mut request = SendMessageRequest::from(message);
    request.metadata.clone_from(turn.request_metadata());
    request.metadata.insert(hops::KEY.to_owned(), count);
    turn.budget().apply_to(&mut request);
    request.configuration.accepted_output_modes = turn.accepted_output_modes().to_vec();
    request
}

fn upstream_id(settings: &UpstreamSettings) -> String {
    derived_id(["upstream", settings.url.as_str()])
}
