//! What the engine is told about a call, beside the request itself.

use std::sync::{Arc, OnceLock};

use duta_types::{Error, Trace, Version};
use serde::{Deserialize, Serialize};

use crate::caller::Grants;
use crate::ext::*;
use crate::log::TaskView;
use crate::overload::Reservation;
use crate::telemetry::RequestTrace;
use crate::{Caller, Owner, Turn};

/// Who calls which agent, and how. The server has verified both the caller and the agent.
#[derive(Clone, Debug)]
pub struct AgentCall {
    /// The agent's name.
    pub agent: Arc<str>,
    /// The caller.
    pub caller: Caller,
    /// The operator who makes the call as [`Self::caller`], from the console.
    pub operator: Option<Arc<str>>,
    /// The version of the protocol that the caller speaks.
    pub version: Version,
    /// The agent's extensions that the caller has activated.
    pub extensions: Vec<Arc<str>>,
    /// The trace that the caller sent, if any.
    pub trace: Option<Trace>,
    /// The server's own span for the call, if it records one.
    pub request_trace: Option<Arc<RequestTrace>>,
    /// The key that a repeat of this call is recognised by, in place of its message's id and
    /// context.
    pub idempotency_key: Option<Arc<str>>,
    /// A precondition on a follow-up: it is refused unless the task has had exactly this many messages
    /// from its caller. That keeps a late answer to one question from being taken for the next answer.
    pub expected_messages: Option<usize>,
    /// The memory of the request, which its reads and its turn add to.
    pub reservation: Option<Reservation>,
    /// Set if the server has no room for new work of this caller's. A message then gets this error,
    /// unless it is a repeat.
    pub refusal: Option<Error>,
    /// Where the engine says which skill a message was for.
    pub skill: Option<Arc<OnceLock<Arc<str>>>>,
}

impl AgentCall {
    /// A call in version 1.0 of the protocol, with no extensions.
    pub fn new(agent: Arc<str>, caller: Caller) -> Self {
        Self {
            agent,
            caller,
            operator: None,
            version: Version::V1_0,
            extensions: Vec::new(),
            trace: None,
            request_trace: None,
            idempotency_key: None,
            expected_messages: None,
            reservation: None,
            refusal: None,
            skill: None,
        }
    }

    /// All that the caller's version shows of a task.
    pub(crate) fn view(&self) -> TaskView {
        TaskView::of(self.version)
    }
}

/// Who made a turn's call, kept so that the server can later continue the task in that caller's
/// name. It holds no credential. A change here is a change of the stored format.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedCall {
    agent: Arc<str>,
    owner: String,
    grants: Grants,
    extensions: Vec<Arc<str>>,
}

impl SavedCall {
    /// A call like the one that was saved.
    pub fn restore(&self) -> AgentCall {
        let caller = Caller::restored(Owner::from_stored(&self.owner), self.grants.clone());
        AgentCall {
            extensions: self.extensions.clone(),
            ..AgentCall::new(self.agent.clone(), caller)
        }
    }
}

impl From<&Turn> for SavedCall {
    fn from(turn: &Turn) -> Self {
        let AgentCall { agent, caller, extensions, .. } = &*turn.call;
        Self {
            agent: agent.clone(),
            owner: caller.owner().as_str().to_owned(),
            grants: caller.grants(),
            extensions: extensions.clone(),
        }
    }
}
