//! The `upstream` source: another A2A agent, behind Duta's own record and card.

mod address_redactor;
mod card;
mod connection;
mod delegation;
mod errors;
mod forward;
mod outcome;
mod plan;
mod relay;
mod relayed_artifacts;
mod settings;
mod source;
mod stored_result;

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Released, Turn};
use duta_skills::publish::CardSettings;

use connection::UpstreamConnection;
use forward::Bookmark;
use plan::ParsedCallMemo;
pub use source::{ConnectedUpstream, Upstream, UpstreamExt};

/// An [`Agent`] that passes each message on to another agent, and relays what comes of it.
#[derive(Clone)]
pub struct UpstreamAgent {
    upstream: Arc<UpstreamConnection>,
    /// Whether the upstream's work has effects, and who may start it.
    policy: Policy,
    /// Overrides what the upstream's own card says.
    card: Arc<CardSettings>,
}

impl Agent for UpstreamAgent {
    fn profile(&self) -> Profile {
        let (agent, policy) = (&self.upstream.settings.agent, &self.policy);
        let mut profile = match self.upstream.cached() {
            Some(connection) => card::profile(
                connection.client.card(),
                &connection.addresses,
                &self.upstream.settings.redactor,
                policy,
            ),
            None => card::placeholder(agent, policy),
        };
        // Many agents take more than their cards list, so the upstream is the judge of that.
        profile.checks_modes = false;
        self.card.apply(&mut profile);
        profile
    }

    fn revision(&self) -> u64 {
        self.upstream.revision()
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        plan::plan(&self.upstream, &self.policy, incoming)
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let read = turn.take_carried().map(|ParsedCallMemo(memo)| memo);
        turn.redact(Arc::clone(&self.upstream.settings.redactor));
        let (mut has_delivered, relayed) = (false, turn.take_relayed_task());
        let mut span = turn.start_client_span("upstream");
        span.set_peer(&self.upstream.settings.url);
        let outcome =
            span.end(relay::run(&self.upstream, &turn, relayed, &mut has_delivered).await)?;
        // Fields that the upstream never took must not hide, from a rule, those that it has.
        let earlier = turn.memo().filter(|memo| memo.is_object()).cloned();
        Ok(outcome.or_remembering(read.filter(|_| has_delivered).or(earlier)))
    }

    async fn release(&self, task: Released) {
        let bookmark =
            task.bookmark().and_then(|stored| Bookmark::read(stored, &self.upstream.settings));
        if let Some(bookmark) = bookmark {
            let auditor = task.auditor();
            task.report_cancel(self.upstream.cancel(&bookmark.task, task.caller(), auditor).await);
        }
    }
}
