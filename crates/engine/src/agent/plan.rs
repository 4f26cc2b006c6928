//! An agent's plan for a message, which is made before any work starts.

use std::any::Any;
use std::sync::Arc;

use duta_types::{Content, Error, Json, JsonExt, Message, Metadata, Part};
use serde_json::Value;

use super::Policy;
use super::policy::invalid_parts;
use crate::Caller;
use crate::ext::*;
use crate::overload::SourceRoute;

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

impl<'a> Incoming<'a> {
    /// The first message of a task, with no extensions.
    pub(crate) fn new(message: &'a Message, metadata: &'a Metadata, caller: &'a Caller) -> Self {
        Self {
            message,
            metadata,
            caller,
            memo: None,
            extensions: &[],
            bookmark: None,
            resumed: false,
            has_job: false,
            wants_input: false,
        }
    }
}

impl Incoming<'_> {
    /// The message.
    pub fn message(&self) -> &Message {
        self.message
    }

    /// The metadata of the request that carried the message.
    pub fn request_metadata(&self) -> &Metadata {
        self.metadata
    }

    /// The sender of the message.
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

/// What sources and wrappers need to know of a message beyond what other agents do.
#[easy_ext::ext(IncomingExt)]
impl Incoming<'_> {
    /// The task's [bookmark](crate::ext::RelayTurn::set_bookmark), if it has one.
    pub fn bookmark(&self) -> Option<&Json> {
        self.bookmark
    }

    /// Whether the message has already been acted on, before a restart.
    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    /// Whether the plan must have its [input](Plan::with_input), though no rule will look at it.
    pub fn wants_input(&self) -> bool {
        self.wants_input
    }

    /// The same message, for a plan that must have its input.
    pub fn wanting_input(&self) -> Self {
        Self { wants_input: true, ..*self }
    }

    /// The message as the inner agent of a wrapper is to see it, with the inner agent's own `memo`.
    pub fn unwrapped<'a>(&'a self, memo: Option<&'a Json>) -> Incoming<'a> {
        Incoming { memo, bookmark: None, resumed: false, ..*self }
    }
}

/// What to do about a message.
#[derive(Debug)]
pub struct Plan {
    pub(crate) step: PlanStep,
    pub(crate) policy: Policy,
    pub(crate) skill: Option<Arc<str>>,
    pub(crate) memo: Option<Json>,
    pub(crate) carried: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) resumes: bool,
    pub(crate) follows_jobs: bool,
    pub(crate) input: Option<Json>,
    pub(crate) callers_input: Option<Json>,
    pub(crate) is_spelling_checked: bool,
    pub(crate) continues: bool,
    pub(crate) route: Option<SourceRoute>,
    pub(crate) target: Option<String>,
    pub(crate) mistake: Option<Box<Mistake>>,
}

/// What is wrong with a message that its agent cannot run as it stands.
#[derive(Debug)]
pub struct Mistake {
    /// The skill that it was meant for, if that is known.
    pub skill: Option<Arc<str>>,
    /// Each problem, in words that are the same for all messages which have it.
    pub problems: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum PlanStep {
    Run,
    Ask(Vec<Part>),
    Reply(Vec<Part>),
    Refuse(Error),
}

impl Plan {
    /// Run a turn. If `policy` does not admit an anonymous caller, the task waits for a sign-in.
    pub fn run(policy: Policy) -> Self {
        Self {
            step: PlanStep::Run,
            policy,
            skill: None,
            memo: None,
            carried: None,
            resumes: false,
            follows_jobs: false,
            input: None,
            callers_input: None,
            is_spelling_checked: false,
            continues: false,
            route: None,
            target: None,
            mistake: None,
        }
    }

    /// Leave the task waiting for input, with this question, if `policy` admits the caller.
    pub fn ask(policy: Policy, question: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self {
            step: PlanStep::Ask(question.into_iter().map(Into::into).collect()),
            ..Self::run(policy)
        }
    }

    /// Answer with a message and start no task. A task that was waiting goes on waiting.
    pub fn reply(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        let step = PlanStep::Reply(parts.into_iter().map(Into::into).collect());
        Self { step, ..Self::run(Policy::read_only()) }
    }

    /// Answer with a protocol error and change nothing.
    pub fn refuse(error: Error) -> Self {
        Self { step: PlanStep::Refuse(error), ..Self::run(Policy::read_only()) }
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

    /// Says that the turn continues a call that has already passed its rules and been charged its
    /// cost.
    pub fn continuing(self) -> Self {
        Self { continues: true, ..self }
    }

    /// Hands `value` to the turn, so that it need not read the message a second time.
    pub fn carrying(self, value: impl Any + Send + Sync) -> Self {
        Self { carried: Some(Box::new(value)), ..self }
    }

    /// The input that rules are to see, as JSON text and as a tree. An input that the rules and the
    /// work could read differently is refused.
    pub(crate) fn read_input(&self, message: &Message) -> Result<(Json, Value), Error> {
        let input = self.input.clone().unwrap_or_else(|| Self::input_of(&message.parts));
        let data = || message.parts.iter().filter_map(Part::as_data);
        if data().chain([&input]).any(Json::repeats_a_key) {
            let problem = "has a key twice in one object, so it is not clear which value is meant";
            return Err(invalid_parts(problem));
        }
        let tree = |json: &Json| json.to_tree().map_err(invalid_parts);
        let (value, none): (_, &[String]) = (tree(&input)?, &[]);
        if !self.is_spelling_checked {
            self.policy.check_spelling(&value, &none)?;
            // The work may read the message's parts instead of the input, so they are checked too.
            for part in data().filter(|part| part.as_str() != input.as_str()) {
                Policy::effects().check_spelling(&tree(part)?, &none)?;
            }
        }
        Ok((input, value))
    }
}

/// What a source tells the engine about the work that it plans.
#[easy_ext::ext(SourcePlan)]
impl Plan {
    /// The `input` that rules see for these parts, unless the plan sets another.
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

    /// Says that the work checks [whether it is resumed](crate::ext::RelayTurn::is_resumed), so
    /// that it may be run again after a restart.
    pub fn able_to_resume(self) -> Self {
        Self { resumes: true, ..self }
    }

    /// Says whether the work looks for [its job](crate::ext::SourceTurn::job) before it starts
    /// anything.
    pub fn following_jobs(self, follows_jobs: bool) -> Self {
        Self { follows_jobs, ..self }
    }

    /// Says which source the work calls, so that it takes its turn there.
    pub fn calling(self, route: Option<SourceRoute>) -> Self {
        Self { route, ..self }
    }

    /// Says what the skill does at its source, such as `POST /refunds`. An approval holds only while
    /// that stays the same.
    pub fn with_target(self, target: Option<String>) -> Self {
        Self { target, ..self }
    }

    /// Says that the plan answers this `mistake`, which the operator is then shown.
    pub fn answering(self, mistake: Mistake) -> Self {
        Self { mistake: Some(mistake.into()), ..self }
    }

    /// Says which part of the input the caller gave, if the agent has added fields of its own.
    pub fn with_callers_input(self, callers_input: Option<Json>) -> Self {
        Self { callers_input, ..self }
    }

    /// Says that the input has already passed `Policy::check_spelling` against its schema.
    pub fn with_spelling_checked(self) -> Self {
        Self { is_spelling_checked: true, ..self }
    }
}
