//! One turn of a tool's call: the connection that it takes, and how it ends or waits.

use std::sync::Arc;

use duta_engine::{Failure, Outcome};
use duta_types::Exact;
use duta_types::hops;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::Connection;
use super::message::exactly;
use super::sessions::Key;
use super::step::{Place, Step, advance, resume};
use super::task::Remote;
use super::tool::Tool;
use super::{Endpoint, Fault, content};
use crate::exec::identity;
use crate::question::{Answer, Asker};
use crate::skill::Job;

/// In the `_meta` of a call to a child: the variables that a command would get.
const IDENTITY: &str = "duta/env";

/// What a waiting task remembers. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
struct Waiting {
    session: Key,
    place: Place,
}

impl Tool {
    pub(super) async fn call(self: Arc<Self>, input: Exact, job: Job) -> Result<Outcome, Failure> {
        self.traced(job, |job| self.begin(input, job)).await
    }

    async fn begin(&self, input: Exact, job: Job) -> Result<Outcome, Failure> {
        let mut params = json!({ "name": self.name, "arguments": exactly(input) });
        let count = hops::of(job.turn.message(), job.turn.request_metadata()).saturating_add(1);
        params["_meta"] = json!({ hops::KEY: count });
        if self.needs_task {
            params["task"] = json!({});
        }
        let key = self.server.key_of(&job.turn);
        // A spare child has started before its caller was known, so each call says who that is.
        if matches!(self.server.catalogue.settings.endpoint, Endpoint::Command(_)) {
            params["_meta"][IDENTITY] = Value::from_iter(key.variables());
        }
        let is_first = !job.turn.is_resumed();
        let unsent = |fault| self.failure(&fault, false).without_effect(is_first);
        let (connection, lease) = self.server.connect(&key, &job.turn).await.map_err(unsent)?;
        if let Some(notice) = identity::state_notice(&job.turn).filter(|_| lease.is_some()) {
            job.turn.progress(notice).await;
        }
        self.drive(Step::Round(params, Vec::new()), is_first, &connection, key, job).await
    }

    async fn go_on(&self, state: &str, answer: Answer, job: Job) -> Result<Outcome, Failure> {
        let Waiting { mut session, place } =
            serde_json::from_str(state).map_err(|_| self.failure(&Fault::ForgotQuestion, false))?;
        // Format 1 did not store it.
        job.turn.agent_name().clone_into(&mut session.agent);
        let answer = match answer {
            Answer::Given(fields) => json!({ "action": "accept", "content": exactly(fields) }),
            Answer::Declined => json!({ "action": "decline" }),
            Answer::Dismissed => json!({ "action": "cancel" }),
        };
        let connected = match place {
            Place::Request => self.server.reconnect(&session).await,
            _ => self.server.connect(&session, &job.turn).await,
        };
        let (connection, _lease) = connected.map_err(|fault| self.failure(&fault, true))?;
        match resume(place, answer, &connection, &job.turn).await {
            Ok(step) => self.drive(step, false, &connection, session, job).await,
            Err(fault) => {
                let fault = self.server.diagnose(fault, &connection, &session, &job.turn).await;
                Err(self.failure(&fault, true))
            }
        }
    }

    /// `is_first` says that the server has had no request of this task before `step`.
    async fn drive(
        &self,
        mut step: Step,
        mut is_first: bool,
        connection: &Connection,
        session: Key,
        job: Job,
    ) -> Result<Outcome, Failure> {
        // A call that fails or is stopped may be the first sign of a server that hangs or has gone.
        let doubt = Doubt(&self.server.catalogue.doubt);
        let mut rounds = 0;
        let outcome = loop {
            step = match step {
                Step::Done(result) => break content::outcome(self, result, &job.footer),
                Step::Ask(question, place) => {
                    let state = json!(Waiting { session, place }).to_string();
                    break Ok(question.ask(&self.id, state, job.footer).continuing_here());
                }
                step => {
                    let awaits_answer = !matches!(step, Step::Round(..));
                    let next = match advance(step, connection, &job.turn, &mut rounds).await {
                        Ok(next) => next,
                        Err(fault) => {
                            let fault =
                                self.server.diagnose(fault, connection, &session, &job.turn);
                            let fault = Box::pin(fault).await;
                            let has_begun = !is_first && matches!(fault, Fault::LostState);
                            let failure = self.failure(&fault, has_begun || fault.leaves_doubt());
                            return Err(failure.without_effect(is_first && fault.was_turned_away()));
                        }
                    };
                    is_first &= !awaits_answer;
                    next
                }
            };
        };
        std::mem::forget(doubt);
        outcome
    }

    pub(super) fn failure(&self, fault: &Fault, is_in_doubt: bool) -> Failure {
        let endpoint = &self.server.catalogue.settings.endpoint;
        if !matches!(fault, Fault::Refused { .. }) {
            let (name, why) = (endpoint.name(), fault.for_operator());
            tracing::warn!(skill = ?self.id, "the MCP server {name} {why}");
        }
        let doubt = match is_in_doubt && !self.is_read_only {
            true => " The call was not sent again: check whether it took effect.",
            false => "",
        };
        let why = endpoint.redact(&fault.to_string());
        let why = why.trim_end_matches('.');
        Failure::new(format!("`{}` failed: the MCP server {why}.{doubt}", self.id))
            .in_doubt(is_in_doubt)
    }
}

impl Asker for Tool {
    fn resume(
        &self,
        state: String,
        answer: Answer,
        job: Job,
    ) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async move { self.traced(job, |job| self.go_on(&state, answer, job)).await })
    }

    fn release<'a>(&'a self, task_id: &'a str, state: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let Ok(Waiting { session, place }) = serde_json::from_str(state) else { return };
            let Ok((connection, _lease)) = self.server.reconnect(&session).await else { return };
            match place {
                Place::Request => drop(connection.held.lock().remove(task_id)),
                Place::Task { id, .. } => {
                    connection.waiting.lock().remove(task_id);
                    drop(Remote::new(&connection, id));
                }
                Place::Round { .. } => {}
            }
        })
    }
}

/// Has the server's tools listed again when it is dropped.
struct Doubt<'a>(&'a tokio::sync::Notify);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}
