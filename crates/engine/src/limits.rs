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
    /// The most bytes that are stored for one task.
    pub max_task_size: usize,
    /// The most bytes that all callers together hold in memory for bodies, replies and reads. With
    /// `None` it is 512 MiB, or a quarter of the memory that the process may use if that is less.
    pub max_in_flight: Option<usize>,
    /// The most bytes that one caller has stored. With `None` it is half of the disk, and there is
    /// no limit on PostgreSQL.
    pub max_stored: Option<usize>,
    /// The most bytes that all anonymous callers together have stored. Their oldest finished tasks
    /// are deleted to make room.
    pub max_anonymous_stored: usize,
    /// The free space on the disk that is kept for running tasks to end in.
    pub min_free_space: usize,
    /// The most turns that one caller may have running.
    pub max_running: usize,
    /// The most turns that all callers together may have running. A value below `max_running`
    /// counts as `max_running`.
    pub max_total_running: usize,
    /// The most tasks that one caller may have waiting on one agent.
    pub max_waiting: usize,
    /// The most streams that one caller may have open.
    pub max_streams: usize,
    /// The most webhooks on one task.
    pub max_webhooks: usize,
    /// How many of one caller's webhooks may have undelivered events before it can add no more.
    pub max_webhook_backlog: usize,
    /// The most webhook deliveries in flight to one host and port. One caller may use half of them.
    pub max_deliveries_per_host: usize,
    /// How long one attempt to deliver a webhook may take.
    pub webhook_timeout: Duration,
    /// How long the delivery of an event is retried before its webhook is given up.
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
    pub(crate) audit: bool,
    /// How long audit records are kept.
    pub audit_retention: Duration,
    /// How long running turns get to finish when the server stops.
    pub drain_timeout: Duration,
}

impl Default for TaskLimits {
    fn default() -> Self {
        Self {
            max_task_size: 64 << 20,
            max_in_flight: None,
            max_stored: None,
            max_anonymous_stored: 1 << 30,
            min_free_space: 256 << 20,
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
            // Kubernetes and ECS kill a process 30 s after they ask it to stop.
            drain_timeout: Duration::from_secs(25),
        }
    }
}

/// The audit trail's switch, which users set with `Server::audit` and not as a limit.
#[easy_ext::ext(TaskLimitsExt)]
impl TaskLimits {
    /// Whether the engine keeps an audit trail.
    pub fn has_audit_trail(&self) -> bool {
        self.audit
    }

    /// Sets whether the engine keeps an audit trail.
    pub fn set_audit_trail(&mut self, is_kept: bool) {
        self.audit = is_kept;
    }
}

/// How long it is until `deadline`, or zero if that has passed.
pub(crate) fn time_until(deadline: Timestamp) -> Duration {
    Duration::from_millis(u64::try_from(deadline.millis() - Timestamp::now().millis()).unwrap_or(0))
}

/// Shows a number of bytes in the largest unit that divides it.
pub struct HumanSize(pub usize);

impl fmt::Display for HumanSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        in_units(f, self.0 as u128, &units, "bytes")
    }
}

/// Shows a duration in the largest unit that divides it.
pub struct HumanDuration(pub Duration);

impl fmt::Display for HumanDuration {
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
