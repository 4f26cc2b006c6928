//! Routes a request by its method and path.

use duta_types::{Operation, Version};
use http::Method;

use crate::connect::ConnectStep;

/// The first segments of a path that the server uses, or may come to use, for its own routes.
const RESERVED: [&str; 9] =
    ["tasks", "v1", "mcp", "ping", "schemas", "extendedAgentCard", "card", "admin", "metrics"];

pub(crate) fn is_reserved(name: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route<'a> {
    Ping,
    Card,
    AiCatalog,
    UcpProfile,
    Keys,
    /// The metadata of the protected resource at this path.
    Resource(&'a str),
    Schema(&'a str),
    Connect(ConnectStep<'a>),
    Call(CallTarget<'a>),
    /// The path takes only these methods.
    WrongMethod(&'static str),
    Unknown,
}

/// The binding that is to read a call, with what the path has already said.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CallTarget<'a> {
    JsonRpc,
    Aip,
    #[cfg(feature = "mcp")]
    Mcp,
    Rest(RestPath<'a>),
    Grpc {
        service: &'a str,
        method: &'a str,
    },
}

/// What a path of HTTP+JSON says. Its ids are still percent-encoded, and a missing id is empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RestPath<'a> {
    pub(crate) operation: Operation,
    pub(crate) version: Version,
    pub(crate) task: &'a str,
    pub(crate) webhook: &'a str,
}

/// Returns the agent that the path names, if it names one, and the route under it.
pub(crate) fn resolve<'a>(
    method: &Method,
    path: &'a str,
    is_agent: impl Fn(&str) -> bool,
) -> (Option<&'a str>, Route<'a>) {
    if let Some(step) = ConnectStep::of(method, path) {
        return (None, Route::Connect(step));
    }
    let path = path.trim_matches('/');
    match path.split_once('/').unwrap_or((path, "")) {
        (name, rest) if is_agent(name) => (Some(name), route(method, rest.trim_start_matches('/'))),
        _ => (None, route(method, path)),
    }
}

fn route<'a>(method: &Method, path: &'a str) -> Route<'a> {
    match path.split_once('/').unwrap_or((path, "")) {
        ("", _) => post(method, Route::Call(CallTarget::JsonRpc)),
        (".well-known", "agent-card.json" | "agent.json") => get(method, Route::Card),
        (".well-known", "ai-catalog.json") => get(method, Route::AiCatalog),
        (".well-known", "ucp") => get(method, Route::UcpProfile),
        (".well-known", "jwks.json") => get(method, Route::Keys),
        (".well-known", "oauth-protected-resource") => get(method, Route::Resource("")),
        (".well-known", name)
            if let Some(path) = name.strip_prefix("oauth-protected-resource/") =>
        {
            get(method, Route::Resource(path))
        }
        ("schemas", name) => get(method, Route::Schema(name)),
        #[cfg(feature = "mcp")]
        ("mcp", "") => post(method, Route::Call(CallTarget::Mcp)),
        ("aip", "" | "rpc" | "stream") => post(method, Route::Call(CallTarget::Aip)),
        ("ping", "") => get(method, Route::Ping),
        ("v1", below) => rest(method, below, Version::V0_3),
        // A service is named with its package, and no agent or route has a dot inside its name.
        (service, name)
            if method == Method::POST && service.trim_start_matches('.').contains('.') =>
        {
            Route::Call(CallTarget::Grpc { service, method: name })
        }
        _ => rest(method, path, Version::V1_0),
    }
}

fn rest<'a>(method: &Method, path: &'a str, version: Version) -> Route<'a> {
    let on = |operation, task| {
        Route::Call(CallTarget::Rest(RestPath { operation, version, task, webhook: "" }))
    };
    let card = if version == Version::V0_3 { "card" } else { "extendedAgentCard" };
    let (first, below) = path.split_once('/').unwrap_or((path, ""));
    match (split_verb(first), below) {
        (("message", Some("send")), "") => post(method, on(Operation::SendMessage, "")),
        (("message", Some("stream")), "") => post(method, on(Operation::SendStreamingMessage, "")),
        (("tasks", None), "") => get(method, on(Operation::ListTasks, "")),
        (("tasks", None), task) => match task.split_once('/') {
            Some((id, below)) => push_config(method, version, id, below),
            None => match (split_verb(task), method) {
                ((id, Some("cancel")), _) => post(method, on(Operation::CancelTask, id)),
                // The specification's text says POST and its proto says GET.
                ((id, Some("subscribe")), &Method::GET | &Method::HEAD | &Method::POST) => {
                    on(Operation::SubscribeToTask, id)
                }
                ((_, Some("subscribe")), _) => Route::WrongMethod("GET, POST"),
                _ => get(method, on(Operation::GetTask, task)),
            },
        },
        _ if path == card => get(method, on(Operation::GetExtendedAgentCard, "")),
        _ => Route::Unknown,
    }
}

fn get<'a>(method: &Method, route: Route<'a>) -> Route<'a> {
    let reads = matches!(*method, Method::GET | Method::HEAD);
    if reads { route } else { Route::WrongMethod("GET, HEAD") }
}

fn post<'a>(method: &Method, route: Route<'a>) -> Route<'a> {
    if method == Method::POST { route } else { Route::WrongMethod("POST") }
}

fn push_config<'a>(method: &Method, version: Version, task: &'a str, path: &'a str) -> Route<'a> {
    let ("pushNotificationConfigs", webhook) = path.split_once('/').unwrap_or((path, "")) else {
        return Route::Unknown;
    };
    let operation = match (method, webhook) {
        (&Method::POST, "") => Operation::CreatePushConfig,
        (&Method::GET, "") => Operation::ListPushConfigs,
        (_, "") => return Route::WrongMethod("GET, POST"),
        (&Method::GET, _) => Operation::GetPushConfig,
        (&Method::DELETE, _) => Operation::DeletePushConfig,
        _ => return Route::WrongMethod("GET, DELETE"),
    };
    Route::Call(CallTarget::Rest(RestPath { operation, version, task, webhook }))
}

/// Splits `noun:verb`. Some HTTP clients escape the colon.
fn split_verb(segment: &str) -> (&str, Option<&str>) {
    let split = [":", "%3A", "%3a"].into_iter().find_map(|colon| segment.rsplit_once(colon));
    split.map_or((segment, None), |(noun, verb)| (noun, Some(verb)))
}
