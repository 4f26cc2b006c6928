//! The limits that the engine keeps, and how their values are shown.

use std::fmt;
use std::time::Duration;

use duta_types::{Money, Timestamp};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Bounds on tasks. Each field is named for its key under `[limits]`, which refusals quote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskLimits {
    /// Bytes stored for one task.
    pub max_task_size: usize,
    /// Turns that one caller has running.
    pub max_running: usize,
    /// Turns that all callers together have running. It counts as no less than `max_running`.
    pub max_total_running: usize,
    /// Tasks that one caller has waiting, on one agent.
    pub max_waiting: usize,
    /// Streams that one caller has open.
    pub max_streams: usize,
    /// Webhooks on one task.
    pub max_webhooks: usize,
    /// Webhooks of one caller's that have events yet to be delivered. Past it, none can be added.
    pub max_webhook_backlog: usize,
    /// Webhook deliveries in flight to one host and port. One caller gets half of them.
    pub max_deliveries_per_host: usize,
    /// How long one try at a webhook may take.
    pub webhook_timeout: Duration,
    /// For how long an event is tried again, before its webhook is given up.
    pub webhook_retries: Duration,
    /// What one caller may spend in a UTC day, on skills that have a cost.
    pub daily_quota: Option<Money>,
    /// How long one turn may work.
    pub turn_timeout: Duration,
    /// How long a task waits for its next message.
    pub input_timeout: Duration,
    /// How long a finished task is kept.
    pub retention: Duration,
    /// How long an anonymous task waits, and how long it is kept once finished.
    pub anonymous_retention: Duration,
    /// Whether there is an audit trail.
    #[doc(hidden)]
    pub audit: bool,
    /// How long audit records are kept.
    pub audit_retention: Duration,
    /// How long running turns get to finish when the server stops.
    pub drain_timeout: Duration,
}

impl Default for TaskLimits {
    fn default() -> Self {
        Self {
            max_task_size: 64 << 20,
            max_running: 1_000,
            max_total_running: 20_000,
            max_waiting: 10_000,
            max_streams: 1_000,
            max_webhooks: 10,
            max_webhook_backlog: 100_000,
            max_deliveries_per_host: 64,
            webhook_timeout: Duration::from_secs(15),
            webhook_retries: Duration::from_secs(DAY),
            daily_quota: None,
            turn_timeout: Duration::from_secs(15 * MINUTE),
            input_timeout: Duration::from_secs(7 * DAY),
            retention: Duration::from_secs(30 * DAY),
            anonymous_retention: Duration::from_secs(DAY),
            audit: true,
            audit_retention: Duration::from_secs(400 * DAY),
            // Within the 30 s that Kubernetes and ECS allow before they kill.
            drain_timeout: Duration::from_secs(25),
        }
    }
}

/// How long it is until `deadline`, which is no time if that has passed.
pub(crate) fn time_until(deadline: Timestamp) -> Duration {
    Duration::from_millis(u64::try_from(deadline.millis() - Timestamp::now().millis()).unwrap_or(0))
}

/// Shows a number of bytes in the largest unit that divides it.
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        in_units(
            f,
            self.0 as u128,
            &[(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")],
            "bytes",
        )
    }
}

/// Shows a duration in the largest unit that divides it.
pub struct Span(pub Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (1, "s")];
        in_units(f, self.0.as_millis(), &units.map(|(secs, name)| (secs * 1000, name)), "ms")
    }
}

fn in_units(f: &mut fmt::Formatter<'_>, n: u128, units: &[(u64, &str)], base: &str) -> fmt::Result {
    let unit = units.iter().find(|(size, _)| n > 0 && n.is_multiple_of((*size).into()));
    let (size, name) = unit.copied().unwrap_or((1, base));
    write!(f, "{} {name}", n / u128::from(size))
}
