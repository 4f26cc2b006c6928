//! What becomes of a message: the agent's plan, held against who sent it. Nothing is changed here.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind, Json, Message, Part, SendMessageRequest, TaskState, Timestamp};

use super::Call;
use crate::agent::Step;
use crate::log::{End, Ledger, digest};
use crate::store::Claim;
use crate::{AnyAgent, Caller, Incoming, Outcome, Plan};

/// How long a message with effects is recognised when it comes again.
const REPEAT_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) enum Verdict {
    /// A message answers it, and there is no task.
    Reply(Vec<Part>),
    Turn(Admitted),
}

pub(super) struct Admitted {
    /// With the caller that the turn runs as, who owns the task from here on.
    pub(super) call: Call,
    pub(super) read_only: bool,
    pub(super) skill: Option<Arc<str>>,
    pub(super) course: Course,
}

impl Admitted {
    /// What keeps `message` from having its effects twice. An anonymous sender cannot be known again.
    pub(super) fn claim(&self, message: &Message) -> Option<Claim> {
        let Call { agent, caller, .. } = &self.call;
        (!self.read_only && !caller.is_anonymous()).then(|| Claim {
            digest: digest(agent, caller.owner(), message),
            expires: Timestamp::now().after(REPEAT_WINDOW),
        })
    }
}

pub(super) enum Course {
    /// The agent works, with what its plan was carrying.
    Run(AnyAgent, Option<Box<dyn Any + Send + Sync>>),
    /// The turn ends at once, and leaves the task waiting.
    Pause(Box<End>),
}

/// Decides on `request`, which continues the `waiting` task if there is one.
pub(super) fn judge(
    agent: &AnyAgent,
    call: &Call,
    request: &SendMessageRequest,
    waiting: Option<&Ledger>,
) -> Result<Verdict, Error> {
    let mut caller = acting(&call.caller, waiting);
    let SendMessageRequest { message, metadata, .. } = request;
    let (memo, extensions) = (waiting.and_then(Ledger::memo), &call.extensions);
    let incoming = Incoming { message, metadata, caller: &caller, memo, extensions };
    let Plan { step, policy, skill, memo, carried, .. } = plan(agent, &incoming)?;
    let pause = |end| Course::Pause(Box::new(end));
    let course = match (step, waiting) {
        (Step::Refuse(error), _) => return Err(error),
        (Step::Reply(parts), None) => return Ok(Verdict::Reply(parts)),
        (Step::Reply(parts), Some(ledger)) => {
            // Nothing was asked for, so nothing is adopted.
            caller = Caller::bare(ledger.head().owner.clone());
            pause(keep_waiting(ledger, parts))
        }
        _ if caller.is_anonymous() && !policy.is_public() => pause(sign_in(skill.as_deref(), memo)),
        (Step::Ask(question), _) => {
            pause(End::Returned(Outcome { memo, ..Outcome::input_required(question) }))
        }
        (Step::Run, _) => Course::Run(agent.clone(), carried),
    };
    if !caller.is_anonymous() {
        check_scopes(&caller, policy.required_scopes(), skill.as_deref())?;
    }
    let call =
        Call { agent: Arc::clone(&call.agent), caller, extensions: extensions.clone(), ..*call };
    Ok(Verdict::Turn(Admitted { call, read_only: policy.is_read_only(), skill, course }))
}

/// Asks the agent for its plan. A panic there has started nothing, so it only refuses the call.
pub(super) fn plan(agent: &AnyAgent, incoming: &Incoming<'_>) -> Result<Plan, Error> {
    catch_unwind(AssertUnwindSafe(|| agent.plan(incoming)))
        .map_err(|_| Error::new(ErrorKind::Internal, "the agent failed to read the message"))
}

/// Who a turn runs as. A task stays anonymous, whoever continues it, unless it waits for a sign-in.
fn acting(sender: &Caller, waiting: Option<&Ledger>) -> Caller {
    let Some(ledger) = waiting else { return sender.clone() };
    let owner = &ledger.head().owner;
    let adopts = ledger.waits_for_sign_in() && !sender.is_anonymous();
    if owner.is_anonymous() && !adopts { Caller::bare(owner.clone()) } else { sender.clone() }
}

fn check_scopes(caller: &Caller, scopes: &[String], skill: Option<&str>) -> Result<(), Error> {
    let Some(missing) = scopes.iter().find(|scope| !caller.has_scope(scope)) else { return Ok(()) };
    let message =
        format!("{} needs the scope {missing:?}, which your credential lacks", subject(skill));
    Err(Error::new(ErrorKind::PermissionDenied, message))
}

fn sign_in(skill: Option<&str>, memo: Option<Json>) -> End {
    let text = format!(
        "{} needs sign-in. Send the call again with a credential that the agent card describes, or \
         continue this task with one and an empty text, which runs the call as it stands.",
        subject(skill)
    );
    End::SignIn { request: vec![text.into()], memo }
}

fn keep_waiting(ledger: &Ledger, parts: Vec<Part>) -> End {
    let memo = ledger.memo().cloned();
    match ledger.head().state {
        TaskState::AuthRequired if ledger.waits_for_sign_in() => {
            End::SignIn { request: parts, memo }
        }
        state => End::Returned(Outcome { memo, ..Outcome::entering(state).saying(parts) }),
    }
}

fn subject(skill: Option<&str>) -> String {
    skill.map_or_else(|| "This agent".to_owned(), |skill| format!("The skill `{skill}`"))
}
