//! What operators are told of the configuration: whether it is in force, and how its sources loaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_types::Timestamp;

/// The files are looked at several times within this, unless a reload is under way.
const READ_PERIOD: Duration = Duration::from_secs(3);

/// How the configuration stands.
#[derive(Clone, Debug, Default)]
pub struct ConfigStatus {
    /// When a reload was last tried.
    pub reloaded: Option<Timestamp>,
    /// All that the files held at this time has been tried. `None` if they are not watched.
    pub read: Option<Instant>,
    /// What is not in force, and why.
    pub failure: Option<String>,
    /// How many reloads have failed.
    pub failures: u64,
    /// The keys whose changes are not in force until a restart.
    pub awaiting_restart: Vec<String>,
    /// The sources of all agents.
    pub sources: Vec<SourceStatus>,
}

impl ConfigStatus {
    pub(crate) fn is_reloading(&self) -> bool {
        self.read.is_some_and(|read| read.elapsed() > READ_PERIOD)
    }
}

/// One source of the configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceStatus {
    /// Its agent.
    pub agent: Arc<str>,
    /// What tells it from that agent's other sources.
    pub name: Arc<str>,
    /// Where it is. This is empty for a source that calls nothing, or has not loaded.
    pub address: String,
    /// Whether it has loaded in some form, so that it has skills to offer.
    pub is_loaded: bool,
    /// Why it has not loaded, or why the form that is served may not be its latest.
    pub problem: Option<String>,
}
