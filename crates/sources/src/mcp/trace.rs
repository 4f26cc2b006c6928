//! The trace that a tool's call is in, as its requests carry it (SEP-414).
//!
//! It comes from the current [`LogContext`], so that polls and cancels carry it too.

use duta_engine::telemetry::LogContext;
use duta_types::Trace;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage};
use serde_json::Value;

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
