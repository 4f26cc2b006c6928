//! The steps from a call to its result: rounds, questions and tasks, in either era of the protocol.

use std::time::Duration;

use duta_engine::Turn;
use duta_skills::Question;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Fault;
use super::connection::Connection;
use super::flight::{Flight, Held, Landing};
use super::task::{Remote, Stop};

/// How often in one turn a server may have the call sent again without asking anything.
const MAX_EMPTY_ROUNDS: u64 = 10;

/// Where a call waits for an answer. It is a part of the stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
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

pub(super) enum Step {
    /// Send `tools/call` with these parameters, once these questions are answered in them.
    Round(Value, Vec<(String, Value)>),
    /// Wait for the answer to a request, which had these parameters.
    Await(Box<Flight>, Value),
    Follow(Remote, Vec<String>),
    Ask(Question, Place),
    Done(Value),
}

/// Gives the caller's answer to whatever waits for it.
pub(super) async fn resume(
    place: Place,
    answer: Value,
    connection: &Connection,
    turn: &Turn,
) -> Result<Step, Fault> {
    match place {
        Place::Request => {
            let held = connection.held.lock().remove(turn.task_id());
            let Held { flight, reply } = held.ok_or(Fault::ForgotQuestion)?;
            if reply.send(answer).is_err() {
                turn.progress("The tool had stopped waiting, and did not get this answer.").await;
            }
            Ok(Step::Await(Box::new(flight), Value::Null))
        }
        Place::Round { mut params, mut questions } => {
            let (key, _) = questions.pop().ok_or(Fault::ForgotQuestion)?;
            params["inputResponses"][key] = answer;
            Ok(Step::Round(params, questions))
        }
        Place::Task { id, key, mut answered } => {
            connection.waiting.lock().remove(turn.task_id());
            let task = Remote::new(connection, id);
            task.answer(connection, &key, answer).await?;
            answered.push(key);
            Ok(Step::Follow(task, answered))
        }
    }
}

pub(super) async fn advance(
    step: Step,
    connection: &Connection,
    turn: &Turn,
    rounds: &mut u64,
) -> Result<Step, Fault> {
    Ok(match step {
        Step::Round(params, questions) => match questions.last() {
            Some((_, next)) => Step::Ask(form(next)?, Place::Round { params, questions }),
            None if *rounds > MAX_EMPTY_ROUNDS => return Err(Fault::Stalling),
            None => {
                if *rounds > 0 {
                    tokio::time::sleep(Duration::from_millis(50 * *rounds)).await;
                }
                *rounds += 1;
                let flight = Flight::start(connection, "tools/call", params.clone(), None).await?;
                Step::Await(Box::new(flight), params)
            }
        },
        Step::Await(flight, params) => match flight.land(connection, turn).await? {
            Landing::Result(result) => after(result, params, connection).await?,
            Landing::Question(request, held) => {
                let question = form(&request)?;
                connection.held.lock().insert(turn.task_id().to_owned(), *held);
                Step::Ask(question, Place::Request)
            }
        },
        Step::Follow(mut task, answered) => match task.follow(connection, turn, &answered).await? {
            Stop::Result(result) => Step::Done(result),
            Stop::Question(key, request) => {
                let question = form(&request)?;
                if connection.inbox.is_private {
                    connection.waiting.lock().insert(turn.task_id().to_owned());
                }
                Step::Ask(question, Place::Task { id: task.leave(), key, answered })
            }
        },
        end @ (Step::Ask(..) | Step::Done(_)) => end,
    })
}

/// What follows from the `result` of a call with `params`.
async fn after(result: Value, params: Value, connection: &Connection) -> Result<Step, Fault> {
    match (result["resultType"].as_str(), result["task"]["taskId"].as_str()) {
        (Some("task"), _) => {
            let id = result["taskId"].as_str().ok_or(Fault::Junk)?;
            Ok(Step::Follow(Remote::new(connection, id.to_owned()), Vec::new()))
        }
        (Some("input_required"), _) if !params.is_null() => {
            let mut params = json!({ "name": params["name"], "arguments": params["arguments"], "_meta": params["_meta"] });
            let questions = result["inputRequests"].as_object().cloned().unwrap_or_default();
            // Nobody is asked the first of them if the last cannot be asked.
            questions.values().try_for_each(|request| form(request).map(drop))?;
            match result["requestState"].as_str() {
                Some(state) => params["requestState"] = state.into(),
                None if questions.is_empty() => return Err(Fault::Junk),
                None => {}
            }
            Ok(Step::Round(params, questions.into_iter().rev().collect()))
        }
        (None, Some(id)) if params.get("task").is_some() => {
            let task = Some(Remote::new(connection, id.to_owned()));
            let flight = Flight::start(connection, "tasks/result", json!({ "taskId": id }), task);
            Ok(Step::Await(Box::new(flight.await?), Value::Null))
        }
        _ => Ok(Step::Done(result)),
    }
}

fn form(request: &Value) -> Result<Question, Fault> {
    let params = &request["params"];
    if request["method"] != "elicitation/create" || params["mode"] == "url" {
        return Err(Fault::Unsupported);
    }
    let question = params["message"].as_str().map(|text| (text, &params["requestedSchema"]));
    question.and_then(|(text, schema)| Question::new(text, schema)).ok_or(Fault::Junk)
}
