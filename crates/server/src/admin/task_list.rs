//! The console's list of tasks.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use duta_engine::admin::{SearchResults, first_message};
use duta_engine::metrics::state_label;
use duta_types::{Content, Json, Message, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::query::QueryParams;
use super::{AdminResult, AdminState, json};
use crate::ServiceExt;

const SUMMARY_BYTES: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TaskRow {
    id: String,
    agent: Arc<str>,
    caller: String,
    state: &'static str,
    awaits_approval: bool,
    created: Timestamp,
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
        summary: first_message(task).and_then(summary),
    });
    json(json!({ "tasks": Vec::from_iter(rows), "next": next, "reached": reached }))
}

/// The start of a message. A call in JSON is shown as its skill and then its input.
fn summary(message: Message) -> Option<String> {
    #[derive(Deserialize)]
    struct SkillCall {
        skill: String,
        input: Json,
    }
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
