//! The stored form of a task's notes. A change here is a change of the stored format.

use std::sync::Arc;

use duta_types::{Json, Message, Metadata, Trace};
use serde::{Deserialize, Serialize};

use super::BudgetAccount;
use super::event::corrupt;
use crate::caller::Grants;
use crate::store::StoreError;

/// What is kept in a task's head beside the columns that a store reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskNotes {
    /// The latest skill that a turn was for. It is kept after the task ends, and comes first so that
    /// a store can [find it](crate::store::TaskSearch::notes_prefix).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skill: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<TurnNotes>,
    /// The agent's memo from the last pause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memo: Option<Json>,
    /// Where the work goes on, if that is elsewhere. It is kept after the task ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bookmark: Option<Json>,
    /// The trace of the latest message that came in one. It is kept after the task ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<Trace>,
    /// Why the task failed, in words that are for the operator alone. It is kept after the task ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
    /// The idempotency key of the task's first message, as a hexadecimal digest.
    #[serde(rename = "claim", skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<String>,
    /// The call that waits for an approval.
    #[serde(rename = "frozen", skip_serializing_if = "Option::is_none")]
    pub(crate) pending_approval: Option<Box<PendingApproval>>,
    #[serde(skip_serializing_if = "BudgetAccount::is_empty")]
    pub(crate) account: BudgetAccount,
    /// The replica that the next turn is to run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<u16>,
    /// The task waits for a sign-in, and so can be adopted.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) sign_in: bool,
    /// A turn has set a [protection](crate::Protection), so no replica cancels the task.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) uncancelable: bool,
    /// A caller who cannot be told from others chose the context's id.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) private_context: bool,
}

/// What is needed to start the running turn again, beside its message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TurnNotes {
    pub(crate) read_only: bool,
    pub(crate) reruns: u8,
    /// An operator has approved the turn.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) approved: bool,
    /// The turn was accepted for the task's home replica to run, and has yet to start.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) handed_over: bool,
    /// The turn waits for a slot at its source. Its work starts only after a commit that clears this.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) queued: bool,
    /// This turn has set the bookmark, so it can be resumed.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) bookmarked: bool,
    /// What is needed to follow the job that this turn has started elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Json>,
    /// The request's metadata and output modes were too large to keep, so the turn cannot be
    /// started again.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) abridged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skill: Option<Arc<str>>,
    pub(crate) grants: Grants,
    /// The id that the agent is to keep state under, if the context has tasks that the caller may
    /// not see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context_alias: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) extensions: Vec<Arc<str>>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub(crate) metadata: Metadata,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_modes: Vec<String>,
}

/// A turn that waits for an operator. Its message is the task's last, since the task takes no other
/// meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingApproval {
    pub(crate) run: TurnNotes,
    /// The input is kept as JSON text, so that the notes are never nested too deeply to read.
    pub(crate) input: String,
    /// Everything else that was sent and could steer the work, also as JSON text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sent_with: Option<String>,
    /// See [`SourcePlan::with_target`](crate::ext::SourcePlan::with_target).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<String>,
}

impl PendingApproval {
    pub(super) fn new(
        run: TurnNotes,
        input: &Json,
        target: Option<String>,
        message: &Message,
    ) -> Self {
        #[derive(Default, PartialEq, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct RequestExtras<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            request_metadata: Option<&'a Metadata>,
            #[serde(skip_serializing_if = "Option::is_none")]
            metadata: Option<&'a Metadata>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            extensions: Vec<&'a str>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            reference_task_ids: &'a [String],
            #[serde(skip_serializing_if = "str::is_empty")]
            media_type: &'a str,
            #[serde(skip_serializing_if = "str::is_empty")]
            filename: &'a str,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            parts: Vec<RequestExtras<'a>>,
        }
        let if_set = |metadata| Some(metadata).filter(|it: &&Metadata| !it.is_empty());
        let parts = message.parts.iter().map(|part| RequestExtras {
            metadata: if_set(&part.metadata),
            media_type: &part.media_type,
            filename: &part.filename,
            ..RequestExtras::default()
        });
        let has_labels = parts.clone().any(|part| part != RequestExtras::default());
        let activated = run.extensions.iter().map(|uri| &**uri);
        let extras = RequestExtras {
            request_metadata: if_set(&run.metadata),
            metadata: if_set(&message.metadata),
            extensions: activated.chain(message.extensions.iter().map(String::as_str)).collect(),
            reference_task_ids: &message.reference_task_ids,
            parts: parts.filter(|_| has_labels).collect(),
            ..RequestExtras::default()
        };
        let sent_with = (extras != RequestExtras::default())
            .then(|| serde_json::to_string(&extras).expect("JSON in maps always serialises"));
        Self { run, input: input.as_str().to_owned(), sent_with, target }
    }
}

impl TurnNotes {
    /// Whether the turn can go on from where it was after a restart.
    pub(crate) fn is_resumable(&self) -> bool {
        self.bookmarked || self.job.is_some()
    }
}

impl TaskNotes {
    pub(super) fn digest(&self) -> Option<[u8; 32]> {
        hex::FromHex::from_hex(self.digest.as_ref()?).ok()
    }

    /// Takes the notes that are kept after the task ends.
    pub(super) fn take_permanent(&mut self) -> Self {
        Self {
            skill: self.skill.take(),
            bookmark: self.bookmark.take(),
            trace: self.trace.take(),
            ..Self::default()
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        if *self == Self::default() {
            return Vec::new();
        }
        serde_json::to_vec(self).expect("notes always serialise")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_slice(bytes).map_err(|error| corrupt("a task's notes", &error))
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
