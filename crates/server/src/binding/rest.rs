//! HTTP+JSON, in each version of A2A.

use duta_types::{Error, ProtoJson, Request, Version, VersionExt};
use http::Method;
use http::header::CONTENT_TYPE;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::sse::{self, SseFraming};
use super::{Encoding, Exchange, RequestBody, Upload, header, needs_version_header};
use crate::Body;
use crate::dispatch::{CallOutput, dispatch};
use crate::reply::{self, JSON, Reply};
use crate::route::RestPath;

pub(super) const A2A_JSON: &str = "application/a2a+json";

const ENCODING: Encoding = Encoding {
    name: "HTTP+JSON",
    write: |response, version| Ok(ProtoJson(version).write_response(response)),
};

pub(crate) async fn serve(
    exchange: Exchange<'_>,
    path: RestPath<'_>,
    upload: Upload<impl RequestBody>,
) -> Reply {
    let RestPath { operation, version, .. } = path;
    let (media_type, codec) = (media_type(exchange), ProtoJson(version));
    let answer = async {
        let (caller, body) = exchange.receive(upload).await?;
        let version = match version {
            Version::V0_3 => exchange.version_from(version, "a path under /v1")?,
            _ => Some(exchange.version()?)
                .filter(|stated| stated.base() == version)
                .ok_or_else(|| needs_version_header("this path"))?,
        };
        let request = match exchange.head.method != Method::POST || body.trim_ascii().is_empty() {
            true => codec.read_request(operation, query_as_json(exchange).as_bytes())?,
            false => codec.read_request(operation, &body)?,
        };
        drop(body);
        dispatch(exchange.with_encoding(ENCODING), caller, with_path_ids(path, request)?, version)
            .await
    };
    exchange.report.lock().operation = Some(operation);
    match answer.await.inspect_err(|error| exchange.refused(error)) {
        Ok(CallOutput::Whole(response)) => reply::whole(media_type, codec.write_response(response)),
        Ok(CallOutput::Encoded(task)) => reply::typed(media_type, Body::joined([task])),
        Ok(CallOutput::Stream(stream)) => sse::reply(stream, SseFraming::Rest(version)),
        Err(error) => reply::refusing(reply::whole(media_type, codec.write_error(&error)), &error),
    }
}

/// The media type of the reply. The specification prefers its own type (§11.1), but only a client
/// that has used that type is sure to know it.
fn media_type(exchange: Exchange<'_>) -> &'static str {
    let sent = header(exchange.head, CONTENT_TYPE).is_some_and(|sent| sent.starts_with(A2A_JSON));
    if sent || exchange.accepts(A2A_JSON) { A2A_JSON } else { JSON }
}

/// Reads the query as the request's JSON (§11.5), so that both have the same names and errors.
fn query_as_json(exchange: Exchange<'_>) -> String {
    let pairs = form_urlencoded::parse(exchange.head.uri.query().unwrap_or_default().as_bytes());
    let fields = pairs.filter(|(_, value)| !value.is_empty()).map(|(name, text)| {
        let literal = match &*name {
            "includeArtifacts" | "include_artifacts" | "status" => text.to_lowercase().parse().ok(),
            _ => None,
        };
        (name.into_owned(), literal.unwrap_or_else(|| Value::from(text)))
    });
    Value::Object(fields.collect::<Map<_, _>>()).to_string()
}

/// Copies the ids in the path into `request`.
fn with_path_ids(
    RestPath { task, webhook, .. }: RestPath<'_>,
    mut request: Request,
) -> Result<Request, Error> {
    match &mut request {
        Request::GetTask(request) => fill("id", &mut request.id, task)?,
        Request::CancelTask(request) => fill("id", &mut request.id, task)?,
        Request::SubscribeToTask(request) => fill("id", &mut request.id, task)?,
        Request::CreatePushConfig(request) => fill("taskId", &mut request.task_id, task)?,
        Request::ListPushConfigs(request) => fill("taskId", &mut request.task_id, task)?,
        Request::GetPushConfig(request) | Request::DeletePushConfig(request) => {
            fill("taskId", &mut request.task_id, task)?;
            fill("id", &mut request.id, webhook)?;
        }
        _ => {}
    }
    Ok(request)
}

fn fill(name: &str, field: &mut String, segment: &str) -> Result<(), Error> {
    let segment = percent_decode_str(segment).decode_utf8_lossy();
    if !field.is_empty() && *field != segment {
        return Err(Error::field(name, "is not what the path names; leave it out"));
    }
    *field = segment.into_owned();
    Ok(())
}
