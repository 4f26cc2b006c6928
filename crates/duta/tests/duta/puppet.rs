//! An agent that does what its message says.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use duta::types::Json;
use duta::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Server, Turn};
use duta_engine::ext::*;
use tokio::sync::Semaphore;

/// The text's last word is what to do. A first word of `read` or `member` sets the policy.
#[derive(Clone)]
pub(crate) struct Puppet(Arc<Strings>);

struct Strings {
    gate: Semaphore,
    runs: AtomicUsize,
    stops: AtomicUsize,
}

impl Puppet {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Strings { gate: Semaphore::new(0), runs: 0.into(), stops: 0.into() }))
    }

    pub(crate) fn server(&self) -> Server {
        Server::new(self.clone())
    }

    /// Lets one held turn go on.
    pub(crate) fn release(&self) {
        self.0.gate.add_permits(1);
    }

    pub(crate) fn runs(&self) -> usize {
        self.0.runs.load(Ordering::SeqCst)
    }

    /// How many held turns were told to stop.
    pub(crate) fn stops(&self) -> usize {
        self.0.stops.load(Ordering::SeqCst)
    }

    async fn hold(&self, turn: &Turn) {
        tokio::select! {
            permit = self.0.gate.acquire() => permit.unwrap().forget(),
            () = turn.stopped() => drop(self.0.stops.fetch_add(1, Ordering::SeqCst)),
        }
    }
}

impl Agent for Puppet {
    fn profile(&self) -> Profile {
        Profile::new("Puppet", "Does what it is told.")
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        match incoming.message().text().split(' ').next() {
            Some("read") => Plan::run(Policy::read_only()),
            Some("member") => Plan::run(Policy::effects().scopes(["member"])),
            Some("chat") => Plan::reply(["hello"]),
            _ => Plan::run(Policy::effects()),
        }
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        self.0.runs.fetch_add(1, Ordering::SeqCst);
        let text = turn.message().text();
        let result = match text.rsplit(' ').next().unwrap() {
            "ask" => {
                return Ok(
                    Outcome::input_required(["which?"]).remembering(Json::of(&text).unwrap())
                );
            }
            "mirror" => return Ok(Outcome::result(turn.message().parts.clone())),
            "fail" => return Err("it broke".into()),
            "reject" => return Ok(Outcome::rejected("no")),
            "panic" => panic!("a secret"),
            "hold" => {
                self.hold(&turn).await;
                "released".to_owned()
            }
            last @ ("approve" | "watch") => {
                if last == "watch" {
                    turn.set_bookmark(Json::of(&1).unwrap()).await;
                }
                turn.awaiting_authorization("ask the boss").await;
                self.hold(&turn).await;
                "approved".to_owned()
            }
            "flood" | "trickle" => {
                let mut artifact = turn.stream("numbers");
                artifact.write("start").await;
                self.hold(&turn).await;
                let (count, width) = if text.ends_with("flood") { (2000, 10_000) } else { (20, 2) };
                for n in 0..count {
                    artifact.write(format!("{n:width$}")).await;
                }
                artifact.finish(["end"]).await;
                return Ok(Outcome::completed());
            }
            "recall" => format!("{} after {} messages", turn.memo().unwrap(), turn.history().len()),
            "who" => format!("{} in {}", turn.caller().name(), turn.context_id()),
            "actors" => format!("{} through {:?}", turn.caller().name(), turn.caller().actors()),
            "refer" => {
                let task = turn.referenced_task(&turn.message().reference_task_ids[0]).await?;
                task.map_or("nothing".to_owned(), |task| task.text())
            }
            _ => text,
        };
        Ok(Outcome::result([result]))
    }
}
