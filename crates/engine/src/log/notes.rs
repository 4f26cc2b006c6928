//! The stored form of a task's notes. A change here is a change of the stored format.

use duta_types::{Json, Message, Metadata, Trace};
use serde::{Deserialize, Serialize};

use super::Account;
use super::event::corrupt;
use crate::caller::Grants;
use crate::store::StoreError;

/// What is kept in a task's head beside the columns that a store reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<Run>,
    /// The agent's own note, from the last pause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memo: Option<Json>,
    /// Where the work goes on, if that is elsewhere. It outlasts the task's end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bookmark: Option<Json>,
    /// That of its latest message which came in one. It outlasts the task's end too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<Trace>,
    /// The digest that the task's first message has claimed, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<String>,
    /// The call that waits for an approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) frozen: Option<Box<Frozen>>,
    #[serde(skip_serializing_if = "Account::is_empty")]
    pub(crate) account: Account,
    /// The replica that the next turn is to run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<u16>,
    /// The task waits for a sign-in, and so can be adopted.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) sign_in: bool,
    /// Work that is paid for has begun, so no replica cancels the task.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) uncancelable: bool,
    /// A caller who cannot be told from others chose the context's id.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) private_context: bool,
}

/// What it takes to start the running turn again, beside its message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub(crate) read_only: bool,
    pub(crate) reruns: u8,
    /// An operator has agreed to it.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) approved: bool,
    /// It was accepted for the task's home to run, and has yet to start.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) handed_over: bool,
    /// This turn has set the bookmark, so it can be resumed.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) bookmarked: bool,
    /// What it takes to follow the job that this turn has started elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Json>,
    /// The metadata and modes were too large to keep, so the turn cannot be started again.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) abridged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skill: Option<std::sync::Arc<str>>,
    pub(crate) grants: Grants,
    /// What the agent is to keep state under, since the context has tasks that the caller may not see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context_alias: Option<std::sync::Arc<str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) extensions: Vec<std::sync::Arc<str>>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub(crate) metadata: Metadata,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_modes: Vec<String>,
}

/// A turn that has not been let start. Its message is the task's last, since no other is taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frozen {
    pub(crate) run: Run,
    /// As JSON text, so that the notes are never too deep to read.
    pub(crate) input: String,
    /// All else that was sent and could steer the work, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sent_with: Option<String>,
}

impl Frozen {
    pub(super) fn new(run: Run, input: &Json, message: &Message) -> Self {
        #[derive(Default, PartialEq, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Beside<'a> {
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
            parts: Vec<Beside<'a>>,
        }
        let stated = |metadata| Some(metadata).filter(|it: &&Metadata| !it.is_empty());
        let parts = message.parts.iter().map(|part| Beside {
            metadata: stated(&part.metadata),
            media_type: &part.media_type,
            filename: &part.filename,
            ..Beside::default()
        });
        let has_labels = parts.clone().any(|part| part != Beside::default());
        let activated = run.extensions.iter().map(|uri| &**uri);
        let beside = Beside {
            request_metadata: stated(&run.metadata),
            metadata: stated(&message.metadata),
            extensions: activated.chain(message.extensions.iter().map(String::as_str)).collect(),
            reference_task_ids: &message.reference_task_ids,
            parts: parts.filter(|_| has_labels).collect(),
            ..Beside::default()
        };
        let sent_with = (beside != Beside::default())
            .then(|| serde_json::to_string(&beside).expect("JSON in maps always serialises"));
        Self { run, input: input.as_str().to_owned(), sent_with }
    }
}

impl Run {
    /// Whether it can go on after a restart, from where it was.
    pub(crate) fn is_resumable(&self) -> bool {
        self.bookmarked || self.job.is_some()
    }
}

impl Notes {
    pub(super) fn claim(&self) -> Option<[u8; 32]> {
        hex::FromHex::from_hex(self.claim.as_ref()?).ok()
    }

    /// What outlasts the task's end.
    pub(super) fn take_lasting(&mut self) -> Self {
        Self { bookmark: self.bookmark.take(), trace: self.trace.take(), ..Self::default() }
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
