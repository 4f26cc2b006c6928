//! What becomes of a message: the agent's plan, held against who sent it. Nothing is changed here.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use duta_types::{
    Budget, Error, ErrorKind, Json, Money, Part, SendMessageRequest, TaskState, Timestamp,
};

use super::Call;
use super::rules::{Clearance, clear};
use crate::agent::Step;
use crate::log::{Account, End, Ledger};
use crate::{AnyAgent, Caller, Incoming, Outcome, Plan, Policy, Scopes};

pub(super) enum Verdict {
    /// A message answers it, and there is no task.
    Reply(Vec<Part>),
    Turn(Admitted),
}

pub(super) struct Admitted {
    /// With the caller that the turn runs as, who owns the task from here on.
    pub(super) call: Box<Call>,
    pub(super) read_only: bool,
    pub(super) skill: Option<Arc<str>>,
    /// What the task needs from here on, beside what it did.
    pub(super) scopes: Scopes,
    /// See [`Run::context_alias`](crate::log::Run::context_alias).
    pub(super) context_alias: Option<Arc<str>>,
    pub(super) course: Course,
    /// With the cost of this turn in it.
    pub(super) account: Account,
    pub(super) cost: Option<Money>,
}

impl Admitted {
    pub(super) fn is_refused(&self) -> bool {
        matches!(&self.course, Course::Pause(end) if matches!(**end, End::Refused(_)))
    }
}

pub(super) enum Course {
    /// The agent works, with what its plan was carrying.
    Run(AnyAgent, Option<Box<dyn Any + Send + Sync>>),
    /// The turn ends at once, and leaves the task waiting or rejected.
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
    let (bookmark, resumed) = (waiting.and_then(Ledger::bookmark), false);
    let incoming = Incoming {
        message,
        metadata,
        caller: &caller,
        memo,
        extensions,
        bookmark,
        resumed,
        has_job: false,
        wants_input: false,
    };
    let plan = plan(agent, &incoming)?;
    let mut account =
        waiting.map(Ledger::account).unwrap_or_default().narrowed(Budget::of(request)?);
    let needs_sign_in = caller.is_anonymous() && !plan.policy.is_public();
    let refused = |error: Error| error.about_skill(plan.skill.clone());
    if !caller.is_anonymous() {
        let scopes = plan.policy.required_scopes();
        check_scopes(&caller, scopes, plan.skill.as_deref()).map_err(refused)?;
    }
    let clearance = match plan.step {
        Step::Run if !needs_sign_in => clear(&plan, &caller, message).map_err(refused)?,
        _ => Clearance::Clear,
    };
    let Plan { step, policy, skill, memo, carried, continues, .. } = plan;
    let mut cost = None;
    let pause = |end| Course::Pause(Box::new(end));
    let course = match (step, waiting) {
        (Step::Refuse(error), _) => return Err(error.about_skill(skill)),
        (Step::Reply(parts), None) => return Ok(Verdict::Reply(parts)),
        (Step::Reply(parts), Some(ledger)) => {
            // Nothing was asked for, so nothing is adopted.
            caller = Caller::bare(ledger.head().owner.clone());
            pause(keep_waiting(ledger, parts))
        }
        _ if needs_sign_in => pause(sign_in(skill.as_deref(), memo)),
        (Step::Ask(question), _) => {
            pause(End::Returned(Outcome { memo, ..Outcome::input_required(question) }))
        }
        (Step::Run, _) => {
            let due = policy.cost.filter(|_| !continues);
            match (account.charged(due, Timestamp::now()), clearance) {
                (Err(reason), _) => pause(End::Refused(reason)),
                (Ok(_), Clearance::NeedsApproval(input)) => {
                    pause(approval(skill.as_deref(), input))
                }
                (Ok(charged), Clearance::Clear) => {
                    (account, cost) = (charged, due);
                    Course::Run(agent.clone(), carried)
                }
            }
        }
    };
    let scopes = needed_scopes(&policy, &caller);
    let call = Box::new(Call { caller, ..call.clone() });
    Ok(Verdict::Turn(Admitted {
        call,
        read_only: policy.is_read_only(),
        skill,
        scopes,
        context_alias: None,
        course,
        account,
        cost,
    }))
}

/// The scopes that `policy` requires, and those of the caller's that its `allow` rule asks about.
fn needed_scopes(policy: &Policy, caller: &Caller) -> Scopes {
    let mut scopes = Scopes::of(policy.required_scopes());
    if let Some(rule) = &policy.allow {
        let named = caller.scopes().iter().filter(|scope| rule.names_scope(scope));
        scopes.extend(&Scopes::of(&Vec::from_iter(named.cloned())));
    }
    scopes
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
    Err(Error::new(ErrorKind::PermissionDenied, message).needing_scopes(scopes))
}

fn sign_in(skill: Option<&str>, memo: Option<Json>) -> End {
    let text = format!(
        "{} needs sign-in. Send the call again with a credential that the agent card describes, or \
         continue this task with one and an empty text, which runs the call as it stands.",
        subject(skill)
    );
    End::SignIn { request: vec![text.into()], memo }
}

fn approval(skill: Option<&str>, input: Json) -> End {
    let text = format!(
        "{} needs a person's approval for this input. The task goes on by itself once that is given, \
         so read it later or subscribe to it. No message to it changes anything; it can be canceled.",
        subject(skill)
    );
    End::Approval { request: vec![text.into()], input }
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

pub(super) fn subject(skill: Option<&str>) -> String {
    skill.map_or_else(|| "This agent".to_owned(), |skill| format!("The skill `{skill}`"))
}
