//! `[limits]`, and the parts of the server that each key goes to.

use std::time::Duration;

use duta::{Rate, RequestLimits, TaskLimits};
use duta_sources::mcp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Amount;
use super::values::{Bytes, Count, Parsed, Time};

const DEFAULT_MAX_COMMANDS: usize = 64;
const DEFAULT_MAX_SESSIONS: usize = 32;
const DEFAULT_JOB_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Anonymous calls from one address. By default 120/min.
    per_ip: Option<Vec<Parsed<Rate>>>,
    /// Calls from one signed-in caller. By default none.
    per_caller: Option<Vec<Parsed<Rate>>>,
    /// Bad credentials from one address. By default 30/min.
    failed_sign_ins: Option<Vec<Parsed<Rate>>>,
    /// How long an issuer's keys serve after they were last fetched. By default 1 hour.
    max_key_age: Option<Time>,
    /// A request's body. By default 10 MiB.
    max_body: Option<Bytes>,
    /// An anonymous request's body. By default 256 KiB.
    max_anonymous_body: Option<Bytes>,
    /// The time to send a request's headers. By default 10 s.
    header_timeout: Option<Time>,
    /// The time to send a request's body. By default 60 s.
    body_timeout: Option<Time>,
    /// How long a call to an MCP tool waits for its result. By default 45 s.
    tool_wait: Option<Time>,

    /// What is stored for one task. By default 64 MiB.
    max_task_size: Option<Bytes>,
    /// One caller's running tasks. By default 1,000.
    max_running: Option<Count>,
    /// The running tasks of all callers, on one replica. By default 20,000.
    max_total_running: Option<Count>,
    /// One caller's waiting tasks, on one agent. By default 10,000.
    max_waiting: Option<Count>,
    /// One caller's open streams. By default 1,000.
    max_streams: Option<Count>,
    /// The time for one turn of work. By default 15 min.
    turn_timeout: Option<Time>,
    /// How long a job that an API has accepted is followed. By default 1 day.
    job_timeout: Option<Time>,
    /// The wait for the next message. By default 7 days.
    input_timeout: Option<Time>,
    /// How long a finished task is kept. By default 30 days.
    retention: Option<Time>,
    /// How long an anonymous task waits, and is kept. By default 1 day.
    anonymous_retention: Option<Time>,
    /// How long an audit record is kept. By default 400 days.
    audit_retention: Option<Time>,
    /// The wait for running tasks, once the server is told to stop. By default 25 s.
    drain_timeout: Option<Time>,

    /// What one caller spends in a UTC day. By default none.
    daily_quota: Option<Amount>,
    /// Webhooks on one task. By default 10.
    max_webhooks: Option<Count>,
    /// One caller's webhooks with undelivered events. By default 100,000.
    max_webhook_backlog: Option<Count>,
    /// Webhook posts in flight to one host and port. By default 64.
    max_deliveries_per_host: Option<Count>,
    /// The time for one try at a webhook. By default 15 s.
    webhook_timeout: Option<Time>,
    /// How long one event is tried. By default 1 day.
    webhook_retries: Option<Time>,

    /// Agents that have passed a message on, and actors in a token. By default 8.
    max_delegation_depth: Option<Count>,
    /// The wait for an upstream that has gone away in mid-task. By default 15 s.
    reconnect_timeout: Option<Time>,
    /// An API's, MCP server's or upstream's reply, decompressed. By default 32 MiB.
    max_reply: Option<Bytes>,
    /// An OpenAPI document's files together. By default 64 MiB.
    max_document: Option<Bytes>,
    /// Commands that run at once. By default 64.
    max_commands: Option<Count>,
    /// The sessions or processes of one stateful MCP server. By default 32.
    max_sessions: Option<Count>,
    /// How long one of those goes unused. By default 15 min.
    session_timeout: Option<Time>,
}

/// Sets each of the named fields of `$target` that has a key in `$limits`.
macro_rules! overlay {
    ($target:ident, $limits:ident, $convert:expr, $($field:ident),+) => {$(
        if let Some(value) = $limits.$field.as_ref().map($convert) {
            $target.$field = value;
        }
    )+};
}

impl Limits {
    pub(crate) fn on_requests(&self) -> RequestLimits {
        let mut limits = RequestLimits::default();
        overlay!(
            limits,
            self,
            |rates| rates.iter().map(|rate| rate.0).collect(),
            per_ip,
            per_caller,
            failed_sign_ins
        );
        overlay!(limits, self, |size| size.0, max_body, max_anonymous_body);
        overlay!(limits, self, |time| time.0, header_timeout, body_timeout, tool_wait, max_key_age);
        overlay!(limits, self, |count| count.0, max_delegation_depth);
        limits
    }

    pub(crate) fn on_tasks(&self) -> TaskLimits {
        let mut limits = TaskLimits::default();
        overlay!(limits, self, |amount| Some(amount.0), daily_quota);
        overlay!(limits, self, |size| size.0, max_task_size);
        overlay!(limits, self, |count| count.0, max_running, max_total_running);
        overlay!(limits, self, |count| count.0, max_waiting, max_streams);
        overlay!(limits, self, |time| time.0, turn_timeout, input_timeout, drain_timeout);
        overlay!(limits, self, |time| time.0, retention, anonymous_retention, audit_retention);
        overlay!(limits, self, |count| count.0, max_webhooks, max_webhook_backlog);
        overlay!(limits, self, |count| count.0, max_deliveries_per_host);
        overlay!(limits, self, |time| time.0, webhook_timeout, webhook_retries);
        limits
    }

    pub(crate) fn max_delegation_depth(&self) -> u32 {
        self.on_requests().max_delegation_depth.try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn reconnect_timeout(&self) -> Duration {
        self.reconnect_timeout.as_ref().map_or(Duration::from_secs(15), |time| time.0)
    }

    pub(crate) fn job_timeout(&self) -> Duration {
        self.job_timeout.as_ref().map_or(DEFAULT_JOB_TIMEOUT, |time| time.0)
    }

    pub(crate) fn on_apis(&self) -> duta_openapi::ApiOptions {
        let mut options = duta_openapi::ApiOptions::default();
        overlay!(options, self, |size| size.0, max_reply, max_document);
        options
    }

    pub(crate) fn on_mcp_servers(&self) -> mcp::Limits {
        let mut limits = mcp::Limits {
            max_reply: self.on_apis().max_reply,
            max_sessions: DEFAULT_MAX_SESSIONS,
            session_timeout: DEFAULT_SESSION_TIMEOUT,
        };
        overlay!(limits, self, |count| count.0, max_sessions);
        overlay!(limits, self, |time| time.0, session_timeout);
        limits
    }

    pub(crate) fn max_commands(&self) -> usize {
        self.max_commands.as_ref().map_or(DEFAULT_MAX_COMMANDS, |count| count.0)
    }
}
