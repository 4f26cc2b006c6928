//! One operation of an API.

use std::fmt;
use std::sync::Arc;

use duta_types::{Exact, Trace};
use http::HeaderValue;
use serde_json::Value;

use crate::call::Plan;
use crate::{CallError, Reply};

/// One method on one path.
#[derive(Clone)]
#[non_exhaustive]
pub struct Operation {
    /// Its `operationId`, else its method and path, as in `get_users_id`.
    pub id: String,
    /// Its summary, else its method and path, as in `GET /users/{id}`.
    pub name: String,
    /// Its description, else its name.
    pub description: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Whether its method is `GET` or `HEAD`.
    pub read_only: bool,
    /// The JSON Schema 2020-12 of its input, which is an object. It refers only to its own `$defs`.
    pub input_schema: Value,
    pub(crate) plan: Arc<Plan>,
}

impl Operation {
    /// The media types that its document says it answers with, unless one of them is JSON.
    pub fn output_types(&self) -> Vec<String> {
        let accepted =
            self.plan.responses.accept.to_str().ok().filter(|accepted| !accepted.contains("json"));
        accepted.into_iter().flat_map(|all| all.split(", ")).map(str::to_owned).collect()
    }

    /// Sends the request for `input`, once, with `caller` as its `Duta-Caller` header.
    ///
    /// Checking `input` against the schema, and bounding the time, are left to whoever calls this.
    pub async fn call(&self, input: &Exact, caller: Option<&str>) -> Result<Reply, CallError> {
        self.plan.call(input, caller, None, None).await
    }

    /// The same, with `token` as its `Authorization` header, and in `trace`.
    pub async fn call_with(
        &self,
        input: &Exact,
        caller: Option<&str>,
        token: Option<&HeaderValue>,
        trace: &Trace,
    ) -> Result<Reply, CallError> {
        self.plan.call(input, caller, token, Some(trace)).await
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Operation({})", self.id)
    }
}
