//! The `upstream` source: another A2A agent, behind Duta's own record and card.

mod card;
mod fault;
mod forward;
mod link;
mod mirror;
mod relay;
mod veil;

use std::sync::Arc;
use std::time::Duration;

use duta_client::{ClientBuilder, ClientError};
use duta_engine::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Released, Turn};
use duta_types::{Error, ErrorKind};
use url::Url;

use forward::Bookmark;
use link::Link;

/// How to reach an upstream, and how to show it.
pub struct Options {
    /// Its address, or its card's.
    pub url: Url,
    /// A client of it, with its credentials.
    pub client: ClientBuilder,
    /// The name of the agent that stands in front of it.
    pub agent: String,
    /// Whether its work has effects, and who may start it.
    pub policy: Policy,
    /// How many agents may have passed a message on before this one.
    pub max_hops: u32,
    /// How long a running task waits for an upstream that cannot be reached.
    pub patience: Duration,
    /// Has the last word on each profile that is made from its card.
    pub adjust: Box<dyn Fn(&mut Profile) + Send + Sync>,
}

/// An agent that passes each message on to another, and relays what comes of it.
pub struct Upstream(Arc<Link>);

impl Upstream {
    /// Reads the upstream's card, and goes on doing so now and then. The error, if there is one, is
    /// why that has not worked yet.
    pub async fn start(mut options: Options) -> (Self, Option<ClientError>) {
        options.client = options.client.reconnect_for(options.patience);
        let link = Arc::new(Link::new(options));
        let error = link.connection().await.err();
        tokio::spawn(Link::keep_current(Arc::downgrade(&link)));
        (Self(link), error)
    }
}

impl Agent for Upstream {
    fn profile(&self) -> Profile {
        let Options { agent, policy, adjust, .. } = &self.0.options;
        let mut profile = match self.0.known() {
            Some(connection) => card::profile(connection.client.card(), &connection.veil, policy),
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
        let Options { policy, max_hops, .. } = &self.0.options;
        if forward::hops(incoming.message(), incoming.request_metadata()) >= *max_hops {
            let message = format!(
                "the message has reached the hop limit of {max_hops} agents \
                 (limits.max_delegation_depth); they may be forwarding to each other in a loop"
            );
            return Plan::refuse(Error::new(ErrorKind::UnsupportedOperation, message));
        }
        Plan::run(policy.clone()).able_to_resume()
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        relay::run(&self.0, &turn).await
    }

    async fn release(&self, task: Released) {
        let bookmark = task.bookmark().and_then(|stored| Bookmark::read(stored, &self.0.options));
        if let Some(bookmark) = bookmark {
            self.0.cancel(&bookmark.task).await;
        }
    }
}
