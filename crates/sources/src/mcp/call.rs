//! Runs one turn of a tool call: it gets a connection, and drives the call to a result or a question.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::overload::SourceSignal;
use duta_engine::{Failure, Outcome, Turn};
use duta_skills::{CallContext, QuestionAnswer, QuestionHandler};
use duta_types::{ExactJson, hops};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::McpConnection;
use super::content;
use super::error::McpError;
use super::message::with_exact_numbers;
use super::remote_task::RemoteTask;
use super::request::PROGRESS_FILTER;
use super::sessions::SessionKey;
use super::settings::McpEndpoint;
use super::step::{CallStep, WaitPoint, advance, resume};
use super::tool::McpTool;
use crate::exec::{StderrTail, identity};

/// In the `_meta` of a call to a child: the variables that a command would get.
const IDENTITY: &str = "duta/env";

/// What a waiting task remembers. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
struct WaitingCall {
    session: SessionKey,
    place: WaitPoint,
}

impl McpTool {
    pub(super) async fn call(
        self: Arc<Self>,
        input: ExactJson,
        context: CallContext,
    ) -> Result<Outcome, Failure> {
        self.traced(context, |context| self.begin(input, context)).await
    }

    /// Does one turn's `work` on this tool, in a span of its own.
    async fn traced<F: Future<Output = Result<Outcome, Failure>>>(
        &self,
        mut context: CallContext,
        work: impl FnOnce(CallContext) -> F,
    ) -> Result<Outcome, Failure> {
        let mut span = context.turn.start_client_span(format_args!("tools/call {}", self.id));
        if let McpEndpoint::Http { url, .. } = &self.server.lister.settings.endpoint {
            span.set_peer(url);
        }
        let (log, filter) = (context.turn.log_context(), context.filter.clone());
        span.end(log.scope(PROGRESS_FILTER.scope(filter, work(context))).await)
    }

    async fn begin(&self, input: ExactJson, context: CallContext) -> Result<Outcome, Failure> {
        let credentials = &self.server.lister.settings.credentials;
        let signed_in = async { credentials.of_turn(&context.turn)?.token(None).await };
        if let Err(error) = signed_in.await {
            return credentials.end_turn(error, &context).await;
        }
        let mut params = json!({ "name": self.name, "arguments": with_exact_numbers(input) });
        let count =
            hops::of(context.turn.message(), context.turn.request_metadata()).saturating_add(1);
        params["_meta"] = json!({ hops::KEY: count });
        if self.needs_task {
            params["task"] = json!({});
        }
        let key = self.server.key_of(&context.turn);
        // A spare child has started before its caller was known, so each call says who that is.
        if self.server.lister.settings.is_child() {
            params["_meta"][IDENTITY] = Value::from_iter(key.variables());
        }
        let is_first = !context.turn.is_resumed();
        let unsent = |error| self.failure(&error, false, &context).without_effect(is_first);
        let (connection, lease) = self.server.connect(&key, &context.turn).await.map_err(unsent)?;
        if let Some(notice) = identity::state_notice(&context.turn).filter(|_| lease.is_some()) {
            context.turn.progress(notice).await;
        }
        self.drive(CallStep::Round(params, Vec::new()), is_first, &connection, key, context).await
    }

    async fn continue_call(
        &self,
        state: &str,
        answer: QuestionAnswer,
        context: CallContext,
    ) -> Result<Outcome, Failure> {
        let WaitingCall { mut session, place } = serde_json::from_str(state)
            .map_err(|_| self.failure(&McpError::QuestionNotFound, false, &context))?;
        let credential = self.server.lister.settings.credentials.of_turn(&context.turn);
        credential.map_err(|error| self.failure(&error.into(), true, &context))?;
        // Format 1 did not store it.
        context.turn.agent_name().clone_into(&mut session.agent);
        let answer = match answer {
            QuestionAnswer::Given(fields) => {
                json!({ "action": "accept", "content": with_exact_numbers(fields) })
            }
            QuestionAnswer::Declined => json!({ "action": "decline" }),
            QuestionAnswer::Dismissed => json!({ "action": "cancel" }),
        };
        let connected = match place {
            WaitPoint::Request => self.server.reconnect(&session).await,
            _ => self.server.connect(&session, &context.turn).await,
        };
        let (connection, _lease) =
            connected.map_err(|error| self.failure(&error, true, &context))?;
        connection.credential.refresh(context.turn.caller());
        match resume(place, answer, &connection, &context.turn).await {
            Ok(step) => self.drive(step, false, &connection, session, context).await,
            Err(error) => {
                let error = self.server.diagnose(error, &connection, &session, &context.turn).await;
                Err(self.failure(&error, true, &context))
            }
        }
    }

    /// `is_first` says that the server has had no request of this task before `step`.
    async fn drive(
        &self,
        mut step: CallStep,
        mut is_first: bool,
        connection: &McpConnection,
        session: SessionKey,
        context: CallContext,
    ) -> Result<Outcome, Failure> {
        // A call that fails or is stopped may be the first sign of a server that hangs or has gone.
        let relist = RelistOnDrop(&self.server.lister.relist);
        self.explain_failure(String::new(), connection.inbox.stderr.clone(), &context.turn);
        let mut rounds = 0;
        let outcome = loop {
            if matches!(step, CallStep::Done(_) | CallStep::Ask(..)) {
                context.turn.report_source(SourceSignal::Answered);
            }
            step = match step {
                CallStep::Done(result) => break content::outcome(self, result, &context),
                CallStep::Ask(question, place) => {
                    let state = json!(WaitingCall { session, place }).to_string();
                    break Ok(question.ask(state, context).continuing_here());
                }
                step => {
                    let awaits_answer = !matches!(step, CallStep::Round(..));
                    let next = match advance(step, connection, &context.turn, &mut rounds).await {
                        Ok(next) => next,
                        Err(error) => {
                            let error =
                                self.server.diagnose(error, connection, &session, &context.turn);
                            let error = Box::pin(error).await;
                            let stderr = connection.inbox.stderr.clone();
                            let has_begun = !is_first && matches!(error, McpError::LostState);
                            let failure =
                                self.failure(&error, has_begun || error.may_have_acted(), &context);
                            self.explain_failure(error.cause(), stderr, &context.turn);
                            return Err(
                                failure.without_effect(is_first && error.was_not_acted_on())
                            );
                        }
                    };
                    is_first &= !awaits_answer;
                    next
                }
            };
        };
        std::mem::forget(relist);
        outcome
    }

    /// Has the operator shown `cause` and the server's `stderr`, if the turn fails.
    fn explain_failure(&self, cause: String, stderr: StderrTail, turn: &Turn) {
        let credentials = &self.server.lister.settings.credentials;
        let credential =
            credentials.of(Some(turn.caller())).unwrap_or_else(|_| credentials.shared());
        turn.explain_failure(move || {
            format!("{cause}\n{}", stderr.show(&credential.redactor)).trim().to_owned()
        });
    }

    pub(super) fn failure(
        &self,
        error: &McpError,
        is_in_doubt: bool,
        context: &CallContext,
    ) -> Failure {
        let settings = &self.server.lister.settings;
        error.signal().inspect(|signal| context.turn.report_source(*signal));
        if !matches!(error, McpError::Refused { .. }) {
            let (name, why) = (settings.endpoint.name(), error.for_operator());
            tracing::warn!(skill = ?self.id, "the MCP server {name} {why}");
        }
        let stderr = match error {
            McpError::Ended(_, stderr) => stderr.clone(),
            _ => StderrTail::default(),
        };
        self.explain_failure(error.cause(), stderr, &context.turn);
        let advice = match is_in_doubt && !self.is_read_only {
            true => " The call was not sent again: check whether it took effect.",
            false => "",
        };
        let mut error = error.clone();
        if let McpError::Refused { message, .. } = &mut error {
            *message = context.filter.quote_or_excuse(&settings.redact(message));
        }
        let why = settings.redact(&error.to_string());
        let why = why.trim_end_matches('.');
        Failure::new(format!("`{}` failed: the MCP server {why}.{advice}", context.skill.id))
            .in_doubt(is_in_doubt)
    }
}

impl QuestionHandler for McpTool {
    fn resume(
        &self,
        state: String,
        answer: QuestionAnswer,
        context: CallContext,
    ) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async move {
            self.traced(context, |context| self.continue_call(&state, answer, context)).await
        })
    }

    fn release<'a>(&'a self, task_id: &'a str, state: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let Ok(WaitingCall { session, place }) = serde_json::from_str(state) else { return };
            let Ok((connection, _lease)) = self.server.reconnect(&session).await else { return };
            match place {
                WaitPoint::Request => drop(connection.held.lock().remove(task_id)),
                WaitPoint::Task { id, .. } => {
                    connection.waiting.lock().remove(task_id);
                    drop(RemoteTask::new(&connection, id));
                }
                WaitPoint::Round { .. } => {}
            }
        })
    }
}

/// Makes the lister ask for the server's tools again, unless it is forgotten before it is dropped.
struct RelistOnDrop<'a>(&'a tokio::sync::Notify);

impl Drop for RelistOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}
