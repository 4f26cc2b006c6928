//! Gives a server that is running the agents and settings of another [`Server`].

use duta_engine::{EngineSettings, StartContext};
use duta_net::Connector;
use duta_server::{NextState, Service, ServiceExt};

use crate::{Server, ServerError};

/// A change of all but a server's listeners and store. It has been checked, so applying it cannot fail.
pub struct ServerUpdate {
    service: Service,
    next: NextState,
    engine: EngineSettings,
    connector: Connector,
}

impl ServerUpdate {
    /// Checks `server` as the next form of `service`. The running agents that `keeps` is true of are
    /// served beside those of `server`.
    pub fn prepare(
        mut server: Server,
        service: &Service,
        keeps: impl Fn(&str) -> bool,
    ) -> Result<Self, ServerError> {
        let state = service.state();
        let kept = state.agents().filter(|(name, _)| keeps(name));
        server.agents.extend(kept.map(|(name, agent)| (name.clone(), agent.clone())));
        // The one in use has connections that are worth keeping.
        let connector = state.connector().filter(|in_use| *in_use.egress() == server.egress);
        let connector = connector.map_or_else(|| server.connector(), Ok)?;
        let engine = server.engine_settings(&connector, service.keys());
        let next = state.next(server.settings, &server.agents)?;
        Ok(Self { service: service.clone(), next, engine, connector })
    }

    /// Where the agent of this `name` will be served.
    pub fn start_context(&self, name: &str) -> StartContext {
        let engine = self.service.engine();
        self.next.state().start_context(name, engine.store(), engine.has_audit_trail())
    }

    /// Puts the change in force. Requests and turns that are under way end as they began.
    pub fn apply(self) {
        self.service.engine().reconfigure(self.engine);
        self.service.replace_state(self.next, self.connector);
    }
}
