//! The `upstream` source: another A2A agent, behind Duta's own record and card.

mod admission;
mod card;
mod ending;
mod fault;
mod forward;
mod link;
mod mirror;
mod onward;
mod relay;
mod source;
mod veil;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_client::ClientBuilder;
use duta_client::oauth::Delegation;
use duta_engine::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Released, Turn};
use duta_skills::publish::CardSettings;
use duta_trust::secrets::Redactor;
use duta_types::{Error, ErrorKind, hops};
use url::Url;

use admission::Read;
use forward::Bookmark;
use link::Link;
pub use source::{ConnectedUpstream, Upstream};

/// How to reach an upstream.
struct Options {
    /// Its address, or its card's.
    url: Url,
    /// A client of it, with its credentials.
    client: ClientBuilder,
    /// How to call it in each caller's name, if not in Duta's own.
    delegation: Option<Arc<Delegation>>,
    /// Hides those credentials in what it says.
    redactor: Arc<Redactor>,
    /// The name of the agent that stands in front of it.
    agent: String,
    /// How many agents may have passed a message on before this one.
    max_hops: u32,
    /// How long a running task waits for an upstream that cannot be reached.
    reconnect_timeout: Duration,
}

/// An [`Agent`] that passes each message on to another agent, and relays what comes of it.
#[derive(Clone)]
pub struct UpstreamAgent {
    link: Arc<Link>,
    /// Whether the upstream's work has effects, and who may start it.
    policy: Policy,
    /// Goes before what the upstream's own card says.
    card: Arc<CardSettings>,
}

impl Agent for UpstreamAgent {
    fn profile(&self) -> Profile {
        let (agent, policy) = (&self.link.options.agent, &self.policy);
        let mut profile = match self.link.known() {
            Some(connection) => card::profile(
                connection.client.card(),
                &connection.veil,
                &self.link.options.redactor,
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
        self.link.revision()
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let (policy, max_hops) = (&self.policy, &self.link.options.max_hops);
        if hops::of(incoming.message(), incoming.request_metadata()) >= *max_hops {
            return Plan::refuse(Error::new(
                ErrorKind::UnsupportedOperation,
                hops::refusal(max_hops),
            ));
        }
        if let Some(why) = onward::circling(&self.link.options, incoming.caller()) {
            return Plan::refuse(Error::new(ErrorKind::UnsupportedOperation, why));
        }
        admission::plan(&self.link, policy, incoming)
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let read = turn.take_carried().map(|Read(memo)| memo);
        turn.redact(Arc::clone(&self.link.options.redactor));
        let mut has_delivered = false;
        let mut span = turn.calling("upstream");
        span.set_peer(&self.link.options.url);
        let outcome = span.end(relay::run(&self.link, &turn, &mut has_delivered).await)?;
        // Fields that the upstream never took must not hide, from a rule, those that it has.
        let earlier = turn.memo().filter(|memo| memo.is_object()).cloned();
        Ok(outcome.or_remembering(read.filter(|_| has_delivered).or(earlier)))
    }

    async fn release(&self, task: Released) {
        let bookmark =
            task.bookmark().and_then(|stored| Bookmark::read(stored, &self.link.options));
        if let Some((bookmark, witness)) = bookmark.zip(task.witness().cloned()) {
            task.report_cancel(self.link.cancel(&bookmark.task, task.caller(), witness).await);
        }
    }
}

impl fmt::Debug for UpstreamAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamAgent")
            .field("name", &self.link.options.agent)
            .finish_non_exhaustive()
    }
}
