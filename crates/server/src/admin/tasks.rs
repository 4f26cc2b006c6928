//! The console's list of tasks, and its page of one task with the timeline and the artifacts.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::{Path, RawQuery, State};
use axum::response::IntoResponse;
use duta_engine::admin::{InspectedTask, SearchResults, TaskDetails, first_message};
use duta_engine::metrics::state_label;
use duta_types::{Content, Error, ErrorKind, Message, Timestamp};
use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::Serialize;
use serde_json::json;

use super::agents::SkillCall;
use super::part_view::{PartsView, bytes_of, join_text_chunks};
use super::query::QueryParams;
use super::{AdminResult, AdminState, json};
use crate::ServiceExt;

const SUMMARY_BYTES: usize = 200;
const SHOWN_EVENTS: usize = 200;
const SHOWN_ARTIFACTS: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TaskRow {
    id: String,
    agent: Arc<str>,
    caller: String,
    state: &'static str,
    awaits_approval: bool,
    created: Timestamp,
    /// When the task ended, if it has.
    ended: Option<Timestamp>,
    summary: Option<String>,
}

pub(super) async fn list(State(admin): AdminState, query: RawQuery) -> AdminResult {
    let filter = QueryParams::of(query).rest()?;
    let SearchResults { tasks, next, reached } =
        admin.service.engine().search_tasks(filter).await?;
    let rows = tasks.iter().map(|task| TaskRow {
        id: task.id.to_string(),
        agent: Arc::clone(&task.agent),
        caller: task.owner.name().to_owned(),
        state: state_label(task.state),
        awaits_approval: task.awaits_approval,
        created: task.id.created(),
        ended: task.state.is_terminal().then_some(task.time),
        summary: first_message(task).and_then(summary),
    });
    json(json!({ "tasks": Vec::from_iter(rows), "next": next, "reached": reached }))
}

/// The start of a message. A call in JSON is shown as its skill and then its input.
fn summary(message: Message) -> Option<String> {
    let part = message.parts.into_iter().next()?;
    let mut text = match part.content {
        Content::Text(text) => text,
        Content::Data(data) => match data.to() {
            Ok(SkillCall { skill, input }) => format!("{skill} {input}"),
            Err(_) => data.to_string(),
        },
        _ => part.filename,
    };
    text.truncate(text.floor_char_boundary(SUMMARY_BYTES));
    Some(text)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TaskView {
    id: String,
    context_id: String,
    agent: Arc<str>,
    skill: Option<Arc<str>>,
    caller: String,
    state: &'static str,
    awaits_approval: bool,
    has_ended: bool,
    created: Timestamp,
    updated: Timestamp,
    trace_id: Option<String>,
    cause: Option<String>,
    /// The number of the task's last event.
    last: u64,
    moments: Vec<EventView>,
    /// How many events after the first are left out.
    omitted_moments: usize,
    artifacts: Vec<ArtifactView>,
    omitted_artifacts: usize,
}

#[derive(Serialize)]
struct EventView {
    number: u64,
    time: Timestamp,
    /// `None` for a message from the caller.
    state: Option<&'static str>,
    parts: PartsView,
}

#[derive(Serialize)]
struct ArtifactView {
    name: String,
    parts: PartsView,
}

/// Answers with no content if the event numbered `seen` is still the task's last.
pub(super) async fn show(
    State(admin): AdminState,
    Path(id): Path<String>,
    query: RawQuery,
) -> AdminResult {
    let engine = admin.service.engine();
    if QueryParams::of(query).number("seen")? == Some(engine.last_event_number(&id).await?) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let task = engine.inspect(&id).await?;
    let (head, TaskDetails { trace, skill, cause }) = (task.head().clone(), task.details()?);
    let (moments, omitted_moments) = timeline(&task)?;
    let artifacts = task.into_task()?.artifacts;
    let omitted_artifacts = artifacts.len().saturating_sub(SHOWN_ARTIFACTS);
    let artifacts = artifacts.into_iter().take(SHOWN_ARTIFACTS).map(|artifact| ArtifactView {
        name: artifact.name,
        parts: PartsView::of(join_text_chunks(artifact.parts)),
    });
    json(TaskView {
        id,
        context_id: head.context,
        agent: head.agent,
        skill,
        caller: head.owner.name().to_owned(),
        state: state_label(head.state),
        awaits_approval: head.awaits_approval,
        has_ended: head.state.is_terminal(),
        created: head.id.created(),
        updated: head.time,
        trace_id: trace.map(|trace| hex::encode(trace.trace_id)),
        cause,
        last: head.last,
        moments,
        omitted_moments,
        artifacts: artifacts.collect(),
        omitted_artifacts,
    })
}

/// Sends one whole part. The artifact and the part are named by their positions in the reply of
/// [`show`]. The media type and file name that the part's author chose are never used.
pub(super) async fn download(
    State(admin): AdminState,
    Path((id, artifact, part)): Path<(String, usize, usize)>,
) -> AdminResult {
    let task = admin.service.engine().inspect(&id).await?.into_task()?;
    let artifact = task.artifacts.into_iter().nth(artifact);
    let part = artifact.and_then(|artifact| join_text_chunks(artifact.parts).into_iter().nth(part));
    let part =
        part.ok_or_else(|| Error::new(ErrorKind::TaskNotFound, "the task has no such part"))?;
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, bytes_of(part)).into_response())
}

/// The first event and the latest ones, and how many lie between them.
fn timeline(task: &InspectedTask) -> Result<(Vec<EventView>, usize), Error> {
    let (mut kept, mut omitted) = (VecDeque::new(), 0);
    for event in task.timeline() {
        kept.push_back(event?);
        if kept.len() > SHOWN_EVENTS {
            kept.remove(1);
            omitted += 1;
        }
    }
    let views = kept.into_iter().map(|event| EventView {
        number: event.number,
        time: event.time,
        state: event.state.map(state_label),
        parts: PartsView::of(event.parts),
    });
    Ok((views.collect(), omitted))
}
