//! What an agent makes of a message before any work starts.

use std::any::Any;
use std::sync::Arc;

use duta_types::{Content, Error, Json, Message, Metadata, Part};

use super::Policy;
use crate::Caller;

/// A message that is about to start a turn.
#[derive(Debug)]
pub struct Incoming<'a> {
    pub(crate) message: &'a Message,
    pub(crate) metadata: &'a Metadata,
    pub(crate) caller: &'a Caller,
    pub(crate) memo: Option<&'a Json>,
    pub(crate) extensions: &'a [Arc<str>],
    pub(crate) bookmark: Option<&'a Json>,
    pub(crate) resumed: bool,
    /// Whether the turn had started a job before a restart, and is now only to follow it.
    pub(crate) has_job: bool,
    pub(crate) wants_input: bool,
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

    /// See [`Turn::set_bookmark`](super::Turn::set_bookmark).
    #[doc(hidden)]
    pub fn bookmark(&self) -> Option<&Json> {
        self.bookmark
    }

    /// See [`Turn::is_resumed`](super::Turn::is_resumed).
    #[doc(hidden)]
    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    /// Whether the plan must have its [input](Plan::with_input), though no rule will look at it.
    #[doc(hidden)]
    pub fn wants_input(&self) -> bool {
        self.wants_input
    }

    /// The same message, for a plan that must have its input.
    #[doc(hidden)]
    pub fn wanting_input(&self) -> Self {
        Self { wants_input: true, ..*self }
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
    pub(crate) follows_jobs: bool,
    pub(crate) input: Option<Json>,
    pub(crate) is_spelling_checked: bool,
    pub(crate) continues: bool,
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
        Self {
            step: Step::Run,
            policy,
            skill: None,
            memo: None,
            carried: None,
            resumes: false,
            follows_jobs: false,
            input: None,
            is_spelling_checked: false,
            continues: false,
        }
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

    /// Sets the `input` that rules and approvers see. It must hold all that decides what the work
    /// does. By default it is the message's one part, as text or data, or a list of its parts.
    pub fn with_input(self, input: impl Into<Json>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// The `input` that these parts are by default.
    #[doc(hidden)]
    pub fn input_of(parts: &[Part]) -> Json {
        let value = |part: &Part| match &part.content {
            Content::Text(text) => Json::of(text),
            Content::Data(data) => Ok(data.clone()),
            _ => Json::of(part),
        };
        let input = match parts {
            [one] => value(one),
            all => {
                all.iter().map(value).collect::<Result<Vec<_>, _>>().and_then(|all| Json::of(&all))
            }
        };
        input.expect("a message nests deeper than its parts do")
    }

    /// Says that the turn goes on with a call that has passed its rules, and been paid for.
    pub fn continuing(self) -> Self {
        Self { continues: true, ..self }
    }

    /// Says that the agent looks at [`Turn::is_resumed`](super::Turn::is_resumed).
    #[doc(hidden)]
    pub fn able_to_resume(self) -> Self {
        Self { resumes: true, ..self }
    }

    /// Says whether the work looks at [`Turn::job`](super::Turn::job) before it starts anything.
    #[doc(hidden)]
    pub fn following_jobs(self, follows_jobs: bool) -> Self {
        Self { follows_jobs, ..self }
    }

    /// Hands `value` to the turn, so that it need not read the message a second time.
    pub fn carrying(self, value: impl Any + Send + Sync) -> Self {
        Self { carried: Some(Box::new(value)), ..self }
    }
}
