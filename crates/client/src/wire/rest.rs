//! Makes calls over HTTP+JSON, in each version.

use duta_types::{
    Binding, Error, ErrorJson, ErrorKind, LenientReader, Operation, ProtoJson, Request, Response,
    TaskPushNotificationConfigRequest, Version, decode, v03,
};
use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use url::Url;

use crate::ClientError;
use crate::channel::{HttpChannel, RawEvents, ResponseHead};

const WEBHOOKS: &str = "/pushNotificationConfigs";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn encode(
    base: &Url,
    mut request: Request,
    version: Version,
) -> Result<duta_net::Request, ClientError> {
    let task = |id: &str, verb| segment("id", id).map(|id| format!("tasks/{id}{verb}"));
    let webhook = |of: &TaskPushNotificationConfigRequest| {
        Ok::<_, Error>(format!("{}/{}", task(&of.task_id, WEBHOOKS)?, segment("id", &of.id)?))
    };
    let (method, route) = match &request {
        Request::SendMessage(_) => (Method::POST, "message:send".to_owned()),
        Request::SendStreamingMessage(_) => (Method::POST, "message:stream".to_owned()),
        Request::GetTask(get) => (Method::GET, task(&get.id, "")?),
        Request::ListTasks(_) => (Method::GET, "tasks".to_owned()),
        Request::CancelTask(cancel) => (Method::POST, task(&cancel.id, ":cancel")?),
        Request::SubscribeToTask(to) => (Method::POST, task(&to.id, ":subscribe")?),
        Request::CreatePushConfig(of) => (Method::POST, task(&of.task_id, WEBHOOKS)?),
        Request::ListPushConfigs(of) => (Method::GET, task(&of.task_id, WEBHOOKS)?),
        Request::GetPushConfig(of) => (Method::GET, webhook(of)?),
        Request::DeletePushConfig(of) => (Method::DELETE, webhook(of)?),
        Request::GetExtendedAgentCard(_) if version == Version::V0_3 => {
            (Method::GET, "card".to_owned())
        }
        Request::GetExtendedAgentCard(_) => (Method::GET, "extendedAgentCard".to_owned()),
    };
    let route = match request.tenant_mut().as_str() {
        _ if version == Version::V0_3 => format!("v1/{route}"),
        "" => route,
        tenant => format!("{}/{route}", segment("tenant", tenant)?),
    };
    let mut url = base.clone();
    url.set_path(&format!("{}/{route}", base.path().trim_end_matches('/')));
    if method != Method::POST {
        add_query(&mut url, &request);
        return Ok(duta_net::Request::new(method, url));
    }
    // A subscription may be sent again with `GET`, which has no body.
    if request.operation() == Operation::SubscribeToTask {
        add_query(&mut url, &request);
    }
    // The specification prefers `application/a2a+json`, but only this one is read by every server.
    Ok(duta_net::Request::new(method, url)
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .body(ProtoJson(version).write_request(request)?))
}

/// Escapes one segment of a path. `.` and `..` are refused, since a URL resolves them even when escaped.
fn segment(field: &str, text: &str) -> Result<String, Error> {
    if matches!(text, "" | "." | "..") {
        return Err(Error::field(field, format!("{text:?} cannot be a part of a URL's path")));
    }
    Ok(utf8_percent_encode(text, RESERVED).to_string())
}

/// Adds every field that the path does not carry, under its JSON name (§11.5).
fn add_query(url: &mut Url, request: &Request) {
    let Value::Object(fields) = json!(request) else { return };
    for (name, value) in
        fields.iter().filter(|(name, _)| !matches!(&name[..], "id" | "taskId" | "tenant"))
    {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        url.query_pairs_mut().append_pair(name, &text);
    }
}

pub(super) async fn call(
    channel: &HttpChannel,
    operation: Operation,
    version: Version,
    request: duta_net::Request,
) -> Result<Response, ClientError> {
    let send = |request| async move {
        error_for_status(channel, channel.send(request).await?, operation, version).await
    };
    let is_invalid = |error: &ClientError| error.protocol() == Some(ErrorKind::InvalidParams);
    let mut response = send(request.clone()).await;
    // 0.3's own SDKs take the whole request for the body. Its proto says the config alone.
    if (operation, version) == (Operation::CreatePushConfig, Version::V0_3)
        && response.as_ref().is_err_and(is_invalid)
    {
        let config = decode::<Value>(&request.body)?["config"].to_string();
        let again = send(request.body(config)).await;
        if !again.as_ref().is_err_and(is_invalid) {
            response = again;
        }
    }
    let body = channel.body(response?).await?;
    let reader = LenientReader(Binding::HttpJson, version);
    reader.read_response(operation, &body).map_err(ClientError::invalid_reply)
}

/// For a subscription the specification's prose says `POST` and its proto says `GET`, and servers
/// follow either.
pub(super) async fn open(
    channel: &HttpChannel,
    operation: Operation,
    version: Version,
    mut request: duta_net::Request,
) -> Result<RawEvents, ClientError> {
    let response = channel.send(request.clone()).await?;
    let maybe_wrong_verb =
        operation == Operation::SubscribeToTask && matches!(response.status().as_u16(), 404 | 405);
    let response = match error_for_status(channel, response, operation, version).await {
        Err(error) if maybe_wrong_verb && error.protocol() != Some(ErrorKind::TaskNotFound) => {
            request.method = Method::GET;
            request.body.clear();
            request.headers.remove(CONTENT_TYPE);
            error_for_status(channel, channel.send(request).await?, operation, version).await
        }
        outcome => outcome,
    };
    channel.events(response?).await
}

/// Returns a reply that is a success, or else the error in its body.
async fn error_for_status(
    channel: &HttpChannel,
    response: duta_net::Response,
    operation: Operation,
    version: Version,
) -> Result<duta_net::Response, ClientError> {
    if response.status().is_success() {
        return Ok(response);
    }
    let head = ResponseHead::of(&response);
    let body = channel.read(response).await?;
    Err(head.error_by(&body, |body, status| read_error(body, status, operation, version)))
}

/// A server that speaks both versions may answer a call of 0.3 with an error in the shape of 1.0.
pub(super) fn read_error(
    body: &Value,
    status: u16,
    operation: Operation,
    version: Version,
) -> Option<Error> {
    match body.get("error") {
        Some(error) => Some(Error::from_peer(error, status)),
        None => v03::read_http_error(operation, body, status).filter(|_| version == Version::V0_3),
    }
}
