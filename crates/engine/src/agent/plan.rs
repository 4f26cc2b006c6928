//! What an agent makes of a message before any work starts.

use std::any::Any;
use std::sync::Arc;

use duta_types::{Error, Json, Message, Metadata, Part};

use crate::Caller;

/// Whether work has effects, and who may start it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    read_only: bool,
    public: bool,
    scopes: Arc<[String]>,
}

impl Policy {
    /// Work that changes something. It is stored before it starts, a repeated message does not run
    /// it again, and after a crash it fails rather than run twice. Anonymous callers may not start it.
    pub fn effects() -> Self {
        Self { read_only: false, public: false, scopes: Arc::default() }
    }

    /// Work that is safe to run again. Anonymous callers may start it, where the server admits them.
    pub fn read_only() -> Self {
        Self { read_only: true, public: true, scopes: Arc::default() }
    }

    /// Sets whether anonymous callers may start it.
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }

    /// Requires a signed-in caller with all of these scopes.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether the work is safe to run again.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Whether anonymous callers may start it.
    pub fn is_public(&self) -> bool {
        self.public && self.scopes.is_empty()
    }

    /// Whether `caller` may start it.
    pub fn admits(&self, caller: &Caller) -> bool {
        (self.is_public() || !caller.is_anonymous())
            && self.scopes.iter().all(|scope| caller.has_scope(scope))
    }

    /// The scopes that a caller needs.
    pub fn required_scopes(&self) -> &[String] {
        &self.scopes
    }
}

/// A message that is about to start a turn.
#[derive(Debug)]
pub struct Incoming<'a> {
    pub(crate) message: &'a Message,
    pub(crate) metadata: &'a Metadata,
    pub(crate) caller: &'a Caller,
    pub(crate) memo: Option<&'a Json>,
    pub(crate) extensions: &'a [Arc<str>],
}

impl Incoming<'_> {
    /// The message.
    pub fn message(&self) -> &Message {
        self.message
    }

    /// The metadata of the request that carried it.
    pub fn request_metadata(&self) -> &Metadata {
        self.metadata
    }

    /// Who sent it.
    pub fn caller(&self) -> &Caller {
        self.caller
    }

    /// What the agent asked to remember when it left this task waiting.
    pub fn memo(&self) -> Option<&Json> {
        self.memo
    }

    /// Whether the caller has activated the extension with this URI, which the card must declare.
    pub fn has_extension(&self, uri: &str) -> bool {
        self.extensions.iter().any(|active| **active == *uri)
    }
}

/// What to do about a message.
#[derive(Debug)]
pub struct Plan {
    pub(crate) step: Step,
    pub(crate) policy: Policy,
    pub(crate) skill: Option<Arc<str>>,
    pub(crate) memo: Option<Json>,
    pub(crate) carried: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) resumes: bool,
}

#[derive(Debug)]
pub(crate) enum Step {
    Run,
    Ask(Vec<Part>),
    Reply(Vec<Part>),
    Refuse(Error),
}

impl Plan {
    /// Run a turn. If `policy` does not admit an anonymous caller, the task waits for a sign-in.
    pub fn run(policy: Policy) -> Self {
        Self { step: Step::Run, policy, skill: None, memo: None, carried: None, resumes: false }
    }

    /// Leave the task waiting for input, with this question, if `policy` admits the caller.
    pub fn ask(policy: Policy, question: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self {
            step: Step::Ask(question.into_iter().map(Into::into).collect()),
            ..Self::run(policy)
        }
    }

    /// Answer with a message and start no task. A task that was waiting goes on waiting.
    pub fn reply(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        let step = Step::Reply(parts.into_iter().map(Into::into).collect());
        Self { step, ..Self::run(Policy::read_only()) }
    }

    /// Answer with a protocol error and change nothing.
    pub fn refuse(error: Error) -> Self {
        Self { step: Step::Refuse(error), ..Self::run(Policy::read_only()) }
    }

    /// Names the skill that the message calls.
    pub fn for_skill(self, id: impl Into<Arc<str>>) -> Self {
        Self { skill: Some(id.into()), ..self }
    }

    /// Stores `memo` with the task if this plan leaves it waiting. Callers never see it.
    pub fn remembering(self, memo: impl Into<Json>) -> Self {
        Self { memo: Some(memo.into()), ..self }
    }

    /// Says that the agent looks at [`Turn::is_resumed`](super::Turn::is_resumed).
    #[doc(hidden)]
    pub fn able_to_resume(self) -> Self {
        Self { resumes: true, ..self }
    }

    /// Hands `value` to the turn, so that it need not read the message a second time.
    pub fn carrying(self, value: impl Any + Send + Sync) -> Self {
        Self { carried: Some(Box::new(value)), ..self }
    }
}
