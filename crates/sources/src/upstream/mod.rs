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
mod veil;

use std::sync::Arc;
use std::time::Duration;

use duta_client::oauth::Delegation;
use duta_client::{ClientBuilder, ClientError};
use duta_engine::ext::*;
use duta_engine::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Released, Turn};
use duta_trust::secrets::Redactor;
use duta_types::{Error, ErrorKind, hops};
use url::Url;

use admission::Read;
use forward::Bookmark;
use link::Link;

/// How to reach an upstream.
pub struct Options {
    /// Its address, or its card's.
    pub url: Url,
    /// A client of it, with its credentials.
    pub client: ClientBuilder,
    /// How to call it in each caller's name, if not in Duta's own.
    pub delegation: Option<Arc<Delegation>>,
    /// Hides those credentials in what it says.
    pub redactor: Arc<Redactor>,
    /// The name of the agent that stands in front of it.
    pub agent: String,
    /// How many agents may have passed a message on before this one.
    pub max_hops: u32,
    /// How long a running task waits for an upstream that cannot be reached.
    pub patience: Duration,
}

/// How an upstream is offered.
pub struct Terms {
    /// Whether its work has effects, and who may start it.
    pub policy: Policy,
    /// Has the last word on each profile that is made from its card.
    pub adjust: Box<dyn Fn(&mut Profile) + Send + Sync>,
}

/// An agent that passes each message on to another, and relays what comes of it.
#[derive(Clone)]
pub struct Upstream(Arc<Link>, Arc<Terms>);

impl Upstream {
    /// Reads the upstream's card, and goes on doing so now and then. The error, if there is one, is
    /// why that has not worked yet.
    pub async fn start(mut options: Options, terms: Terms) -> (Self, Option<ClientError>) {
        options.client = options.client.reconnect_for(options.patience);
        let link = Arc::new(Link::new(options));
        let error = link.connection().await.err();
        tokio::spawn(Link::keep_current(Arc::downgrade(&link)));
        (Self(link, terms.into()), error)
    }

    /// The same upstream over the same connection, on other terms.
    pub fn on_terms(&self, terms: Terms) -> Self {
        Self(Arc::clone(&self.0), terms.into())
    }
}

impl Agent for Upstream {
    fn profile(&self) -> Profile {
        let (agent, Terms { policy, adjust }) = (&self.0.options.agent, &*self.1);
        let mut profile = match self.0.known() {
            Some(connection) => card::profile(
                connection.client.card(),
                &connection.veil,
                &self.0.options.redactor,
                policy,
            ),
            None => card::placeholder(agent, policy),
        };
        // Many agents take more than their cards list, so the upstream is the judge of that.
        profile.checks_modes = false;
        adjust(&mut profile);
        profile
    }

    fn revision(&self) -> u64 {
        self.0.revision()
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        let (policy, max_hops) = (&self.1.policy, &self.0.options.max_hops);
        if hops::of(incoming.message(), incoming.request_metadata()) >= *max_hops {
            return Plan::refuse(Error::new(
                ErrorKind::UnsupportedOperation,
                hops::refusal(max_hops),
            ));
        }
        if let Some(why) = onward::circling(&self.0.options, incoming.caller()) {
            return Plan::refuse(Error::new(ErrorKind::UnsupportedOperation, why));
        }
        admission::plan(&self.0, policy, incoming)
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let read = turn.take_carried().map(|Read(memo)| memo);
        turn.redact(Arc::clone(&self.0.options.redactor));
        let mut has_delivered = false;
        let mut span = turn.start_client_span("upstream");
        span.set_peer(&self.0.options.url);
        let outcome = span.end(relay::run(&self.0, &turn, &mut has_delivered).await)?;
        // Fields that the upstream never took must not hide, from a rule, those that it has.
        let earlier = turn.memo().filter(|memo| memo.is_object()).cloned();
        Ok(outcome.or_remembering(read.filter(|_| has_delivered).or(earlier)))
    }

    async fn release(&self, task: Released) {
        let bookmark = task.bookmark().and_then(|stored| Bookmark::read(stored, &self.0.options));
        if let Some((bookmark, witness)) = bookmark.zip(task.witness().cloned()) {
            task.report_cancel(self.0.cancel(&bookmark.task, task.caller(), witness).await);
        }
    }
}
