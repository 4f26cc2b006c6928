//! Finding the scopes of tasks from format 1, which recorded neither scopes nor skills.
//!
//! The store's migration cannot know them, since only the agents do, so it marks each task. Before a
//! server takes calls, it has each marked task's messages planned anew, and looks up its skills in
//! the audit trail. A task keeps its mark until the scopes are stored, so a kill loses nothing.

use std::sync::Arc;
use std::time::Duration;

use duta_types::{Metadata, Role};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::Engine;
use super::verdict::plan;
use crate::agent::Step;
use crate::audit::AuditedSkills;
use crate::log::fold;
use crate::store::{ScopeChange, StoreError, StoredTask};
use crate::{AnyAgent, Caller, Incoming, Scopes};

const BATCH: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;
const WATCH: Duration = Duration::from_secs(1);
/// By then the lease of each replica of the earlier release has ended, and with it its writing.
const LAST_OLD_WRITE: Duration = Duration::from_secs(15);

/// All the scopes of each agent whose marked tasks have been examined.
#[derive(Default)]
pub(super) struct Format1Scopes(RwLock<HashMap<Arc<str>, Scopes>>);

/// The scopes that an agent's skills need now.
struct Offered {
    by_skill: HashMap<String, Scopes>,
    all: Scopes,
}

impl Format1Scopes {
    /// `granted`, with the marks of the tasks that it is enough for.
    ///
    /// A task of an unknown skill needs every scope of its agent. A skill that is not offered may
    /// have needed any other, so its task is shown only where the agent has no scopes at all.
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
        let chore = move |engine: Self| {
            let examined = Arc::clone(&examined);
            async move {
                let revisions = Vec::from_iter(engine.0.agents.values().map(AnyAgent::revision));
                let is_alone = engine.cluster().is_none() || start.elapsed() > LAST_OLD_WRITE;
                let now = Some((revisions, is_alone));
                if *examined.lock() != now {
                    match engine.find_scopes().await {
                        Ok(()) => *examined.lock() = now,
                        Err(error) => tracing::debug!(%error, "finding tasks' scopes is put off"),
                    }
                }
                WATCH
            }
        };
        chore(self.clone()).await;
        self.repeat(self.0.draining.clone(), chore);
    }

    async fn find_scopes(&self) -> Result<(), StoreError> {
        let (store, mut audited) = (&*self.0.store, AuditedSkills::new());
        let mut offers: HashMap<Arc<str>, Offered> = HashMap::default();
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
                let Some(agent) = self.0.agents.get(&task.head.agent) else { continue };
                let offered =
                    offers.entry(task.head.agent.clone()).or_insert_with(|| Offered::by(agent));
                let (key, from) = (task.head.id.key, task.head.scopes.clone());
                let to = offered.needed_by(agent, task, audited.take(key));
                unresolved += u64::from(to != to.unmarked() && !offered.all.is_empty());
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
        let all = offers.into_iter().map(|(agent, offered)| (agent, offered.all));
        *self.0.format_1_scopes.0.write() = all.collect();
        Ok(())
    }
}

impl Offered {
    fn by(agent: &AnyAgent) -> Self {
        let profile = agent.profile();
        let skills = profile.skills.into_iter();
        let by_skill: HashMap<_, _> =
            skills.map(|it| (it.card.id, Scopes::of(it.policy.required_scopes()))).collect();
        let mut all = Scopes::of(&profile.configured_scopes);
        by_skill.values().for_each(|scopes| all.extend(scopes));
        Self { by_skill, all }
    }

    /// What `task` needs, given the skills that the audit trail has for it.
    fn needed_by(&self, agent: &AnyAgent, task: StoredTask, mut audited: Vec<String>) -> Scopes {
        let (mut needed, caller) = (task.head.scopes.unmarked(), task.head.owner.clone());
        let (caller, metadata) = (Caller::bare(caller), Metadata::new());
        let mut is_known = !audited.is_empty();
        audited.retain(|skill| self.by_skill.get(skill).map(|it| needed.extend(it)).is_none());
        // A damaged task must not hold up the rest.
        let history = fold(task, u64::MAX).map(|(task, _)| task.history).unwrap_or_default();
        for (index, message) in history.iter().filter(|it| it.role == Role::User).enumerate() {
            let incoming = Incoming {
                message,
                metadata: &metadata,
                caller: &caller,
                memo: None,
                extensions: &[],
                bookmark: None,
                resumed: false,
                has_job: false,
                wants_input: false,
            };
            let Ok(plan) = plan(agent, &incoming) else { continue };
            if matches!(plan.step, Step::Run | Step::Ask(_)) {
                needed.extend(&Scopes::of(plan.policy.required_scopes()));
                is_known |= index == 0;
                // A plan that names no skill speaks for the whole agent.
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
