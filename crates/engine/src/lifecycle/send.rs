//! `SendMessage` and `SendStreamingMessage`: from a message to a turn that is ready to be driven.

use duta_types::{
    Error, ErrorKind, Message, Operation, Part, SendMessageRequest, SendMessageResponse, Task,
    Timestamp,
};

use super::drive::{Answer, Answered, Driver, Refusal, Work};
use super::hold::{Held, Unchanged};
use super::quota::Permit;
use super::subscribe::{Reader, Subscription, Until};
use super::verdict::{Admitted, Course, Verdict, judge};
use super::{Call, Engine, parse_id, repeat, stopping};
use crate::TaskId;
use crate::audit::Cause;
use crate::log::{Ledger, Run, TooLarge};
use crate::store::{IdempotencyKey, QuotaCharge, StoreError, WebhookRegistration};

/// The answer to `SendStreamingMessage`.
#[derive(Debug)]
pub enum Streamed {
    /// A direct reply, with no task.
    Message(Message),
    /// The task, then its events to the end of the turn.
    Task(Subscription),
}

enum Started {
    Reply(Message),
    /// The task as of the event with this number.
    Task(Box<Task>, u64, Option<Reader>),
    /// The message has come before, and this is the task of its first copy.
    Repeat(TaskId),
    /// The task is another writer's: it waits for an approval, or its turn runs on another replica.
    Elsewhere(TaskId),
}

/// What a turn takes for itself as it starts.
struct Takings {
    permit: Permit,
    claim: Option<IdempotencyKey>,
    charge: Option<QuotaCharge>,
    webhook: Option<Box<WebhookRegistration>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Block,
    Return,
    Stream,
}

impl Engine {
    /// Starts or continues a task, and by default waits until it ends or pauses.
    pub async fn send(
        &self,
        call: &Call,
        request: Box<SendMessageRequest>,
    ) -> Result<SendMessageResponse, Error> {
        let history_length = request.configuration.history_length;
        let mode =
            if request.configuration.return_immediately { Mode::Return } else { Mode::Block };
        let mut task = match self.begin(call, request, mode).await? {
            Started::Reply(message) => return Ok(SendMessageResponse::Message(message)),
            Started::Task(task, ..) => *task,
            Started::Elsewhere(id) => Box::pin(self.rejoin(call, id, mode == Mode::Block)).await?,
            Started::Repeat(id) => {
                let mut task = Box::pin(self.rejoin(call, id, mode == Mode::Block)).await?;
                repeat::mark(&mut task);
                task
            }
        };
        task.limit_history(history_length);
        Ok(SendMessageResponse::Task(task))
    }

    /// Starts or continues a task, and follows its turn.
    pub async fn stream(
        &self,
        call: &Call,
        request: Box<SendMessageRequest>,
    ) -> Result<Streamed, Error> {
        let permit = self.0.streams.acquire(call.caller.owner())?;
        let history_length = request.configuration.history_length;
        let subscription = match self.begin(call, request, Mode::Stream).await? {
            Started::Reply(message) => return Ok(Streamed::Message(message)),
            Started::Task(task, number, reader) => {
                let reader = reader.ok_or_else(stopping)?;
                Subscription::new(reader, *task, number, Until::TurnEnds, false)
            }
            Started::Elsewhere(id) => Box::pin(self.follow_repeat(call, id)).await?,
            Started::Repeat(id) => {
                Box::pin(self.follow_repeat(call, id)).await?.with_task(repeat::mark)
            }
        };
        Ok(Streamed::Task(
            subscription.counted(permit).with_task(|task| task.limit_history(history_length)),
        ))
    }

    async fn begin(
        &self,
        call: &Call,
        mut request: Box<SendMessageRequest>,
        mode: Mode,
    ) -> Result<Started, Error> {
        let webhook = request.configuration.task_push_notification_config.take();
        let webhook = webhook.map(|config| self.inline_webhook(call, config)).transpose()?;
        // Taken before the check, so that a drain either refuses this message or waits for it.
        let _admitted = self.0.writers.token();
        if self.0.draining.is_cancelled() {
            return Err(stopping());
        }
        if self.cluster().is_some_and(|cluster| !cluster.lease().is_held()) {
            return Err(StoreError("this replica has no lease".to_owned()).into());
        }
        let mut waiting = None;
        if !request.message.task_id.is_empty() {
            match Box::pin(self.take_up(call, &request)).await? {
                Ok(task) => waiting = Some(task.in_round(&mut request.metadata)?),
                Err(Unchanged::Repeat(first)) => return Ok(Started::Repeat(first)),
                Err(Unchanged::Frozen(id)) => return Ok(Started::Elsewhere(id)),
            }
        }
        let ledger = waiting.as_ref().map(|waiting| &*waiting.ledger);
        let mut turn = match judge(self.agent(&call.agent)?, call, &request, ledger)? {
            Verdict::Reply(parts) => {
                return Ok(Started::Reply(self.reply(parts, request.message.context_id)));
            }
            Verdict::Turn(turn) => turn,
        };
        let context = ledger.map_or(&request.message.context_id, |it| &it.head().context);
        // A reference stays in the task even if this turn does not run, and a later one may read it.
        if !request.message.reference_task_ids.is_empty() {
            turn.scopes.extend(&Box::pin(self.referenced_scopes(call, &request.message)).await?);
        }
        if !context.is_empty() && !turn.call.caller.is_anonymous() {
            turn.context_alias = Box::pin(self.context_alias(call, context)).await?;
        }
        let skill = turn.skill.as_deref();
        let mut claim =
            (!turn.read_only).then(|| repeat::claim(&turn.call, &request, skill)).flatten();
        if claim.is_some()
            && self.has_format_1_claims()
            && let Some(first) =
                Box::pin(self.claimed_in_format_1(&turn.call, &request, skill)).await?
        {
            return Ok(Started::Repeat(first));
        }
        // A refused message may come again with a larger budget, but its first copy may have run.
        if let Some(unwanted) = claim.take_if(|_| turn.is_refused())
            && let Some(first) =
                self.0.store.idempotency_key_holder(unwanted.digest, Timestamp::now()).await?
        {
            return Ok(Started::Repeat(first));
        }
        let charge = self.charge(turn.cost, Timestamp::now())?;
        let permit = match (self.0.running.acquire(turn.call.caller.owner()), claim) {
            (Ok(permit), _) => permit,
            (Err(full), None) => return Err(full),
            // A copy starts no work, so it needs no room.
            (Err(full), Some(claim)) => {
                let first =
                    self.0.store.idempotency_key_holder(claim.digest, Timestamp::now()).await?;
                return first.map(Started::Repeat).ok_or(full);
            }
        };
        let task = match waiting {
            Some(waiting) => waiting,
            None => self.open(&turn.call, &request.message.context_id).await?,
        };
        let takings = Takings { permit, claim, charge, webhook };
        let is_handed_over = self.runs_elsewhere(&task.ledger, &turn.course);
        let (answered, reader) = self.launch(task, turn, *request, mode, takings)?;
        match answered.await {
            Ok((task, _)) if is_handed_over && mode == Mode::Block => {
                Ok(Started::Elsewhere(parse_id(&task.id)?))
            }
            Ok((task, number)) => Ok(Started::Task(task, number, reader)),
            Err(Refusal::Repeat(id)) => Ok(Started::Repeat(id)),
            Err(Refusal::Error(error)) => Err(error),
        }
    }

    /// Records the message in its task, and hands the turn to a driver.
    fn launch(
        &self,
        task: Held,
        Admitted { call, read_only, skill, scopes, context_alias, course, account, .. }: Admitted,
        SendMessageRequest { message, metadata, configuration, .. }: SendMessageRequest,
        mode: Mode,
        Takings { permit, claim, charge, webhook }: Takings,
    ) -> Result<(impl Future<Output = Answered> + use<>, Option<Reader>), Error> {
        let (Held { writer, mut ledger }, owner, now) =
            (task, call.caller.owner(), Timestamp::now());
        ledger.adopt(owner.clone());
        if !owner.is_anonymous() {
            ledger.require(&scopes);
        }
        if let Some(claim) = claim.filter(|_| ledger.is_new()) {
            ledger.set_claim(claim.digest);
        }
        ledger.join_trace(call.place_for(&ledger));
        ledger.receive(message, now).map_err(too_large)?;

        let snapshot =
            |ledger: &Ledger| Answer::Opening(Box::new(ledger.task().clone()), ledger.head().last);
        let submitted = (mode == Mode::Stream && ledger.is_new()).then(|| snapshot(&ledger));
        let handed_over = self.runs_elsewhere(&ledger, &course);
        let operation = match mode {
            Mode::Stream => Operation::SendStreamingMessage,
            _ => Operation::SendMessage,
        };
        let cause = Cause { skill: skill.clone(), ..Cause::call(operation, &call) };
        let run = Run {
            handed_over,
            read_only,
            skill,
            grants: call.caller.grants(),
            context_alias,
            extensions: call.extensions.clone(),
            metadata,
            output_modes: configuration.accepted_output_modes,
            ..Run::default()
        };
        ledger.set_account(account);
        ledger.start(run, now);
        let answer = match (mode, &course) {
            _ if handed_over => snapshot(&ledger),
            (Mode::Block, _) | (Mode::Return, Course::Pause(_)) => Answer::Settled,
            _ => submitted.unwrap_or_else(|| snapshot(&ledger)),
        };
        let reader =
            (mode == Mode::Stream).then(|| Reader::new(self, writer.cell(), ledger.head()));
        let work = match course {
            Course::Run(..) if handed_over => None,
            Course::Run(agent, carried) => {
                Some(Work { agent, call, carried, may_defer: read_only && charge.is_none() })
            }
            Course::Pause(end) => {
                ledger.end(*end, now);
                None
            }
        };
        let driver =
            Driver::new(self, writer, ledger, cause, Some(permit)).claiming(claim).charging(charge);
        Ok((driver.registering(webhook).spawn(work, answer), reader))
    }

    /// Whether the task's agent has asked for this turn to run on another replica than this.
    fn runs_elsewhere(&self, ledger: &Ledger, course: &Course) -> bool {
        let homes = ledger.home().zip(self.cluster());
        matches!(course, Course::Run(..)) && homes.is_some_and(|(home, here)| home != here.number())
    }

    fn reply(&self, parts: Vec<Part>, context: String) -> Message {
        let mut message = Message::agent(parts);
        let id = || TaskId::random(self.new_key()).to_string();
        message.message_id = id();
        message.context_id = if context.is_empty() { id() } else { context };
        message
    }
}

fn too_large(error: TooLarge) -> Error {
    Error::new(ErrorKind::TooLarge, error.to_string())
}
