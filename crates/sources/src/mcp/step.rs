//! The steps from a call to its result: rounds, questions and tasks, in either era of the protocol.

use std::time::Duration;

use duta_engine::Turn;
use duta_skills::Question;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::McpConnection;
use super::error::McpError;
use super::remote_task::{RemoteTask, RemoteTaskOutcome};
use super::request::{HeldRequest, PendingRequest, RequestOutcome};

/// How often in one turn a server may have the call sent again without asking anything.
const MAX_EMPTY_ROUNDS: u64 = 10;

/// Where a call waits for an answer. It is a part of the stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WaitPoint {
    /// In an open request, before 2026-07-28.
    Request,
    /// Between two rounds. The answer to the last of `questions` is awaited.
    Round {
        params: Value,
        questions: Vec<(String, Value)>,
    },
    Task {
        id: String,
        key: String,
        answered: Vec<String>,
    },
}

pub(super) enum CallStep {
    /// Send `tools/call` with these parameters, once these questions are answered in them.
    Round(Value, Vec<(String, Value)>),
    /// Wait for the answer to a request, which had these parameters.
    Await(Box<PendingRequest>, Value),
    Follow(RemoteTask, Vec<String>),
    Ask(Question, WaitPoint),
    Done(Value),
}

/// Gives the caller's answer to whatever waits for it.
pub(super) async fn resume(
    place: WaitPoint,
    answer: Value,
    connection: &McpConnection,
    turn: &Turn,
) -> Result<CallStep, McpError> {
    match place {
        WaitPoint::Request => {
            let held = connection.held.lock().remove(turn.task_id());
            let HeldRequest { pending, reply } = held.ok_or(McpError::QuestionNotFound)?;
            if reply.send(answer).is_err() {
                turn.progress("The tool had stopped waiting, and did not get this answer.").await;
            }
            Ok(CallStep::Await(Box::new(pending), Value::Null))
        }
        WaitPoint::Round { mut params, mut questions } => {
            let (key, _) = questions.pop().ok_or(McpError::QuestionNotFound)?;
            params["inputResponses"][key] = answer;
            Ok(CallStep::Round(params, questions))
        }
        WaitPoint::Task { id, key, mut answered } => {
            connection.waiting.lock().remove(turn.task_id());
            let task = RemoteTask::new(connection, id);
            task.answer(connection, &key, answer).await?;
            answered.push(key);
            Ok(CallStep::Follow(task, answered))
        }
    }
}

pub(super) async fn advance(
    step: CallStep,
    connection: &McpConnection,
    turn: &Turn,
    rounds: &mut u64,
) -> Result<CallStep, McpError> {
    Ok(match step {
        CallStep::Round(params, questions) => match questions.last() {
            Some((_, next)) => CallStep::Ask(form(next)?, WaitPoint::Round { params, questions }),
            None if *rounds > MAX_EMPTY_ROUNDS => return Err(McpError::TooManyRounds),
            None => {
                if *rounds > 0 {
                    tokio::time::sleep(Duration::from_millis(50 * *rounds)).await;
                }
                *rounds += 1;
                let pending =
                    PendingRequest::start(connection, "tools/call", params.clone(), None).await?;
                CallStep::Await(Box::new(pending), params)
            }
        },
        CallStep::Await(pending, params) => match pending.wait(connection, turn).await? {
            RequestOutcome::Result(result) => after(result, params, connection).await?,
            RequestOutcome::Question(request, held) => {
                let question = form(&request)?;
                connection.held.lock().insert(turn.task_id().to_owned(), *held);
                CallStep::Ask(question, WaitPoint::Request)
            }
        },
        CallStep::Follow(mut task, answered) => {
            match task.follow(connection, turn, &answered).await? {
                RemoteTaskOutcome::Result(result) => CallStep::Done(result),
                RemoteTaskOutcome::Question(key, request) => {
                    let question = form(&request)?;
                    if connection.inbox.is_private {
                        connection.waiting.lock().insert(turn.task_id().to_owned());
                    }
                    CallStep::Ask(question, WaitPoint::Task { id: task.detach(), key, answered })
                }
            }
        }
        end @ (CallStep::Ask(..) | CallStep::Done(_)) => end,
    })
}

/// What follows from the `result` of a call with `params`.
async fn after(
    result: Value,
    params: Value,
    connection: &McpConnection,
) -> Result<CallStep, McpError> {
    match (result["resultType"].as_str(), result["task"]["taskId"].as_str()) {
        (Some("task"), _) => {
            let id = result["taskId"].as_str().ok_or(McpError::InvalidMessage)?;
            Ok(CallStep::Follow(RemoteTask::new(connection, id.to_owned()), Vec::new()))
        }
        (Some("input_required"), _) if !params.is_null() => {
            let mut params = json!({ "name": params["name"], "arguments": params["arguments"], "_meta": params["_meta"] });
            let questions = result["inputRequests"].as_object().cloned().unwrap_or_default();
            // Nobody is asked the first of them if the last cannot be asked.
            questions.values().try_for_each(|request| form(request).map(drop))?;
            match result["requestState"].as_str() {
                Some(state) => params["requestState"] = state.into(),
                None if questions.is_empty() => return Err(McpError::InvalidMessage),
                None => {}
            }
            Ok(CallStep::Round(params, questions.into_iter().rev().collect()))
        }
        (None, Some(id)) if params.get("task").is_some() => {
            let task = Some(RemoteTask::new(connection, id.to_owned()));
            let pending =
                PendingRequest::start(connection, "tasks/result", json!({ "taskId": id }), task);
            Ok(CallStep::Await(Box::new(pending.await?), Value::Null))
        }
        _ => Ok(CallStep::Done(result)),
    }
}

fn form(request: &Value) -> Result<Question, McpError> {
    let params = &request["params"];
    if request["method"] != "elicitation/create" || params["mode"] == "url" {
        return Err(McpError::Unsupported);
    }
    let question = params["message"].as_str().map(|text| (text, &params["requestedSchema"]));
    question.and_then(|(text, schema)| Question::new(text, schema)).ok_or(McpError::InvalidMessage)
}
