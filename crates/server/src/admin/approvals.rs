//! Listing, granting and denying the calls that wait for a person.

use axum::extract::{Path, State};
use duta_engine::Approval;
use duta_types::{Json, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{AdminResult, AdminState, empty_object, json};
use crate::ServiceExt;

const SHOWN: usize = 50;
/// Indenting can make deep data a hundred times as long, so a longer input is shown as it came.
const INDENTED_BYTES: usize = 32 << 10;

pub(super) async fn list(State(admin): AdminState) -> AdminResult {
    #[derive(Serialize)]
    struct List {
        approvals: Vec<Approval>,
    }
    json(List { approvals: admin.service.engine().approvals().await? })
}

/// Lists the oldest approvals. Each input is sent as text, so that no browser rounds its numbers.
pub(super) async fn list_as_text(State(admin): AdminState) -> AdminResult {
    let text = |data: &Json| match data.as_str().len() {
        ..=INDENTED_BYTES => data.pretty(),
        _ => data.to_string(),
    };
    let all = admin.service.engine().approvals().await?;
    let shown = all.iter().take(SHOWN).map(|one| {
        let Approval { task_id, agent, skill, caller, actors, time, input, sent_with } = one;
        json!({
            "taskId": task_id, "agent": agent, "skill": skill, "caller": caller, "actors": actors,
            "time": time, "input": text(input), "sentWith": sent_with.as_ref().map(text),
        })
    });
    json(json!({ "approvals": Vec::from_iter(shown), "hasMore": all.len() > SHOWN }))
}

#[derive(Default, Deserialize)]
pub(super) struct GrantBody {
    /// The time of the approval that the operator looked at.
    time: Option<Timestamp>,
}

pub(super) async fn grant(
    State(admin): AdminState,
    Path(task): Path<String>,
    grant: Option<axum::Json<GrantBody>>,
) -> AdminResult {
    let has_valid_credential = admin.service.state().credential_check();
    let since = grant.unwrap_or_default().time;
    admin.service.engine().grant(&task, since, has_valid_credential).await?;
    empty_object()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DenialBody {
    reason: String,
}

pub(super) async fn deny(
    State(admin): AdminState,
    Path(task): Path<String>,
    denial: Option<axum::Json<DenialBody>>,
) -> AdminResult {
    admin.service.engine().deny(&task, &denial.unwrap_or_default().reason).await?;
    empty_object()
}
