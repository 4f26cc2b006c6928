//! Decides what a message leads to: a direct reply, a turn that runs, or a turn that ends at once.
//! Nothing is changed here.

use std::any::Any;
use std::sync::Arc;

use duta_trust::RuleExt;
use duta_types::{
    Error, ErrorExt, Json, Money, Part, SendMessageRequest, TaskState, Timestamp, requested_budget,
};

use super::AgentCall;
use super::authorize::{Authorization, describe_skill, plan_and_authorize};
use crate::agent::PlanStep;
use crate::ext::*;
use crate::log::{BudgetAccount, TaskStateMachine, TurnEnd};
use crate::overload::SourceRoute;
use crate::{AnyAgent, Caller, Incoming, Mistake, Outcome, Plan, Policy, Scopes};

#[expect(clippy::large_enum_variant, reason = "it is nearly always a turn, and is not kept")]
pub(super) enum MessageDecision {
    /// The agent answers with a message, and no task is created.
    Reply(Vec<Part>),
    Turn(AcceptedTurn),
}

pub(super) struct AcceptedTurn {
    /// Its caller is the one that the turn runs as, who owns the task from here on.
    pub(super) call: Box<AgentCall>,
    pub(super) read_only: bool,
    pub(super) skill: Option<Arc<str>>,
    /// The scopes that this turn adds to those which the task needs.
    pub(super) scopes: Scopes,
    /// See [`TurnNotes::context_alias`](crate::log::TurnNotes::context_alias).
    pub(super) context_alias: Option<Arc<str>>,
    pub(super) action: TurnAction,
    /// The task's account, with the cost of this turn already charged.
    pub(super) account: BudgetAccount,
    pub(super) cost: Option<Money>,
    /// The source that its work calls, if it runs.
    pub(super) route: Option<SourceRoute>,
}

impl AcceptedTurn {
    pub(super) fn is_refused(&self) -> bool {
        matches!(&self.action, TurnAction::End(end) if matches!(**end, TurnEnd::Refused(_)))
    }
}

pub(super) enum TurnAction {
    /// The agent runs, and is given the value that its plan was carrying.
    Run(AnyAgent, Option<Box<dyn Any + Send + Sync>>),
    /// The turn ends at once, and leaves the task waiting or rejected.
    End(Box<TurnEnd>),
}

/// Decides on `request`, which continues the `waiting` task if there is one. If the request is a
/// mistake, that is returned too.
pub(super) fn decide(
    agent: &AnyAgent,
    call: &AgentCall,
    request: &SendMessageRequest,
    waiting: Option<&TaskStateMachine>,
) -> Result<(MessageDecision, Option<Box<Mistake>>), Error> {
    let mut caller = effective_caller(&call.caller, waiting);
    let SendMessageRequest { message, metadata, .. } = request;
    let incoming = Incoming {
        memo: waiting.and_then(TaskStateMachine::memo),
        bookmark: waiting.and_then(TaskStateMachine::bookmark),
        extensions: &call.extensions,
        ..Incoming::new(message, metadata, &caller)
    };
    let budget = requested_budget(request)?;
    let (plan, authorization) = plan_and_authorize(agent, &incoming)?;
    let mut account = waiting.map(TaskStateMachine::account).unwrap_or_default().narrowed(budget);
    let Plan { step, policy, skill, memo, carried, continues, route, target, mistake, .. } = plan;
    let mut cost = None;
    let end = |end| TurnAction::End(Box::new(end));
    let action = match (step, authorization) {
        (PlanStep::Refuse(error), _) => return Err(error.with_refused_skill(skill)),
        (PlanStep::Reply(parts), _) => {
            let Some(machine) = waiting else {
                return Ok((MessageDecision::Reply(parts), mistake));
            };
            // The message asks for no work, so its sender does not adopt the task.
            caller = Caller::without_scopes(machine.head().owner.clone());
            end(keep_waiting(machine, parts))
        }
        (_, Authorization::NeedsSignIn) => end(wait_for_sign_in(skill.as_deref(), memo)),
        (PlanStep::Ask(question), _) => {
            end(TurnEnd::Returned(Outcome { memo, ..Outcome::input_required(question) }))
        }
        (PlanStep::Run, authorization) => {
            let due = policy.cost.filter(|_| !continues);
            match (account.charged(due, Timestamp::now()), authorization) {
                (Err(reason), _) => end(TurnEnd::Refused(reason)),
                (Ok(_), Authorization::NeedsApproval(input)) => {
                    end(wait_for_approval(skill.as_deref(), input, target))
                }
                (Ok(charged), _) => {
                    (account, cost) = (charged, due);
                    TurnAction::Run(agent.clone(), carried)
                }
            }
        }
    };
    let scopes = needed_scopes(&policy, &caller);
    let call = Box::new(AgentCall { caller, ..call.clone() });
    let turn = AcceptedTurn {
        call,
        read_only: policy.is_read_only(),
        skill,
        scopes,
        context_alias: None,
        route: route.filter(|_| matches!(action, TurnAction::Run(..))),
        action,
        account,
        cost,
    };
    Ok((MessageDecision::Turn(turn), mistake))
}

/// The scopes that `policy` requires, and those of the caller's that its `allow` rules ask about.
fn needed_scopes(policy: &Policy, caller: &Caller) -> Scopes {
    let mut scopes = Scopes::of(policy.required_scopes());
    for rule in &policy.allow {
        let named = caller.scopes().iter().filter(|scope| rule.names_scope(scope));
        scopes.extend(&Scopes::of(&Vec::from_iter(named.cloned())));
    }
    scopes
}

/// The caller that a turn runs as. An anonymous task stays anonymous whoever continues it, unless
/// it waits for a sign-in.
fn effective_caller(sender: &Caller, waiting: Option<&TaskStateMachine>) -> Caller {
    let Some(machine) = waiting else { return sender.clone() };
    let owner = &machine.head().owner;
    let adopts = machine.waits_for_sign_in() && !sender.is_anonymous();
    if owner.is_anonymous() && !adopts {
        Caller::without_scopes(owner.clone())
    } else {
        sender.clone()
    }
}

fn wait_for_sign_in(skill: Option<&str>, memo: Option<Json>) -> TurnEnd {
    let text = format!(
        "{} needs sign-in. Send the call again with a credential that the agent card describes, or \
         continue this task with one and an empty text, which runs the call as it stands.",
        describe_skill(skill)
    );
    TurnEnd::SignIn { request: vec![text.into()], memo }
}

fn wait_for_approval(skill: Option<&str>, input: Json, target: Option<String>) -> TurnEnd {
    let text = format!(
        "{} needs a person's approval for this input. The task goes on by itself once that is given, \
         so read it later or subscribe to it. No message to it changes anything; it can be canceled.",
        describe_skill(skill)
    );
    TurnEnd::Approval { request: vec![text.into()], input, target }
}

fn keep_waiting(machine: &TaskStateMachine, parts: Vec<Part>) -> TurnEnd {
    let memo = machine.memo().cloned();
    match machine.head().state {
        TaskState::AuthRequired if machine.waits_for_sign_in() => {
            TurnEnd::SignIn { request: parts, memo }
        }
        state => TurnEnd::Returned(Outcome { memo, ..Outcome::entering(state).saying(parts) }),
    }
}
