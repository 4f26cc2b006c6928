//! Serves a selection of skills, and makes it again when a catalog or the settings change.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{
    Agent, Failure, Incoming, Outcome, Plan, Profile, Released, ReplaceableAgent, StartHook, Turn,
};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::known::KnownSkills;
use super::known_store::{self, LoadAtStart, StoredCopy};
use super::selection::History;
use super::sources::{SourceChange, SourceEntry, SourceId};
use super::{AgentSettings, PublishError, PublishReport, Selection};
use crate::{SkillCatalog, Skills};

/// How long after a failure the known skills are stored again.
const SAVE_RETRY: Duration = Duration::from_secs(15);

/// What the owner of a [`Publication`] does each time that the agent is made.
pub trait PublishHooks: Send + 'static {
    /// Puts `skills` in `served`, inside any wrappers such as a price.
    fn serve(&self, skills: Skills, _report: &PublishReport, served: &ReplaceableAgent) {
        served.replace(skills);
    }

    /// The text that the log gets for `error`.
    fn describe(&self, error: PublishError) -> String {
        error.to_string()
    }
}

/// The handle by which a served agent's settings are changed.
#[derive(Clone)]
pub struct Publication(SourceAgent);

pub(super) struct PublicationState {
    sources: Vec<ServedSource>,
    /// The latest catalog of each source.
    catalogs: Vec<SkillCatalog>,
    settings: AgentSettings,
    pub(super) history: History,
    /// It is `None` until a server has opened its store.
    pub(super) stored: Option<StoredCopy>,
    /// Wakes the task that stores the known skills.
    pub(super) unsaved: Arc<Notify>,
    this: Weak<Mutex<Self>>,
    report: PublishReport,
    hooks: Box<dyn PublishHooks>,
    served: ReplaceableAgent,
}

struct ServedSource {
    id: SourceId,
    /// The task that follows it, if its skills may change.
    follower: Option<AbortOnDropHandle<()>>,
}

/// What an operator is told of one source.
#[derive(Clone, Debug)]
pub struct SourceSummary {
    /// What tells it from the agent's others.
    pub name: Arc<str>,
    /// Where its calls go, if it makes any.
    pub address: String,
    /// Whether it has yet to answer.
    pub is_pending: bool,
}

/// An [`Agent`] made of the skills of one or more sources. It follows the changes of those sources.
///
/// The processes and connections of its sources end when its last clone is dropped.
#[derive(Clone)]
pub struct SourceAgent {
    served: ReplaceableAgent,
    state: Arc<Mutex<PublicationState>>,
    _saving: Arc<AbortOnDropHandle<()>>,
}

/// Publishes each new catalog of the source that this task is the follower of.
async fn follow(
    state: Weak<Mutex<PublicationState>>,
    mut updates: BoxStream<'static, SkillCatalog>,
) {
    while let Some((catalog, state)) = updates.next().await.zip(state.upgrade()) {
        // Another replica may have met this source first. Without the store, what is known here
        // still withholds the new skills.
        if let Err(why) = known_store::refresh(&state).await {
            tracing::warn!("cannot read which skills are known: {why:?}");
        }
        let mut state = state.lock();
        // The source may just have been replaced.
        let is_this = |task: &AbortOnDropHandle<()>| task.as_ref().id() == tokio::task::id();
        if let Some(index) = state.sources.iter().position(|it| it.follower.iter().any(is_this)) {
            state.catalogs[index] = catalog;
            state.republish();
            state.unsaved.notify_one();
        }
    }
}

/// Keeps the store's copy of the known skills current.
async fn keep_saving(state: Arc<Mutex<PublicationState>>) {
    let unsaved = Arc::clone(&state.lock().unsaved);
    let mut has_failed = false;
    loop {
        tokio::select! {
            () = unsaved.notified() => {}
            () = sleep(SAVE_RETRY), if has_failed => {}
        }
        let saved = known_store::save(&state).await;
        has_failed = saved
            .inspect_err(|why| tracing::warn!("cannot store which skills are known yet: {why:?}"))
            .is_err();
    }
}

impl Publication {
    pub(super) fn new(
        sources: impl Iterator<Item = (SourceEntry, SkillCatalog)>,
        selection: Selection,
        hooks: Box<dyn PublishHooks>,
    ) -> Self {
        let served = ReplaceableAgent::new(Skills::new("", ""));
        let state = Arc::new_cyclic(|this| {
            Mutex::new(PublicationState {
                sources: Vec::new(),
                catalogs: Vec::new(),
                settings: AgentSettings::default(),
                history: History::default(),
                stored: None,
                unsaved: Arc::default(),
                this: this.clone(),
                report: PublishReport::default(),
                hooks,
                served: served.clone(),
            })
        });
        {
            let mut state = state.lock();
            state.set_sources(sources);
            state.serve(selection);
        }
        let _saving =
            Arc::new(AbortOnDropHandle::new(tokio::spawn(keep_saving(Arc::clone(&state)))));
        Self(SourceAgent { served, state, _saving })
    }

    /// The agent to serve.
    pub fn agent(&self) -> SourceAgent {
        self.0.clone()
    }

    /// What is published at present.
    pub fn report(&self) -> PublishReport {
        self.0.state.lock().report.clone()
    }

    /// Each source, in order.
    pub fn sources(&self) -> Vec<SourceSummary> {
        let state = self.0.state.lock();
        let summary = |(source, catalog): (&ServedSource, &SkillCatalog)| SourceSummary {
            name: source.id.name(),
            address: catalog.route.iter().map(|route| route.bulkhead.address()).collect(),
            is_pending: catalog.is_pending,
        };
        state.sources.iter().zip(&state.catalogs).map(summary).collect()
    }

    /// Takes away the credentials that these callers have at the source at `index`.
    pub fn remove_callers(&self, index: usize, names: &[String]) {
        let check = self.0.state.lock().catalogs[index].caller_check.clone();
        check.inspect(|check| check.remove_callers(names));
    }

    pub(super) fn source(&self, index: usize) -> (SourceId, SkillCatalog) {
        let state = self.0.state.lock();
        (state.sources[index].id, state.catalogs[index].clone())
    }

    pub(super) fn source_ids(&self) -> Vec<SourceId> {
        self.0.state.lock().sources.iter().map(|source| source.id).collect()
    }

    pub(super) fn history(&self) -> History {
        self.0.state.lock().history.clone()
    }

    pub(super) fn replace(
        &self,
        sources: impl Iterator<Item = (SourceEntry, SkillCatalog)>,
        selection: Selection,
        hooks: Box<dyn PublishHooks>,
    ) {
        let mut state = self.0.state.lock();
        state.set_sources(sources);
        let known = std::mem::take(&mut state.history.known);
        (state.settings, state.history) = (selection.settings, selection.history);
        state.history.known = known;
        state.hooks = hooks;
        // A catalog may have changed since the selection was made.
        state.republish();
        state.unsaved.notify_one();
    }
}

impl PublicationState {
    /// A source that is not among the new `sources` ends once its last call has.
    fn set_sources(&mut self, sources: impl Iterator<Item = (SourceEntry, SkillCatalog)>) {
        let served = self.sources.drain(..).zip(self.catalogs.drain(..));
        let mut served = Vec::from_iter(served.map(Some));
        for (SourceEntry { id, earlier, change }, catalog) in sources {
            let (source, catalog) = match change {
                SourceChange::Loaded(updates) => {
                    let follower = updates.map(|it| tokio::spawn(follow(self.this.clone(), it)));
                    (ServedSource { id, follower: follower.map(AbortOnDropHandle::new) }, catalog)
                }
                SourceChange::Kept(renewal) => {
                    renewal.into_iter().for_each(|renew| renew());
                    let kept = earlier.and_then(|index| served[index].take());
                    kept.expect("a served source is kept only once")
                }
            };
            self.sources.push(source);
            self.catalogs.push(catalog);
        }
    }

    /// Notes what the store holds, and publishes by `known` if that is news.
    pub(super) fn adopt(&mut self, stored: StoredCopy, known: Option<KnownSkills>) {
        self.stored = Some(stored);
        if let Some(known) = known.filter(|known| *known != self.history.known) {
            self.history.known = known;
            self.republish();
        }
    }

    /// Makes the agent again. Errors only go to the log, since the agent is already being served.
    fn republish(&mut self) {
        let (settings, history) = (self.settings.clone(), self.history.clone());
        let before = self.serve(Selection::lenient(settings, history, &self.catalogs));
        let (name, report) = (&self.settings.name, &self.report);
        let warnings = report.warnings.iter().filter(|it| !before.warnings.contains(it));
        warnings.for_each(|warning| tracing::warn!("{warning:?}"));
        let (published, left_out) = (report.published.len(), report.left_out());
        if (published, left_out) != (before.published.len(), before.left_out()) {
            tracing::info!("{name} now has {published} skills published, and {left_out} left out");
        }
        if !report.new_skills().eq(before.new_skills())
            && let Some(notice) = report.new_skills_notice()
        {
            tracing::warn!("skills of {name} are {}", notice.escape_debug());
        }
    }

    /// Puts `selection` in force, and returns the report of the one before.
    fn serve(&mut self, selection: Selection) -> PublishReport {
        let Selection { settings, history, mut profile, skills, problems, mut report } = selection;
        if self.catalogs.iter().any(|catalog| catalog.origin.is_some()) {
            profile.attach::<Arc<dyn StartHook>>(Arc::new(LoadAtStart(self.this.clone())));
        }
        let mut skills = skills.into_iter().fold(Skills::from(profile), Skills::skill);
        skills.set_absent(report.absent(), report.is_pending);
        if let Some(upstream) = self.catalogs.iter().find_map(|it| it.upstream.clone()) {
            skills.set_upstream(upstream);
        }
        self.hooks.serve(skills, &report, &self.served);
        let describe = |problem| self.hooks.describe(problem);
        problems.errors.into_iter().for_each(|error| tracing::warn!("{:?}", describe(error)));
        report.warnings.extend(problems.warnings.into_iter().map(describe));
        (self.settings, self.history) = (settings, history);
        std::mem::replace(&mut self.report, report)
    }
}

impl SourceAgent {
    /// The ids of the skills that are not published at present, because they have effects.
    pub fn withheld(&self) -> Vec<String> {
        self.state.lock().report.withheld().map(str::to_owned).collect()
    }

    /// The ids of the skills that are not published at present, because they have appeared in a source
    /// that is restricted one by one. Those from before a restart are found when the server starts.
    pub fn withheld_as_new(&self) -> Vec<String> {
        self.state.lock().report.new_skills().map(str::to_owned).collect()
    }
}

impl Agent for SourceAgent {
    fn profile(&self) -> Profile {
        self.served.profile()
    }

    fn revision(&self) -> u64 {
        self.served.revision()
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        self.served.plan(incoming)
    }

    fn run(&self, turn: Turn) -> impl Future<Output = Result<Outcome, Failure>> + Send {
        self.served.run(turn)
    }

    fn release(&self, task: Released) -> impl Future<Output = ()> + Send {
        self.served.release(task)
    }
}

impl fmt::Debug for SourceAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceAgent").finish_non_exhaustive()
    }
}
