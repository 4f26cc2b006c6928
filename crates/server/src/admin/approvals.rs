//! Listing, granting and denying the calls that wait for a person.

use axum::Extension;
use axum::extract::{Path, RawQuery, State};
use duta_engine::Approval;
use duta_types::{Json, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::guard::OperatorName;
use super::query::QueryParams;
use super::{AdminResult, AdminState, SignedIn, empty_object, json};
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

/// Lists the approval of one `task`, or else a page of them from the time `next`. Each input is sent
/// as text, so that no browser rounds its numbers.
pub(super) async fn list_as_text(State(admin): AdminState, query: RawQuery) -> AdminResult {
    #[derive(Deserialize)]
    struct Wanted {
        task: Option<String>,
        next: Option<Timestamp>,
    }
    let (Wanted { task, next }, engine) = (QueryParams::of(query).rest()?, admin.service.engine());
    let text = |data: &Json| match data.as_str().len() {
        ..=INDENTED_BYTES => data.pretty(),
        _ => data.to_string(),
    };
    let mut page = match task {
        Some(task) => Vec::from_iter(engine.approval(&task).await?),
        None => engine.approvals().await?,
    };
    page.retain(|approval| Some(approval.time) >= next);
    // Calls of one moment stay on one page, since a time could not tell them apart.
    let last = page.get(SHOWN - 1).map(|approval| approval.time);
    let next = page
        .iter()
        .map(|approval| approval.time)
        .find(|time| last.is_some_and(|last| *time > last));
    page.retain(|approval| next.is_none_or(|next| approval.time < next));
    let shown = page.iter().map(|one| {
        let Approval { task_id, agent, skill, caller, actors, time, input, sent_with } = one;
        json!({
            "taskId": task_id, "agent": agent, "skill": skill, "caller": caller, "actors": actors,
            "time": time, "input": text(input), "sentWith": sent_with.as_ref().map(text),
        })
    });
    json(json!({ "approvals": Vec::from_iter(shown), "next": next }))
}

#[derive(Default, Deserialize)]
pub(super) struct GrantBody {
    /// The time of the approval that the operator looked at.
    time: Option<Timestamp>,
}

pub(super) async fn grant(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
    Path(task): Path<String>,
    grant: Option<axum::Json<GrantBody>>,
) -> AdminResult {
    let has_valid_credential = admin.service.state().credential_check();
    let since = grant.unwrap_or_default().time;
    admin.service.engine().grant(&task, since, operator, has_valid_credential).await?;
    empty_object()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DenialBody {
    reason: String,
}

pub(super) async fn deny(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
    Path(task): Path<String>,
    denial: Option<axum::Json<DenialBody>>,
) -> AdminResult {
    admin.service.engine().deny(&task, &denial.unwrap_or_default().reason, operator).await?;
    empty_object()
}
