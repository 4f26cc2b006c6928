//! What the user gives a run: its options, and an observer of its progress.

use std::time::Duration;

use duta_client::ClientBuilder;
use duta_types::{AgentInterface, Binding, Version};

/// The longest wait for a call that starts no work.
const MAX_CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// What to check, and how far to go.
#[derive(Debug)]
pub struct CheckOptions {
    /// The agent, with the user's credentials.
    pub agent: ClientBuilder,
    /// Whether those credentials include a sign-in.
    pub is_signed_in: bool,
    /// The agent, with another caller's credentials.
    pub second_caller: Option<ClientBuilder>,
    /// What to send in place of an example from the card.
    pub message: Option<String>,
    /// The skill whose example to send, or that `message` calls.
    pub skill: Option<String>,
    /// The bindings to call. An empty list means all of them.
    pub bindings: Vec<Binding>,
    /// The only version to call, or `None` for all.
    pub version: Option<Version>,
    /// Whether to read the card and call nothing.
    pub is_card_only: bool,
    /// Whether skills with effects may be called with their examples, and all checks run on any agent.
    pub allows_effects: bool,
    /// The time limit of the whole run, cleanup included.
    pub timeout: Duration,
}

impl CheckOptions {
    /// The default time limit of a run.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

    /// Options that run every check on `agent`, as an anonymous caller.
    pub fn new(agent: ClientBuilder) -> Self {
        Self {
            agent,
            is_signed_in: false,
            second_caller: None,
            message: None,
            skill: None,
            bindings: Vec::new(),
            version: None,
            is_card_only: false,
            allows_effects: false,
            timeout: Self::DEFAULT_TIMEOUT,
        }
    }

    pub(crate) fn wants(&self, interface: &AgentInterface) -> bool {
        interface.wire().is_none_or(|(binding, version)| {
            self.version.is_none_or(|it| it == version)
                && (self.bindings.is_empty() || self.bindings.contains(&binding))
        })
    }

    /// The longest wait for a message's work.
    pub(crate) fn work_timeout(&self) -> Duration {
        self.timeout / 4
    }

    pub(crate) fn call_timeout(&self) -> Duration {
        self.work_timeout().min(MAX_CALL_TIMEOUT)
    }

    /// The part of the time that is kept for cleaning up.
    pub(crate) fn cleanup_timeout(&self) -> Duration {
        (self.timeout / 10).min(MAX_CALL_TIMEOUT)
    }
}

/// Shows a run's progress to the user, and redacts the user's secrets.
pub trait CheckObserver {
    /// Says what will be sent. It is called before the first message.
    fn announce(&self, text: &str);
    /// Says what the run is doing now.
    fn progress(&self, text: &str);
    /// Removes the user's secrets from `text`, since an agent may have repeated them.
    fn redact(&self, text: &str) -> String;
}
