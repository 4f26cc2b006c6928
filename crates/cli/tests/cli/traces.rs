//! Trace context in and out, the export of spans, and the log.

mod collector;
mod export;
mod incoming;
mod log;
mod outgoing;
mod waits;

use serde_json::{Value, json};

use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const OTHER: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const STATE: &str = "rojo=00f067aa0ba902b7,congo=t61rcWkgMzE";

/// An agent that answers with the trace that its command is given.
const TELLER: &str =
    r#"agents.a.sources = [{ exec = ["sh", "-c", 'printf "%s" "$TRACEPARENT $TRACESTATE"'] }]"#;

fn told() -> String {
    format!("{PARENT} {STATE}")
}

/// A caller that is in the trace.
fn traced(served: &Served) -> Http {
    Http::new(&served.url).with("traceparent", PARENT).with("tracestate", STATE)
}

/// A shell that is in the trace.
fn traced_shell() -> Shell {
    Shell::new().with("TRACEPARENT", PARENT).with("TRACESTATE", STATE)
}

fn with_webhook(url: &str) -> Value {
    let configuration = json!({ "taskPushNotificationConfig": { "url": url } });
    json!({ "message": message(json!({ "text": "go" })), "configuration": configuration })
}
