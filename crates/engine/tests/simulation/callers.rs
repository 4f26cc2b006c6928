//! The agent, and callers who send, repeat, follow, answer and cancel on any replica.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{
    Agent, AgentCall, Caller, Engine, Failure, Incoming, Outcome, Plan, Policy, Profile, StreamEnd,
    StreamReply, Subscription, Turn,
};
use duta_types::{
    CancelTaskRequest, ErrorKind, GetTaskRequest, Message, SendMessageRequest, SendMessageResponse,
    StreamResponse, Task,
};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::node::{Connectivity, Node};
use crate::world::World;

const JOBS: u64 = 5;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// Does its work after a while, shows some chunks, and asks for more if the text says so.
pub(crate) struct SimulatedAgent(pub(crate) Arc<Node>);

impl Agent for SimulatedAgent {
    fn profile(&self) -> Profile {
        Profile::new("Clerk", "Works.")
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let is_read_only = incoming.message().text().starts_with("read");
        Plan::run(if is_read_only { Policy::read_only() } else { Policy::effects() })
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let (shared, text) = (&self.0.shared, turn.message().text());
        if !self.0.is_dead() {
            shared.history.lock().runs.push((text.clone(), turn.task_id().to_owned()));
        }
        for _ in 0..shared.random(0..4) {
            let longest = [2, 50, 1000, 9000][shared.random(0..4) as usize];
            sleep(Duration::from_millis(shared.random(0..longest))).await;
            match shared.random(0..3) {
                0 => turn.stream("part").finish([shared.random(0..1000).to_string()]).await,
                _ => turn.progress(shared.random(0..1000).to_string()).await,
            }
        }
        Ok(if text.ends_with("ask") {
            Outcome::input_required(["?"])
        } else {
            Outcome::result([text])
        })
    }
}

pub(crate) fn call_as(caller: &str) -> AgentCall {
    AgentCall::new("clerk".into(), Caller::with_key(caller, Vec::new()))
}

pub(crate) async fn call(world: &World, caller: u64) {
    let (shared, call) = (&world.shared, call_as(&caller.to_string()));
    let client = SimulatedCaller { world, call };
    for job in 0..JOBS {
        let message = |turn: u64| {
            let kind = ["read", "write", "write"][shared.random(0..3) as usize];
            let end = ["ask", "end"][shared.random(0..2) as usize];
            Message::user([format!("{kind} {caller} {job} {turn} {end}")])
        };
        let Some(id) = client.send_everywhere(message(0)).await else { continue };
        let answer = async |turn| {
            let mut message = message(turn);
            message.task_id.clone_from(&id);
            sleep(Duration::from_millis(shared.random(0..2) * shared.random(0..3000))).await;
            client.send_everywhere(message).await
        };
        tokio::join!(client.follow(&id), client.get_or_cancel(&id), answer(1), answer(2));
    }
}

struct SimulatedCaller<'a> {
    world: &'a World,
    call: AgentCall,
}

impl SimulatedCaller<'_> {
    /// Gives up on a replica that dies or takes too long.
    async fn on_any<T>(&self, work: impl AsyncFnOnce(Engine) -> Option<T>) -> Option<T> {
        let (engine, node) = self.world.pick();
        tokio::select! {
            biased;
            () = node.until(Connectivity::Dead) => None,
            done = timeout(CALL_TIMEOUT, work(engine)) => done.ok().flatten(),
        }
    }

    fn observe_task(&self, task: Task) -> String {
        let id = task.id.clone();
        self.world.shared.history.lock().tasks.push(task);
        id
    }

    /// Sends copies at once, and again while none is answered.
    async fn send_everywhere(&self, message: Message) -> Option<String> {
        for _ in 0..3 {
            let copies = (0..self.world.shared.random(1..4)).map(|_| self.send(message.clone()));
            if let Some(id) = join_all(copies).await.into_iter().flatten().next() {
                return Some(id);
            }
            sleep(Duration::from_millis(700)).await;
        }
        None
    }

    async fn send(&self, message: Message) -> Option<String> {
        let (mut request, mode) =
            (SendMessageRequest::from(message), self.world.shared.random(0..4));
        request.configuration.return_immediately = mode > 1;
        self.on_any(async |engine| match mode {
            0 => match engine.stream(&self.call, request.into()).await.ok()? {
                StreamReply::Task(events) => self.read(events, &mut None).await,
                StreamReply::Message(_) => unreachable!(),
            },
            _ => match engine.send(&self.call, request.into()).await.ok()? {
                SendMessageResponse::Task(task) => Some(self.observe_task(task)),
                SendMessageResponse::Message(_) => unreachable!(),
            },
        })
        .await
    }

    /// Subscribes, and resumes on another replica.
    async fn follow(&self, id: &str) {
        let mut position = None;
        for _ in 0..2 {
            self.on_any(async |engine| {
                let events = engine.subscribe(&self.call, id, position, StreamEnd::TurnEnds).await;
                self.read(events.ok()?, &mut position).await
            })
            .await;
        }
    }

    async fn read(&self, mut events: Subscription, position: &mut Option<u64>) -> Option<String> {
        let first = events.next().await?.ok()?;
        let StreamResponse::Task(task) = first.event else { unreachable!() };
        let (id, mut before) = (self.observe_task(task), first.number);
        while let Some(Ok(next)) = events.next().await {
            let seen = (id.clone(), before, next.number, next.event);
            self.world.shared.history.lock().events.push(seen);
            (before, *position) = (next.number, Some(next.number));
        }
        Some(id)
    }

    /// Reads the task, tries it as a stranger, and now and then cancels it.
    async fn get_or_cancel(&self, id: &str) -> Option<String> {
        let shared = &self.world.shared;
        sleep(Duration::from_millis(shared.random(0..2000))).await;
        let (mut get, mut cancel) = (GetTaskRequest::default(), CancelTaskRequest::default());
        (get.id, cancel.id) = (id.to_owned(), id.to_owned());
        self.on_any(async |engine| {
            let refusal = engine.cancel(&call_as("stranger"), cancel.clone()).await.unwrap_err();
            let kind = refusal.kind();
            assert!(matches!(kind, ErrorKind::TaskNotFound | ErrorKind::Unavailable), "{refusal}");
            let task = match shared.random(0..3) {
                0 => engine.cancel(&self.call, cancel).await,
                _ => engine.get(&self.call, get).await,
            };
            Some(self.observe_task(task.ok()?))
        })
        .await
    }
}
