//! From a method and a path to what is being asked for.

use duta_types::Operation;
use http::Method;

/// First segments that are, or may become, the server's own.
const RESERVED: [&str; 9] =
    ["tasks", "v1", "mcp", "ping", "schemas", "extendedAgentCard", "card", "admin", "metrics"];

pub(crate) fn is_reserved(name: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route<'a> {
    Ping,
    Card,
    Keys,
    Schema(&'a str),
    Call(Target<'a>),
    /// The path takes only these methods.
    WrongMethod(&'static str),
    Unknown,
}

/// The binding that is to read a call, and what its path has told already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target<'a> {
    JsonRpc,
    Rest(Operation, Ids<'a>),
}

/// What a path says of a request, still escaped. What it does not say is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ids<'a> {
    pub(crate) task: &'a str,
    pub(crate) webhook: &'a str,
}

/// Returns the agent that the path names, if it names one, and the route under it.
pub(crate) fn resolve<'a>(
    method: &Method,
    path: &'a str,
    is_agent: impl Fn(&str) -> bool,
) -> (Option<&'a str>, Route<'a>) {
    let path = path.trim_matches('/');
    match path.split_once('/').unwrap_or((path, "")) {
        (name, rest) if is_agent(name) => (Some(name), route(method, rest.trim_start_matches('/'))),
        _ => (None, route(method, path)),
    }
}

fn route<'a>(method: &Method, path: &'a str) -> Route<'a> {
    let (reads, posts) = (matches!(*method, Method::GET | Method::HEAD), method == Method::POST);
    let get = |route| if reads { route } else { Route::WrongMethod("GET, HEAD") };
    let post = |route| if posts { route } else { Route::WrongMethod("POST") };
    let on = |operation, task| Route::Call(Target::Rest(operation, Ids { task, webhook: "" }));
    if path.is_empty() {
        return post(Route::Call(Target::JsonRpc));
    }
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    match (split_verb(first), rest) {
        (("message", Some("send")), "") => post(on(Operation::SendMessage, "")),
        (("message", Some("stream")), "") => post(on(Operation::SendStreamingMessage, "")),
        (("tasks", None), "") => get(on(Operation::ListTasks, "")),
        (("tasks", None), task) => match task.split_once('/') {
            Some((id, below)) => push_config(method, id, below),
            None => match split_verb(task) {
                (id, Some("cancel")) => post(on(Operation::CancelTask, id)),
                // The specification's text says POST and its proto says GET.
                (id, Some("subscribe")) if reads || posts => on(Operation::SubscribeToTask, id),
                (_, Some("subscribe")) => Route::WrongMethod("GET, POST"),
                _ => get(on(Operation::GetTask, task)),
            },
        },
        (("extendedAgentCard", None), "") => get(on(Operation::GetExtendedAgentCard, "")),
        ((".well-known", None), "agent-card.json" | "agent.json") => get(Route::Card),
        ((".well-known", None), "jwks.json") => get(Route::Keys),
        (("schemas", None), name) => get(Route::Schema(name)),
        (("ping", None), "") => get(Route::Ping),
        _ => Route::Unknown,
    }
}

fn push_config<'a>(method: &Method, task: &'a str, path: &'a str) -> Route<'a> {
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
    Route::Call(Target::Rest(operation, Ids { task, webhook }))
}

/// Splits `noun:verb`. Some HTTP clients escape the colon.
fn split_verb(segment: &str) -> (&str, Option<&str>) {
    let split = [":", "%3A", "%3a"].into_iter().find_map(|colon| segment.rsplit_once(colon));
    split.map_or((segment, None), |(noun, verb)| (noun, Some(verb)))
}
