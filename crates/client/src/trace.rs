//! Making calls a part of a distributed trace.

use duta_types::Trace;

use crate::{Client, ClientBuilder, ClientError};

impl Client {
    /// A client on the same connections, whose calls carry this
    /// [W3C trace context](https://www.w3.org/TR/trace-context/). What is broken of it is not sent.
    pub fn in_trace(
        &self,
        traceparent: &str,
        tracestate: Option<&str>,
    ) -> Result<Self, ClientError> {
        self.varied(|own| own.traced(Trace::parse(traceparent, tracestate)))
    }
}

impl ClientBuilder {
    /// Sends `trace` with each call, in place of any headers of the same names.
    #[doc(hidden)]
    pub fn traced(mut self, trace: Option<Trace>) -> Self {
        self.credentials.trace = trace;
        self
    }
}
