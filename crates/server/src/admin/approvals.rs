//! Listing, granting and denying the calls that wait for a person.

use axum::extract::{Path, State};
use duta_engine::Approval;
use duta_types::{Json, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Shared, done, json};

const SHOWN: usize = 50;
/// Indenting can make deep data a hundred times as long, so a longer input is shown as it came.
const INDENTED_BYTES: usize = 32 << 10;

pub(super) async fn list(State(admin): Shared) -> Answer {
    #[derive(Serialize)]
    struct List {
        approvals: Vec<Approval>,
    }
    json(List { approvals: admin.service.engine().approvals().await? })
}

/// The oldest few, each with its whole input as text, which a browser shows with every digit.
pub(super) async fn list_as_text(State(admin): Shared) -> Answer {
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
pub(super) struct Grant {
    /// That of the approval which was looked at.
    time: Option<Timestamp>,
}

pub(super) async fn grant(
    State(admin): Shared,
    Path(task): Path<String>,
    grant: Option<axum::Json<Grant>>,
) -> Answer {
    let is_admitted = admin.service.site().lists_caller();
    admin.service.engine().grant(&task, grant.unwrap_or_default().time, is_admitted).await?;
    done()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Denial {
    reason: String,
}

pub(super) async fn deny(
    State(admin): Shared,
    Path(task): Path<String>,
    denial: Option<axum::Json<Denial>>,
) -> Answer {
    admin.service.engine().deny(&task, &denial.unwrap_or_default().reason).await?;
    done()
}
