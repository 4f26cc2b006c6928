//! `[limits]`, and the parts of the server that each key goes to.

use std::time::Duration;

use duta::{Rate, RequestLimits, TaskLimits};
use duta_sources::mcp;
use serde::Deserialize;

use super::Amount;
use super::values::{Bytes, Count, Parsed, Time};

const DEFAULT_MAX_COMMANDS: usize = 64;
const DEFAULT_MAX_SESSIONS: usize = 32;
const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    per_ip: Option<Vec<Parsed<Rate>>>,
    per_caller: Option<Vec<Parsed<Rate>>>,
    failed_sign_ins: Option<Vec<Parsed<Rate>>>,
    max_key_age: Option<Time>,
    max_body: Option<Bytes>,
    max_anonymous_body: Option<Bytes>,
    header_timeout: Option<Time>,
    body_timeout: Option<Time>,
    tool_wait: Option<Time>,

    max_task_size: Option<Bytes>,
    max_running: Option<Count>,
    max_total_running: Option<Count>,
    max_waiting: Option<Count>,
    max_streams: Option<Count>,
    turn_timeout: Option<Time>,
    input_timeout: Option<Time>,
    retention: Option<Time>,
    anonymous_retention: Option<Time>,
    audit_retention: Option<Time>,
    drain_timeout: Option<Time>,

    daily_quota: Option<Amount>,
    max_webhooks: Option<Count>,
    max_webhook_backlog: Option<Count>,
    max_deliveries_per_host: Option<Count>,
    webhook_timeout: Option<Time>,
    webhook_retries: Option<Time>,

    max_delegation_depth: Option<Count>,
    reconnect_timeout: Option<Time>,
    max_reply: Option<Bytes>,
    max_document: Option<Bytes>,
    max_commands: Option<Count>,
    max_sessions: Option<Count>,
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

    pub(crate) fn on_apis(&self) -> duta_openapi::Options {
        let mut options = duta_openapi::Options::default();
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
