//! Canceling any caller's tasks.

use axum::Extension;
use axum::extract::{Path, State};
use bytes::Bytes;
use duta_engine::admin::CancelFilter;
use duta_engine::caller_name;
use duta_types::Error;

use super::guard::OperatorName;
use super::{AdminResult, AdminState, SignedIn, empty_object, json};
use crate::ServiceExt;

pub(super) async fn one(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
    Path(task): Path<String>,
) -> AdminResult {
    admin.service.engine().cancel_as_operator(&task, operator).await?;
    empty_object()
}

pub(super) async fn matching(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
    body: Bytes,
) -> AdminResult {
    let filter = serde_json::from_slice::<CancelFilter>(&body);
    let filter = filter.map_err(|why| Error::field("filter", why.to_string()))?;
    let filter = CancelFilter { caller: filter.caller.as_deref().map(caller_name), ..filter };
    json(admin.service.engine().cancel_matching(filter, operator).await?)
}
