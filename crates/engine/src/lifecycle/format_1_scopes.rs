//! Finds the scopes of tasks from stored format 1, which recorded neither scopes nor skills.
//!
//! Only the agents know the scopes, so the store's migration just marks each task. Before a server
//! takes calls, it plans each marked task's messages again, and looks up the task's skills in the
//! audit trail. A task keeps its mark until its scopes are stored, so a kill loses nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Metadata, Role};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::Engine;
use super::authorize::plan_catching_panic;
use crate::agent::PlanStep;
use crate::audit::AuditedSkills;
use crate::ext::*;
use crate::log::fold_all;
use crate::store::{ScopeChange, StoreError, StoredTask};
use crate::{AnyAgent, Caller, Incoming, Scopes};

const BATCH: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// After this time, every replica of the earlier release has lost its lease and stopped writing.
const LAST_OLD_WRITE: Duration = Duration::from_secs(15);

/// All the scopes of each agent whose marked tasks have been examined.
#[derive(Default)]
pub(super) struct Format1Scopes(RwLock<HashMap<Arc<str>, Scopes>>);

/// The scopes that an agent's skills need now.
struct SkillScopes {
    by_skill: HashMap<String, Scopes>,
    all: Scopes,
}

impl Format1Scopes {
    /// Adds to `granted` the marks of the tasks that those scopes are enough for.
    ///
    /// A task of an unknown skill needs every scope of its agent. A skill that is no longer offered
    /// may have needed any scope at all, so its task is shown only if the agent has no scopes.
    pub(super) fn with_marks(&self, agent: &str, mut granted: Scopes) -> Scopes {
        if let Some(all) = self.0.read().get(agent).filter(|all| granted.covers(all)) {
            granted.extend(&Scopes::from_stored(Scopes::UNKNOWN));
            if all.is_empty() {
                granted.extend(&Scopes::from_stored(Scopes::UNLISTED));
            }
        }
        granted
    }
}

impl Engine {
    /// Examines the marked tasks now, and again whenever an agent's skills change.
    pub(super) async fn start_finding_scopes(&self) {
        let (start, examined) = (Instant::now(), Arc::new(Mutex::new(None)));
        let job = move |engine: Self| {
            let examined = Arc::clone(&examined);
            async move {
                let agents = engine.0.agents.load_full();
                let revisions = agents.iter().map(|(name, it)| (name.clone(), it.revision()));
                let revisions = BTreeMap::from_iter(revisions);
                let is_alone = engine.cluster().is_none() || start.elapsed() > LAST_OLD_WRITE;
                let now = Some((revisions, is_alone));
                if *examined.lock() != now {
                    match engine.find_scopes().await {
                        Ok(()) => *examined.lock() = now,
                        Err(error) => tracing::debug!(%error, "finding tasks' scopes is put off"),
                    }
                }
                POLL_INTERVAL
            }
        };
        job(self.clone()).await;
        self.run_periodically(self.0.draining.clone(), job);
    }

    async fn find_scopes(&self) -> Result<(), StoreError> {
        let (store, mut audited) = (&*self.0.store, AuditedSkills::new());
        let mut by_agent: HashMap<Arc<str>, SkillScopes> = HashMap::default();
        let (mut before, mut unresolved) = (i64::MAX.cast_unsigned(), 0_u64);
        loop {
            let tasks = store.unscoped(before, BATCH, BATCH_BYTES).await?;
            let Some(oldest) = tasks.last().map(|task| task.head.id.key) else { break };
            if before == i64::MAX.cast_unsigned() {
                tracing::info!("finding the scopes of the tasks from stored format 1");
            }
            audited.read(store, oldest..=tasks[0].head.id.key).await?;
            let mut changes = Vec::new();
            for task in tasks {
                let Ok(agent) = &self.agent(&task.head.agent) else { continue };
                let skill_scopes = by_agent
                    .entry(task.head.agent.clone())
                    .or_insert_with(|| SkillScopes::of(agent));
                let (key, from) = (task.head.id.key, task.head.scopes.clone());
                let to = skill_scopes.needed_by(agent, task, audited.take(key));
                unresolved += u64::from(to != to.unmarked() && !skill_scopes.all.is_empty());
                changes.extend((to != from).then_some(ScopeChange { key, from, to }));
            }
            if !changes.is_empty() {
                store.rescope(changes).await?;
            }
            before = oldest;
        }
        if unresolved > 0 {
            tracing::warn!(
                "{unresolved} tasks from stored format 1 are of skills that are not offered now or \
                 cannot be told, so their callers may not see them; the console shows them"
            );
        }
        let all = by_agent.into_iter().map(|(agent, skill_scopes)| (agent, skill_scopes.all));
        *self.0.format_1_scopes.0.write() = all.collect();
        Ok(())
    }
}

impl SkillScopes {
    fn of(agent: &AnyAgent) -> Self {
        let profile = agent.profile();
        let skills = profile.skills.into_iter();
        let by_skill: HashMap<_, _> =
            skills.map(|it| (it.card.id, Scopes::of(it.policy.required_scopes()))).collect();
        let mut all = Scopes::of(&profile.configured_scopes);
        by_skill.values().for_each(|scopes| all.extend(scopes));
        Self { by_skill, all }
    }

    /// The scopes that `task` needs, given the skills that the audit trail records for it.
    fn needed_by(&self, agent: &AnyAgent, task: StoredTask, mut audited: Vec<String>) -> Scopes {
        let (mut needed, caller) = (task.head.scopes.unmarked(), task.head.owner.clone());
        let (caller, metadata) = (Caller::without_scopes(caller), Metadata::new());
        let mut is_known = !audited.is_empty();
        audited.retain(|skill| self.by_skill.get(skill).map(|it| needed.extend(it)).is_none());
        // A damaged task must not hold up the rest.
        let history = fold_all(task).map(|task| task.history).unwrap_or_default();
        for (index, message) in history.iter().filter(|it| it.role == Role::User).enumerate() {
            let incoming = Incoming::new(message, &metadata, &caller);
            let Ok(plan) = plan_catching_panic(agent, &incoming) else { continue };
            if matches!(plan.step, PlanStep::Run | PlanStep::Ask(_)) {
                needed.extend(&Scopes::of(plan.policy.required_scopes()));
                is_known |= index == 0;
                // A plan that names no skill covers the whole agent.
                audited.retain(|skill| plan.skill().is_some_and(|planned| planned != skill));
            }
        }
        if !audited.is_empty() {
            needed.extend(&Scopes::from_stored(Scopes::UNLISTED));
        } else if !is_known {
            needed.extend(&Scopes::from_stored(Scopes::UNKNOWN));
        }
        needed
    }
}
