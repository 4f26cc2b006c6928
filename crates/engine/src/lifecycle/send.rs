//! `SendMessage` and `SendStreamingMessage`: from a message to a turn that is ready to be driven.

use std::sync::Arc;

use duta_types::{
    Error, ErrorExt, ErrorKind, Message, Operation, Part, SendMessageRequest, SendMessageResponse,
    Task, Timestamp, count_items,
};

use super::decide::{AcceptedTurn, MessageDecision, TurnAction, decide};
use super::drive::{PreparedTurn, TurnReservations, TurnStart, TurnWork};
use super::driver_state::{DriverError, DriverReply, ReplyAt};
use super::lock_task::{AcquiredTask, IgnoredFollowUp};
use super::subscribe::{StreamEnd, Subscription, TaskReader};
use super::{AgentCall, Engine, idempotency, parse_id, stopping};
use crate::TaskId;
use crate::audit::AuditCause;
use crate::ext::*;
use crate::log::{TaskStateMachine, TaskTooLarge, TaskView, TurnNotes};
use crate::overload::{offload_if_large, weight_of};
use crate::store::StoreError;

/// The answer to `SendStreamingMessage`.
#[derive(Debug)]
pub enum StreamReply {
    /// A direct reply, with no task.
    Message(Message),
    /// The task, then its events to the end of the turn.
    Task(Subscription),
}

enum SendResult {
    Reply(Message),
    /// The task as of the event with this number.
    Task(Box<Task>, u64, Option<TaskReader>),
    /// The message has come before, and this is the task of its first copy.
    Repeat(TaskId),
    /// Another writer has the task: it waits for an approval, or its turn runs on another replica.
    Elsewhere(TaskId),
}

#[derive(Clone, Copy, PartialEq)]
enum SendMode {
    Block,
    Return,
    Stream,
}

impl Engine {
    /// Starts or continues a task, and by default waits until it ends or pauses.
    pub async fn send(
        &self,
        call: &AgentCall,
        request: Box<SendMessageRequest>,
    ) -> Result<SendMessageResponse, Error> {
        let view = view_of(call, &request);
        let waits = !request.configuration.return_immediately;
        let mode = if waits { SendMode::Block } else { SendMode::Return };
        let mut task = match self.start_turn(call, request, mode).await? {
            SendResult::Reply(message) => return Ok(SendMessageResponse::Message(message)),
            SendResult::Task(task, number, _) => self.in_version(call, *task, number).await,
            SendResult::Elsewhere(id) => Box::pin(self.await_task(call, id, waits)).await?,
            SendResult::Repeat(id) => {
                let mut task = Box::pin(self.await_task(call, id, waits)).await?;
                idempotency::mark_as_repeat(&mut task);
                task
            }
        };
        view.limit(&mut task);
        let parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
        offload_if_large(parts.map(Part::size).sum()).await;
        Ok(SendMessageResponse::Task(task))
    }

    /// Starts or continues a task, and follows its turn.
    pub async fn stream(
        &self,
        call: &AgentCall,
        request: Box<SendMessageRequest>,
    ) -> Result<StreamReply, Error> {
        let permit = self.0.streams.acquire(call.caller.owner())?;
        let view = view_of(call, &request);
        let subscription = match self.start_turn(call, request, SendMode::Stream).await? {
            SendResult::Reply(message) => return Ok(StreamReply::Message(message)),
            SendResult::Task(task, number, reader) => {
                let reader = reader.ok_or_else(stopping)?;
                let task = self.in_version(call, *task, number).await;
                // In A2A 1.1, a task that waits for its caller does not close the stream.
                let until =
                    if view.has_generations() { StreamEnd::TaskEnds } else { StreamEnd::TurnEnds };
                Subscription::new(reader, task, number, until, false)
            }
            SendResult::Elsewhere(id) => Box::pin(self.follow_repeat(call, id)).await?,
            SendResult::Repeat(id) => {
                Box::pin(self.follow_repeat(call, id)).await?.with_task(idempotency::mark_as_repeat)
            }
        };
        let subscription = subscription.with_task(|task| view.limit(task));
        Ok(StreamReply::Task(subscription.counted(permit, call)))
    }

    async fn start_turn(
        &self,
        call: &AgentCall,
        mut request: Box<SendMessageRequest>,
        mode: SendMode,
    ) -> Result<SendResult, Error> {
        let webhook = request.configuration.task_push_notification_config.take();
        let webhook = webhook.map(|config| self.inline_webhook(call, config)).transpose()?;
        // The token is taken before the check, so that a drain either refuses this message or waits
        // for it.
        let _admitted = self.0.writers.token();
        if self.0.draining.is_cancelled() {
            return Err(stopping());
        }
        if self.cluster().is_some_and(|cluster| !cluster.lease().is_held()) {
            return Err(StoreError("this replica has no lease".to_owned()).into());
        }
        self.reservation(call)
            .try_extend(weight_of(&request.message, count_items(&request)))
            .await?;
        let mut waiting = None;
        if !request.message.task_id.is_empty() {
            match Box::pin(self.lock_for_follow_up(call, &request)).await? {
                Ok(task) => waiting = Some(task),
                Err(IgnoredFollowUp::Repeat(first)) => return Ok(SendResult::Repeat(first)),
                Err(IgnoredFollowUp::PendingApproval(id)) => return Ok(SendResult::Elsewhere(id)),
            }
        }
        let machine = waiting.as_ref().map(|waiting| &*waiting.machine);
        let (decision, mistake) = decide(&self.agent(&call.agent)?, call, &request, machine)?;
        if let Some(mistake) = mistake {
            self.0.wrong_tries.add_mistake(call, *mistake, &request.message);
        }
        let mut turn = match decision {
            MessageDecision::Reply(parts) => {
                return Ok(SendResult::Reply(self.direct_reply(parts, request.message.context_id)));
            }
            MessageDecision::Turn(turn) => turn,
        };
        if let Some((called, skill)) = call.skill.as_ref().zip(turn.skill.as_ref()) {
            called.get_or_init(|| Arc::clone(skill));
        }
        let context = machine.map_or(&request.message.context_id, |it| &it.head().context);
        // A reference stays in the task even if this turn does not run, and a later one may read it.
        if !request.message.reference_task_ids.is_empty() {
            turn.scopes.extend(&Box::pin(self.referenced_scopes(call, &request.message)).await?);
        }
        if !context.is_empty() && !turn.call.caller.is_anonymous() {
            turn.context_alias = Box::pin(self.context_alias(call, context)).await?;
        }
        let skill = turn.skill.as_deref();
        let mut key =
            (!turn.read_only).then(|| idempotency::key_for(&turn.call, &request, skill)).flatten();
        if key.is_some()
            && self.has_format_1_keys()
            && let Some(first) =
                Box::pin(self.key_holder_in_format_1(&turn.call, &request, skill)).await?
        {
            return Ok(SendResult::Repeat(first));
        }
        // A refused message takes no idempotency key, since it may come again with a larger budget.
        // But it may itself be a copy of a message that has run.
        if let Some(unwanted) = key.take_if(|_| turn.is_refused())
            && let Some(first) = self.key_holder(unwanted.digest).await?
        {
            return Ok(SendResult::Repeat(first));
        }
        let charge = self.charge(turn.cost, Timestamp::now())?;
        let is_handed_over = machine.is_some_and(|it| self.runs_elsewhere(it, &turn.action));
        turn.route.take_if(|_| is_handed_over);
        let reservations = match (self.admit(&mut turn).map_err(Error::before_any_work), key) {
            (Ok(admitted), _) => {
                TurnReservations { idempotency_key: key, charge, webhook, ..admitted }
            }
            (Err(full), None) => return Err(full),
            // A repeat starts no work, so it is answered even when there is no room.
            (Err(full), Some(key)) => {
                return self.key_holder(key.digest).await?.map(SendResult::Repeat).ok_or(full);
            }
        };
        let task = match waiting {
            Some(waiting) => waiting,
            None => self.create_task(&turn.call, &request.message.context_id).await?,
        };
        let (reply, reader) = self.launch(task, turn, *request, mode, reservations)?;
        match reply.await {
            Ok((task, _)) if is_handed_over && mode == SendMode::Block => {
                Ok(SendResult::Elsewhere(parse_id(&task.id)?))
            }
            Ok((task, number)) => Ok(SendResult::Task(task, number, reader)),
            Err(DriverError::Repeat(id)) => Ok(SendResult::Repeat(id)),
            Err(DriverError::Error(error)) => Err(error),
        }
    }

    /// Refuses a turn that there is no room for, and else takes its place among the running turns
    /// and at its source.
    fn admit(&self, turn: &mut AcceptedTurn) -> Result<TurnReservations, Error> {
        let (call, owner) = (&turn.call, turn.call.caller.owner());
        call.refusal.clone().map_or(Ok(()), Err)?;
        self.0.memory.check(owner)?;
        self.check_disk(owner)?;
        let mut admitted = TurnReservations::with_permit(self.0.running.acquire(owner)?);
        if let Some(route) = turn.route.take() {
            let mut source = self.source_call(route, call, turn.skill.clone(), turn.read_only);
            admitted.source_task = Some(source.admit(self.limits().max_running)?);
            admitted.source = Some(source);
        }
        Ok(admitted)
    }

    /// Records the message in its task, and hands the turn to a driver.
    fn launch(
        &self,
        AcquiredTask { writer, mut machine }: AcquiredTask,
        AcceptedTurn { call, read_only, skill, scopes, context_alias, action, account, .. }: AcceptedTurn,
        SendMessageRequest { message, metadata, configuration, .. }: SendMessageRequest,
        mode: SendMode,
        reservations: TurnReservations,
    ) -> Result<(impl Future<Output = DriverReply> + use<>, Option<TaskReader>), Error> {
        let (owner, now) = (call.caller.owner(), Timestamp::now());
        machine.adopt(owner.clone());
        if !owner.is_anonymous() {
            machine.require(&scopes);
        }
        if let Some(key) = reservations.idempotency_key.filter(|_| machine.is_new()) {
            machine.set_idempotency_key(key.digest);
        }
        machine.join_trace(call.trace_for(&machine));
        if mode == SendMode::Stream {
            machine.copy_events();
        }
        machine.receive(message, now).map_err(too_large)?;

        let history_length = configuration.history_length;
        let snapshot = |machine: &TaskStateMachine| {
            ReplyAt::FirstCommit(machine.to_task(history_length).into(), machine.head().last)
        };
        let submitted = (mode == SendMode::Stream && machine.is_new()).then(|| snapshot(&machine));
        let handed_over = self.runs_elsewhere(&machine, &action);
        let operation = match mode {
            SendMode::Stream => Operation::SendStreamingMessage,
            _ => Operation::SendMessage,
        };
        let cause = AuditCause { skill: skill.clone(), ..AuditCause::call(operation, &call) };
        let run = TurnNotes {
            handed_over,
            queued: reservations.must_queue(),
            read_only,
            skill,
            grants: call.caller.grants(),
            context_alias,
            extensions: call.extensions.clone(),
            metadata,
            output_modes: configuration.accepted_output_modes,
            ..TurnNotes::default()
        };
        machine.set_account(account);
        machine.start(run, now);
        let reply_at = match (mode, &action) {
            _ if handed_over => snapshot(&machine),
            (SendMode::Block, _) | (SendMode::Return, TurnAction::End(_)) => {
                ReplyAt::Settled(history_length)
            }
            _ => submitted.unwrap_or_else(|| snapshot(&machine)),
        };
        let reader = (mode == SendMode::Stream)
            .then(|| TaskReader::new(self, &call, writer.live_task(), machine.head()));
        let mut start = TurnStart::CommitFirst;
        let work = match action {
            TurnAction::Run(..) if handed_over => None,
            TurnAction::Run(agent, carried) => {
                if read_only && reservations.charge.is_none() && !machine.is_queued() {
                    start = TurnStart::WorkFirst;
                }
                Some(TurnWork { agent, call, carried })
            }
            TurnAction::End(end) => {
                machine.end(*end, now);
                None
            }
        };
        let turn = PreparedTurn { writer, machine, cause, reservations, work, start, reply_at };
        Ok((self.drive(turn), reader))
    }

    /// Whether the task's agent has asked for this turn to run on another replica.
    fn runs_elsewhere(&self, machine: &TaskStateMachine, action: &TurnAction) -> bool {
        let homes = machine.home().zip(self.cluster());
        matches!(action, TurnAction::Run(..))
            && homes.is_some_and(|(home, here)| home != here.number())
    }

    fn direct_reply(&self, parts: Vec<Part>, context: String) -> Message {
        let mut message = Message::agent(parts);
        let id = || TaskId::random(self.new_key()).to_string();
        message.message_id = id();
        message.context_id = if context.is_empty() { id() } else { context };
        message
    }
}

fn view_of(call: &AgentCall, request: &SendMessageRequest) -> TaskView {
    let config = &request.configuration;
    call.view().limited(config.history_length, config.timeline_length)
}

fn too_large(error: TaskTooLarge) -> Error {
    Error::new(ErrorKind::TooLarge, error.to_string())
}
