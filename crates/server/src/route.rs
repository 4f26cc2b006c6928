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
    Schema(&'a str),
    JsonRpc,
    /// With the task's id, where the path has one.
    Rest(Operation, &'a str),
    /// The path takes only these methods.
    WrongMethod(&'static str),
    Unknown,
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
    if path.is_empty() {
        return post(Route::JsonRpc);
    }
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    match (split_verb(first), rest) {
        (("message", Some("send")), "") => post(Route::Rest(Operation::SendMessage, "")),
        (("message", Some("stream")), "") => post(Route::Rest(Operation::SendStreamingMessage, "")),
        (("tasks", None), "") => get(Route::Rest(Operation::ListTasks, "")),
        (("tasks", None), task) => match task.split_once('/') {
            Some((id, below)) => push_config(method, id, below),
            None => match split_verb(task) {
                (id, Some("cancel")) => post(Route::Rest(Operation::CancelTask, id)),
                // The specification's text says POST and its proto says GET.
                (id, Some("subscribe")) if reads || posts => {
                    Route::Rest(Operation::SubscribeToTask, id)
                }
                (_, Some("subscribe")) => Route::WrongMethod("GET, POST"),
                _ => get(Route::Rest(Operation::GetTask, task)),
            },
        },
        (("extendedAgentCard", None), "") => get(Route::Rest(Operation::GetExtendedAgentCard, "")),
        ((".well-known", None), "agent-card.json" | "agent.json") => get(Route::Card),
        (("schemas", None), name) => get(Route::Schema(name)),
        (("ping", None), "") => get(Route::Ping),
        _ => Route::Unknown,
    }
}

fn push_config<'a>(method: &Method, task: &'a str, path: &str) -> Route<'a> {
    let operation = match (method, path.split_once('/').unwrap_or((path, ""))) {
        (&Method::POST, ("pushNotificationConfigs", "")) => Operation::CreatePushConfig,
        (&Method::GET, ("pushNotificationConfigs", "")) => Operation::ListPushConfigs,
        (&Method::GET, ("pushNotificationConfigs", _)) => Operation::GetPushConfig,
        (&Method::DELETE, ("pushNotificationConfigs", _)) => Operation::DeletePushConfig,
        _ => return Route::Unknown,
    };
    Route::Rest(operation, task)
}

/// Splits `noun:verb`. Some HTTP clients escape the colon.
fn split_verb(segment: &str) -> (&str, Option<&str>) {
    let split = [":", "%3A", "%3a"].into_iter().find_map(|colon| segment.rsplit_once(colon));
    split.map_or((segment, None), |(noun, verb)| (noun, Some(verb)))
}
