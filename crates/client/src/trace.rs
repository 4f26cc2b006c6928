//! Making calls a part of a distributed trace.

use duta_types::Trace;

use crate::{Client, ClientBuilderExt, ClientError, ClientExt};

impl Client {
    /// A client on the same connections, whose calls carry this
    /// [W3C trace context](https://www.w3.org/TR/trace-context/). A malformed part is not sent.
    pub fn in_trace(
        &self,
        traceparent: &str,
        tracestate: Option<&str>,
    ) -> Result<Self, ClientError> {
        self.with_options(|own| own.traced(Trace::parse(traceparent, tracestate)))
    }
}
