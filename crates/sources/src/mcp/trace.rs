//! The trace that a tool's call is in, as its requests carry it (SEP-414).
//!
//! It is the current [`Subject`]'s, so that a poll has it too, and a cancel that a drop sends.

use duta_engine::ext::*;
use duta_engine::telemetry::LogContext;
use duta_engine::{Failure, Outcome};
use duta_skills::CallContext;
use duta_types::Trace;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage};
use serde_json::Value;

use super::settings::McpEndpoint;
use super::tool::McpTool;

impl McpTool {
    /// Does one turn's `work` on this tool, in a span of its own.
    pub(super) async fn traced<F: Future<Output = Result<Outcome, Failure>>>(
        &self,
        mut context: CallContext,
        work: impl FnOnce(CallContext) -> F,
    ) -> Result<Outcome, Failure> {
        let mut span = context.turn.start_client_span(format_args!("tools/call {}", self.id));
        if let McpEndpoint::Http { url, .. } = &self.server.lister.settings.endpoint {
            span.set_peer(url);
        }
        span.end(context.turn.log_context().scope(work(context)).await)
    }
}

/// Puts the current trace, if there is one, in a request's parameters.
pub(super) fn inject(params: &mut Value) {
    if let Some(LogContext { trace, .. }) = LogContext::current() {
        params["_meta"][Trace::PARENT] = trace.to_string().into();
        if let Some(state) = trace.state.as_deref() {
            params["_meta"][Trace::STATE] = state.into();
        }
    }
}

/// The trace that was injected into `message`.
pub(super) fn of(message: &ClientJsonRpcMessage) -> Option<Trace> {
    let JsonRpcMessage::Request(sent) = message else { return None };
    let ClientRequest::CustomRequest(request) = &sent.request else { return None };
    let meta = &request.params.as_ref()?["_meta"];
    Trace::parse(meta[Trace::PARENT].as_str()?, meta[Trace::STATE].as_str())
}
