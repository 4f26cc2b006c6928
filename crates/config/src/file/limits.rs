//! `[limits]`, and the parts of the server that each key goes to.

use duta_engine::TaskLimits;
use duta_server::{Rate, RequestLimits};
use duta_skills::SourceLimits;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Amount, ByteCount, Count, Parsed, TimeSpan};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LimitsTable {
    /// Anonymous calls from one address. By default 120/min.
    per_ip: Option<Vec<Parsed<Rate>>>,
    /// Calls from one signed-in caller. By default none.
    per_caller: Option<Vec<Parsed<Rate>>>,
    /// Bad credentials from one address. By default 30/min.
    failed_sign_ins: Option<Vec<Parsed<Rate>>>,
    /// How long an issuer's keys serve after they were last fetched. By default 1 hour.
    max_key_age: Option<TimeSpan>,
    /// A request's body. By default 10 MiB.
    max_body: Option<ByteCount>,
    /// An anonymous request's body. By default 256 KiB.
    max_anonymous_body: Option<ByteCount>,
    /// The time to send a request's headers. By default 10 s.
    header_timeout: Option<TimeSpan>,
    /// The time to send a request's body. By default 60 s.
    body_timeout: Option<TimeSpan>,
    /// How long a call to an MCP tool waits for its result. By default 45 s.
    tool_wait: Option<TimeSpan>,

    /// The bytes in memory for bodies, replies and reads, of all callers together. By default
    /// 512 MiB, or a quarter of the memory limit if that is less.
    max_in_flight: Option<ByteCount>,
    /// Open connections. By default what the limit on file descriptors leaves, after sources have
    /// their share.
    max_connections: Option<Count>,
    /// What one caller has stored. By default half of the disk, and none on PostgreSQL.
    max_stored: Option<ByteCount>,
    /// What all anonymous callers together have stored. By default 1 GiB.
    max_anonymous_stored: Option<ByteCount>,
    /// The free space that is kept for running tasks to end in. By default 256 MiB.
    min_free_space: Option<ByteCount>,

    /// What is stored for one task. By default 64 MiB.
    max_task_size: Option<ByteCount>,
    /// One caller's running tasks. By default 1,000.
    max_running: Option<Count>,
    /// The running tasks of all callers, on one replica. By default 20,000.
    max_total_running: Option<Count>,
    /// One caller's waiting tasks, on one agent. By default 10,000.
    max_waiting: Option<Count>,
    /// One caller's open streams. By default 1,000.
    max_streams: Option<Count>,
    /// The time for one turn of work. By default 15 min.
    turn_timeout: Option<TimeSpan>,
    /// How long a job that an API has accepted is followed. By default 1 day.
    job_timeout: Option<TimeSpan>,
    /// The wait for the next message. By default 7 days.
    input_timeout: Option<TimeSpan>,
    /// How long a finished task is kept. By default 30 days.
    retention: Option<TimeSpan>,
    /// How long an anonymous task waits, and is kept. By default 1 day.
    anonymous_retention: Option<TimeSpan>,
    /// How long an audit record is kept. By default 400 days.
    audit_retention: Option<TimeSpan>,
    /// The wait for running tasks, once the server is told to stop. By default 25 s.
    drain_timeout: Option<TimeSpan>,

    /// What one caller spends in a UTC day. By default none.
    daily_quota: Option<Amount>,
    /// Webhooks on one task. By default 10.
    max_webhooks: Option<Count>,
    /// One caller's webhooks with undelivered events. By default 100,000.
    max_webhook_backlog: Option<Count>,
    /// Webhook posts in flight to one host and port. By default 64.
    max_deliveries_per_host: Option<Count>,
    /// The time for one try at a webhook. By default 15 s.
    webhook_timeout: Option<TimeSpan>,
    /// How long one event is tried. By default 1 day.
    webhook_retries: Option<TimeSpan>,

    /// Agents that have passed a message on, and actors in a token. By default 8.
    max_delegation_depth: Option<Count>,
    /// The wait for an upstream that has gone away in mid-task. By default 15 s.
    reconnect_timeout: Option<TimeSpan>,
    /// An API's, MCP server's or upstream's reply, decompressed. By default 32 MiB.
    max_reply: Option<ByteCount>,
    /// An OpenAPI document's files together. By default 64 MiB.
    max_document: Option<ByteCount>,
    /// Commands that run at once. By default 64.
    max_commands: Option<Count>,
    /// The sessions or processes of one stateful MCP server. By default 32.
    max_sessions: Option<Count>,
    /// How long one of those goes unused. By default 15 min.
    session_timeout: Option<TimeSpan>,
}

/// Sets each of the named fields of `$target` that has a key in `$limits`.
macro_rules! overlay {
    ($target:ident, $limits:ident, $convert:expr, $($field:ident),+) => {$(
        if let Some(value) = $limits.$field.as_ref().map($convert) {
            $target.$field = value;
        }
    )+};
}

impl LimitsTable {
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
        overlay!(limits, self, |count| Some(count.0), max_connections);
        limits
    }

    pub(crate) fn on_tasks(&self) -> TaskLimits {
        let mut limits = TaskLimits::default();
        overlay!(limits, self, |amount| Some(amount.0), daily_quota);
        overlay!(limits, self, |size| size.0, max_task_size, max_anonymous_stored, min_free_space);
        overlay!(limits, self, |size| Some(size.0), max_in_flight, max_stored);
        overlay!(limits, self, |count| count.0, max_running, max_total_running);
        overlay!(limits, self, |count| count.0, max_waiting, max_streams);
        overlay!(limits, self, |time| time.0, turn_timeout, input_timeout, drain_timeout);
        overlay!(limits, self, |time| time.0, retention, anonymous_retention, audit_retention);
        overlay!(limits, self, |count| count.0, max_webhooks, max_webhook_backlog);
        overlay!(limits, self, |count| count.0, max_deliveries_per_host);
        overlay!(limits, self, |time| time.0, webhook_timeout, webhook_retries);
        limits
    }

    pub(crate) fn on_sources(&self) -> SourceLimits {
        let mut limits = SourceLimits::default();
        overlay!(limits, self, |size| size.0, max_reply, max_document);
        overlay!(limits, self, |count| count.0, max_commands, max_sessions, max_delegation_depth);
        overlay!(limits, self, |time| time.0, job_timeout, session_timeout, reconnect_timeout);
        limits
    }
}
