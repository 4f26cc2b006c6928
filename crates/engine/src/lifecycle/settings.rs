//! What an engine runs and within which limits, and changing that while it runs.

use std::sync::Arc;

use arc_swap::Guard;
use duta_types::{Error, ErrorKind, TaskState};
use foldhash::HashMap;

use super::Engine;
use crate::store::{StoreError, TaskSearch};
use crate::{AnyAgent, TaskLimits, WebhookClient};

const AGENT_REMOVED: &str =
    "The server's operator has removed this agent, so the task cannot go on.";

/// All that can change while an engine runs.
#[derive(Default)]
pub struct EngineSettings {
    /// The agents, each with its name.
    pub agents: Vec<(Arc<str>, AnyAgent)>,
    /// The limits.
    pub limits: TaskLimits,
    /// `None` turns webhooks off.
    pub webhook_client: Option<WebhookClient>,
}

impl Engine {
    /// Puts `settings` in force. A turn that is running ends with the agent that began it. Whether
    /// there is an audit trail does not change.
    pub fn reconfigure(&self, mut settings: EngineSettings) {
        settings.limits.audit = self.has_audit_trail();
        let mut removed = Vec::from_iter(self.0.agents.load().keys().cloned());
        removed.retain(|old| settings.agents.iter().all(|(name, _)| name != old));
        self.apply(settings);
        let engine = self.clone();
        tokio::spawn(self.0.draining.clone().run_until_cancelled_owned(async move {
            let failures = &engine.0.upkeep;
            failures.report("resuming webhooks", engine.resume_webhooks().await);
            for agent in removed {
                let failed = engine.fail_waiting_tasks(agent).await;
                failures.report("ending the tasks of a removed agent", failed);
            }
        }));
    }

    pub(super) fn apply(&self, EngineSettings { agents, limits, webhook_client }: EngineSettings) {
        let inner = &*self.0;
        inner.memory.resize(limits.max_in_flight);
        inner.idle_tasks.resize(inner.memory.load().capacity / 8);
        let overall = limits.max_total_running.max(limits.max_running);
        inner.running.set_limits(limits.max_running, overall);
        inner.streams.set_limits(limits.max_streams, usize::MAX);
        inner.backlog.set_limits(limits.max_webhook_backlog, usize::MAX);
        inner.delivery_limits.resize(limits.max_deliveries_per_host);
        inner.limits.store(limits.into());
        inner.webhook_client.store(webhook_client.map(Arc::new));
        inner.agents.store(HashMap::from_iter(agents).into());
    }

    pub(crate) fn limits(&self) -> Guard<Arc<TaskLimits>> {
        self.0.limits.load()
    }

    pub(super) fn agent(&self, name: &str) -> Result<AnyAgent, Error> {
        let missing =
            || Error::new(ErrorKind::InvalidParams, format!("there is no agent {name:?}"));
        self.0.agents.load().get(name).cloned().ok_or_else(missing)
    }

    /// Fails the tasks that wait on an agent which is gone, since nobody could answer them.
    async fn fail_waiting_tasks(&self, agent: Arc<str>) -> Result<(), StoreError> {
        for state in [TaskState::InputRequired, TaskState::AuthRequired] {
            let mut search = TaskSearch {
                agents: vec![Arc::clone(&agent)],
                agent: Some(Arc::clone(&agent)),
                state: Some(state),
                ..self.bounded_search()
            };
            // A later reload may have brought the agent back.
            while self.agent(&agent).is_err() {
                let page = self.0.store.search(search.clone()).await?;
                let ids = Vec::from_iter(page.tasks.iter().map(|task| task.id));
                self.stop_waiting(&ids, |_, _| Some(AGENT_REMOVED.to_owned())).await;
                let Some(next) = page.next else { break };
                search.after = Some(next);
            }
        }
        Ok(())
    }
}
