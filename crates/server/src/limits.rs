//! The limits that apply to a request before it reaches the engine.

use std::time::Duration;

use duta_engine::overload::default_max_connections;

use crate::Rate;

/// Bounds on requests. Each field is named for its key under `[limits]`, which refusals quote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestLimits {
    /// The most bytes in a request's body.
    pub max_body: usize,
    /// The most bytes in the body of an anonymous caller's request.
    pub max_anonymous_body: usize,
    /// The most open connections. With `None` it is what the limit on file descriptors leaves,
    /// after sources have their share.
    pub max_connections: Option<usize>,
    /// How long a request's headers may take to arrive.
    pub header_timeout: Duration,
    /// How long a request's body may take to arrive.
    pub body_timeout: Duration,
    /// How long a call to an MCP tool waits for its result, before it says how to get that later.
    pub tool_wait: Duration,
    /// The rates of anonymous calls from one address.
    pub per_ip: Vec<Rate>,
    /// The rates of calls from one signed-in caller.
    pub per_caller: Vec<Rate>,
    /// The rates of bad credentials from one address. Beyond them, no credential from that address
    /// is checked.
    pub failed_sign_ins: Vec<Rate>,
    /// How long an issuer's keys stay in use after they were last fetched.
    pub max_key_age: Duration,
    /// The most agents that a token may name as acting for its subject.
    pub max_delegation_depth: usize,
}

impl RequestLimits {
    pub(crate) fn connection_limit(&self) -> usize {
        self.max_connections.unwrap_or_else(default_max_connections)
    }
}

impl Default for RequestLimits {
    fn default() -> Self {
        let minute = Duration::from_secs(60);
        Self {
            max_body: 10 << 20,
            max_anonymous_body: 256 << 10,
            max_connections: None,
            header_timeout: Duration::from_secs(10),
            body_timeout: minute,
            // This is within the 60 s after which the official TypeScript client gives up.
            tool_wait: Duration::from_secs(45),
            per_ip: vec![Rate::new(120, minute)],
            per_caller: Vec::new(),
            failed_sign_ins: vec![Rate::new(30, minute)],
            max_key_age: minute * 60,
            max_delegation_depth: 8,
        }
    }
}
