//! `SendMessage` and `SendStreamingMessage`: from a message to a turn that is ready to be driven.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use duta_types::{
    Error, ErrorKind, Json, Message, Operation, Part, SendMessageRequest, SendMessageResponse,
    Task, TaskState, Timestamp,
};

use super::cell::Writer;
use super::drive::{Answer, Driver, Refusal, Work};
use super::subscribe::{Reader, Subscription, Until};
use super::{Call, Engine, parse_id, state_name, stopping};
use crate::agent::Step;
use crate::log::{End, Ledger, Opening, Run, TooLarge, digest};
use crate::store::Claim;
use crate::{AnyAgent, Caller, Incoming, Outcome, Plan, TaskId};

/// How long a message with effects is recognised when it comes again.
const REPEAT_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a follow-up waits for a turn that may be just about to pause.
const FOLLOW_UP_PATIENCE: Duration = Duration::from_secs(1);

/// The answer to `SendStreamingMessage`.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is matched as soon as it is returned")]
pub enum Streamed {
    /// A direct reply, with no task.
    Message(Message),
    /// The task, then its events to the end of the turn.
    Task(Subscription),
}

#[expect(clippy::large_enum_variant, reason = "it is matched as soon as it is returned")]
enum Started {
    Reply(Message),
    /// The task as of the event with this number.
    Task(Task, u64, Option<Reader>),
    /// This task was started by the same message, earlier.
    Repeat(TaskId),
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Block,
    Return,
    Stream,
}

/// A waiting task, and the right to continue it.
struct Waiting {
    writer: Writer,
    ledger: Ledger,
}

impl Engine {
    /// Starts or continues a task, and by default waits until it ends or pauses.
    pub async fn send(
        &self,
        call: &Call,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, Error> {
        let history_length = request.configuration.history_length;
        let mode =
            if request.configuration.return_immediately { Mode::Return } else { Mode::Block };
        let mut task = match self.begin(call, request, mode).await? {
            Started::Reply(message) => return Ok(SendMessageResponse::Message(message)),
            Started::Task(task, ..) => task,
            Started::Repeat(id) => Box::pin(self.rejoin(call, id, mode == Mode::Block)).await?,
        };
        task.limit_history(history_length);
        Ok(SendMessageResponse::Task(task))
    }

    /// Starts or continues a task, and follows its turn.
    pub async fn stream(
        &self,
        call: &Call,
        request: SendMessageRequest,
    ) -> Result<Streamed, Error> {
        let permit = self.0.streams.acquire(call.caller.owner())?;
        let history_length = request.configuration.history_length;
        let subscription = match self.begin(call, request, Mode::Stream).await? {
            Started::Reply(message) => return Ok(Streamed::Message(message)),
            Started::Task(task, number, reader) => {
                let reader = reader.ok_or_else(stopping)?;
                Subscription::new(reader, task, number, Until::TurnEnds, false)
            }
            Started::Repeat(id) => self.follow_repeat(call, id).await?,
        };
        Ok(Streamed::Task(subscription.counted(permit).with_history(history_length)))
    }

    async fn begin(
        &self,
        call: &Call,
        request: SendMessageRequest,
        mode: Mode,
    ) -> Result<Started, Error> {
        if request.configuration.task_push_notification_config.is_some() {
            return Err(Operation::CreatePushConfig.unsupported());
        }
        if self.0.draining.is_cancelled() {
            return Err(stopping());
        }
        let SendMessageRequest { message, metadata, configuration, .. } = request;
        let mut waiting = None;
        if !message.task_id.is_empty() {
            match Box::pin(self.take_up(call, &message)).await? {
                Ok(task) => waiting = Some(task),
                Err(repeat) => return Ok(Started::Repeat(repeat)),
            }
        }
        let mut call = Call { caller: acting(&call.caller, waiting.as_ref()), ..call.clone() };
        let agent = self.agent(&call.agent)?;
        let memo = waiting.as_ref().and_then(|waiting| waiting.ledger.memo());
        let incoming =
            Incoming { message: &message, metadata: &metadata, caller: &call.caller, memo };
        let Plan { step, policy, skill, memo, carried } = plan(agent, &incoming)?;

        let pause = match (step, &waiting) {
            (Step::Refuse(error), _) => return Err(error),
            (Step::Reply(parts), None) => {
                return Ok(Started::Reply(self.reply(parts, message.context_id)));
            }
            (Step::Reply(parts), Some(Waiting { ledger, .. })) => {
                // Nothing was asked for, so nothing is adopted.
                call.caller = Caller::restored(ledger.head().owner.clone(), Vec::new());
                Some(keep_waiting(ledger, parts))
            }
            _ if call.caller.is_anonymous() && !policy.is_public() => {
                Some(sign_in(skill.as_deref(), memo))
            }
            (Step::Ask(question), _) => {
                Some(End::Returned(Outcome { memo, ..Outcome::input_required(question) }))
            }
            (Step::Run, _) => None,
        };
        if !call.caller.is_anonymous() {
            check_scopes(&call.caller, policy.required_scopes(), skill.as_deref())?;
        }

        let now = Timestamp::now();
        let permit = self.0.running.acquire(call.caller.owner())?;
        let claim = (!policy.is_read_only() && !call.caller.is_anonymous()).then(|| Claim {
            digest: digest(&call.agent, call.caller.owner(), &message),
            expires: now.after(REPEAT_WINDOW),
        });
        let Waiting { writer, mut ledger } = match waiting {
            Some(waiting) => waiting,
            None => self.open(&call, &message.context_id).await?,
        };
        let adopted_at =
            (ledger.head().owner != *call.caller.owner()).then(|| ledger.head().last + 1);
        ledger.adopt(call.caller.owner().clone());
        ledger.receive(message, now).map_err(too_large)?;

        let snapshot =
            |ledger: &Ledger| Answer::Opening(Box::new(ledger.task().clone()), ledger.head().last);
        let submitted = (mode == Mode::Stream && ledger.is_new()).then(|| snapshot(&ledger));
        let run = Run {
            read_only: policy.is_read_only(),
            reruns: 0,
            skill,
            scopes: call.caller.scopes().to_vec(),
            metadata,
            output_modes: configuration.accepted_output_modes,
        };
        ledger.start(run, now);
        let answer = match mode {
            Mode::Block => Answer::Settled,
            Mode::Return if pause.is_some() => Answer::Settled,
            Mode::Return | Mode::Stream => submitted.unwrap_or_else(|| snapshot(&ledger)),
        };
        let reader =
            (mode == Mode::Stream).then(|| Reader::new(self, writer.cell(), ledger.head()));
        let work = match pause {
            Some(end) => {
                ledger.end(end, now);
                None
            }
            None => {
                Some(Work { agent: agent.clone(), call, carried, may_defer: policy.is_read_only() })
            }
        };
        let driver =
            Driver::new(self, writer, ledger, Some(permit)).claiming(claim).adopting(adopted_at);
        match driver.spawn(work, answer).await {
            Ok((task, number)) => Ok(Started::Task(task, number, reader)),
            Err(Refusal::Repeat(id)) => Ok(Started::Repeat(id)),
            Err(Refusal::Error(error)) => Err(error),
        }
    }

    pub(super) fn agent(&self, name: &str) -> Result<&AnyAgent, Error> {
        let missing =
            || Error::new(ErrorKind::InvalidParams, format!("there is no agent {name:?}"));
        self.0.agents.get(name).ok_or_else(missing)
    }

    /// Makes a task in the context that the caller named, or in a new one.
    async fn open(&self, call: &Call, context: &str) -> Result<Waiting, Error> {
        let private_context = call.caller.is_anonymous()
            && !context.is_empty()
            && !self.made_for_anonymous(call, context).await?;
        let key = self.0.keys.next();
        let opens_context = context.is_empty();
        let opening = Opening {
            id: TaskId::random(key),
            agent: call.agent.clone(),
            owner: call.caller.owner().clone(),
            context: if opens_context {
                TaskId::random(key).to_string()
            } else {
                context.to_owned()
            },
            opens_context,
            private_context,
        };
        let ledger = Ledger::open(opening, self.0.limits.max_task_size);
        Ok(Waiting { writer: self.0.cells.get(key).writer().await, ledger })
    }

    /// Whether this server made `context` for an anonymous caller, who alone can know it.
    async fn made_for_anonymous(&self, call: &Call, context: &str) -> Result<bool, Error> {
        let Some(TaskId { key, .. }) = TaskId::parse(context) else { return Ok(false) };
        Ok(self.0.store.head(key).await?.is_some_and(|head| {
            head.opens_context
                && head.context == context
                && head.agent == call.agent
                && head.owner.is_anonymous()
        }))
    }

    /// Gets the right to continue the task that `message` names, or finds that it already has.
    async fn take_up(
        &self,
        call: &Call,
        message: &Message,
    ) -> Result<Result<Waiting, TaskId>, Error> {
        let id = parse_id(&message.task_id)?;
        let head = self.find(call, &message.task_id).await?.head;
        if !message.context_id.is_empty() && message.context_id != head.context {
            return Err(Error::field(
                "message.contextId",
                "is not the context of that task; leave it out",
            ));
        }
        // The first copy may be the very turn that holds the task, so look after the wait too.
        let digest = digest(&call.agent, call.caller.owner(), message);
        let repeated = async || match call.caller.is_anonymous() {
            true => Ok(None),
            false => self.0.store.claimed(digest, Timestamp::now()).await,
        };
        if let Some(first) = repeated().await? {
            return Ok(Err(first));
        }
        let writer =
            tokio::time::timeout(FOLLOW_UP_PATIENCE, self.0.cells.get(id.key).writer()).await;
        if let Some(first) = repeated().await? {
            return Ok(Err(first));
        }
        let stored = self.find(call, &message.task_id).await?;
        let state = state_name(stored.head.state);
        let problem = match writer {
            _ if stored.head.state.is_terminal() => {
                format!(
                    "the task is {state} and takes no more messages; leave out taskId to start a new one"
                )
            }
            Ok(writer) if !stored.head.running => {
                let ledger = Ledger::restore(stored, self.0.limits.max_task_size)?;
                return Ok(Ok(Waiting { writer, ledger }));
            }
            _ => "the task is still working on its last message; wait until it asks for another"
                .to_owned(),
        };
        Err(Error::new(ErrorKind::UnsupportedOperation, problem))
    }

    fn reply(&self, parts: Vec<Part>, context: String) -> Message {
        let mut message = Message::agent(parts);
        let id = || TaskId::random(self.0.keys.next()).to_string();
        message.message_id = id();
        message.context_id = if context.is_empty() { id() } else { context };
        message
    }

    /// The task that an earlier copy of a message started, once it has settled if `wait`.
    async fn rejoin(&self, call: &Call, id: TaskId, wait: bool) -> Result<Task, Error> {
        let mut subscription = self.follow_repeat(call, id).await?;
        let mut task = Task::default();
        while let Some(delivery) = subscription.next().await {
            task.apply(delivery?.event);
            if !wait || task.status.state.is_settled() {
                break;
            }
        }
        Ok(task)
    }

    async fn follow_repeat(&self, call: &Call, id: TaskId) -> Result<Subscription, Error> {
        self.follow_turn(call, id).await.map_err(|error| match error.kind() {
            ErrorKind::TaskNotFound => Error::new(
                ErrorKind::TaskNotFound,
                format!("this message has already run, as task {id}, which is no longer kept"),
            ),
            _ => error,
        })
    }
}

/// Asks the agent for its plan. A panic there has started nothing, so it only refuses the call.
pub(super) fn plan(agent: &AnyAgent, incoming: &Incoming<'_>) -> Result<Plan, Error> {
    catch_unwind(AssertUnwindSafe(|| agent.plan(incoming)))
        .map_err(|_| Error::new(ErrorKind::Internal, "the agent failed to read the message"))
}

/// Who a turn runs as. A task stays anonymous, whoever continues it, unless it waits for a sign-in.
fn acting(sender: &Caller, waiting: Option<&Waiting>) -> Caller {
    let Some(Waiting { ledger, .. }) = waiting else { return sender.clone() };
    let owner = &ledger.head().owner;
    let adopts = ledger.waits_for_sign_in() && !sender.is_anonymous();
    if owner.is_anonymous() && !adopts {
        Caller::restored(owner.clone(), Vec::new())
    } else {
        sender.clone()
    }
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
         continue this task with one.",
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

fn too_large(error: TooLarge) -> Error {
    Error::new(ErrorKind::TooLarge, error.to_string())
}
