//! Clearing a parcel through customs, which is a job that takes some seconds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{LOCATION, RETRY_AFTER};
use serde_json::json;

use super::Refusal;
use super::accounts::Ledger;
use super::gateway::Member;

const STAGES: [&str; 3] = ["checking the papers", "inspecting the goods", "working out the duty"];
const STAGE_TIME: Duration = Duration::from_secs(1);

pub(super) async fn start(
    State(ledger): State<Arc<Ledger>>,
    member: Member,
    Path(id): Path<String>,
) -> Result<Response, Refusal> {
    ledger.with_parcel(&member, &id, |parcel| parcel.clearing_since = Some(Instant::now())).await?;
    let headers = [(LOCATION, format!("/parcels/{id}/clearance")), (RETRY_AFTER, "1".to_owned())];
    Ok((StatusCode::ACCEPTED, headers).into_response())
}

pub(super) async fn status(
    State(ledger): State<Arc<Ledger>>,
    member: Member,
    Path(id): Path<String>,
) -> Result<Response, Refusal> {
    let reply = ledger.with_parcel(&member, &id, |parcel| {
        let stage = parcel.clearing_since?.elapsed().div_duration_f64(STAGE_TIME) as usize;
        Some(match STAGES.get(stage) {
            Some(stage) => {
                let progress = Json(json!({ "stage": stage }));
                (StatusCode::ACCEPTED, [(RETRY_AFTER, "1")], progress).into_response()
            }
            None => {
                parcel.status = "cleared";
                Json(json!({ "parcel": parcel })).into_response()
            }
        })
    });
    let unknown = || Refusal(StatusCode::NOT_FOUND, "that parcel is not being cleared".into());
    reply.await?.ok_or_else(unknown)
}
