//! Serves a selection of skills, and makes it again when a catalog or the settings change.

use std::borrow::Cow;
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
use super::transform::prepare_catalog;
use super::{AgentSettings, PublishError, PublishReport, Selection};
use crate::{CredentialRenewal, LoadContext, LoadedSource, SkillCatalog, Skills, Source};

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

/// The sources of one agent, loaded but not yet served.
pub struct LoadedSources {
    kinds: Vec<&'static str>,
    catalogs: Vec<SkillCatalog>,
    updates: Vec<Option<BoxStream<'static, SkillCatalog>>>,
}

/// A change to one of a served agent's sources, which has been checked and is not yet in force.
pub struct SourceChange {
    index: usize,
    step: SourceStep,
}

enum SourceStep {
    Renew(CredentialRenewal),
    Replace(Box<LoadedSource>),
}

/// The handle by which a served agent's settings are changed.
#[derive(Clone)]
pub struct Publication(SourceAgent);

pub(super) struct PublicationState {
    kinds: Vec<&'static str>,
    catalogs: Vec<SkillCatalog>,
    /// For each source whose skills may change, the task that follows it.
    followers: Vec<Option<AbortOnDropHandle<()>>>,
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

/// An [`Agent`] made of the skills of one or more sources. It follows the changes of those sources.
///
/// The processes and connections of its sources end when its last clone is dropped.
#[derive(Clone)]
pub struct SourceAgent {
    served: ReplaceableAgent,
    state: Arc<Mutex<PublicationState>>,
    _saving: Arc<AbortOnDropHandle<()>>,
}

impl LoadedSources {
    /// Loads each of `sources` in turn, and stops at the first that fails.
    pub async fn load(
        sources: &[Box<dyn Source>],
        context: &LoadContext,
    ) -> Result<Self, PublishError> {
        let kinds = sources.iter().map(|source| source.kind()).collect();
        let mut loaded = Self { kinds, catalogs: Vec::new(), updates: Vec::new() };
        for (index, source) in sources.iter().enumerate() {
            let source = load_source(&**source, &loaded.kinds[..index], context).await?;
            loaded.catalogs.push(source.catalog);
            loaded.updates.push(source.updates);
        }
        Ok(loaded)
    }

    /// Checks `settings` against the sources, and returns what they would publish.
    pub fn select(&self, settings: AgentSettings) -> Result<Selection, PublishError> {
        Selection::strict(settings, History::default(), &self.catalogs)
    }

    /// The tags of each skill.
    pub fn tags(&self) -> impl Iterator<Item = &[String]> {
        self.catalogs.iter().flat_map(|it| &it.skills).map(|it| &it.0.profile.card.tags[..])
    }

    /// Serves `selection`, and from now on follows the sources' changes.
    pub fn publish(
        self,
        selection: Selection,
        hooks: impl PublishHooks,
    ) -> (Publication, PublishReport) {
        let Self { kinds, catalogs, updates } = self;
        let served = ReplaceableAgent::new(Skills::new("", ""));
        let state = Arc::new_cyclic(|this| {
            Mutex::new(PublicationState {
                kinds,
                catalogs,
                followers: updates.iter().map(|_| None).collect(),
                settings: AgentSettings::default(),
                history: History::default(),
                stored: None,
                unsaved: Arc::default(),
                this: this.clone(),
                report: PublishReport::default(),
                hooks: Box::new(hooks),
                served: served.clone(),
            })
        });
        state.lock().serve(selection);
        updates.into_iter().enumerate().for_each(|(index, it)| state.lock().follow(index, it));
        let _saving =
            Arc::new(AbortOnDropHandle::new(tokio::spawn(keep_saving(Arc::clone(&state)))));
        let publication = Publication(SourceAgent { served, state, _saving });
        let report = publication.report();
        (publication, report)
    }
}

/// Loads the source that comes after sources of these `earlier` kinds.
async fn load_source(
    source: &dyn Source,
    earlier: &[&str],
    context: &LoadContext,
) -> Result<LoadedSource, PublishError> {
    let position = earlier.iter().filter(|kind| **kind == source.kind()).count();
    let loaded = source.load(&LoadContext { position, ..context.clone() }).await;
    let LoadedSource { catalog, updates } =
        loaded.map_err(|it| PublishError::Source { index: earlier.len(), error: it.redacted() })?;
    let updates = updates.map(|updates| updates.map(prepare_catalog).boxed());
    Ok(LoadedSource { catalog: prepare_catalog(catalog), updates })
}

/// Publishes each new catalog of the source at `index`.
async fn follow(
    state: Weak<Mutex<PublicationState>>,
    index: usize,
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
        if state.followers[index].as_ref().is_some_and(|it| it.as_ref().id() == tokio::task::id()) {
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
    /// The agent to serve.
    pub fn agent(&self) -> SourceAgent {
        self.0.clone()
    }

    /// What is published at present.
    pub fn report(&self) -> PublishReport {
        self.0.state.lock().report.clone()
    }

    /// Prepares to put `source` in the place of the source at `index`. If the two differ
    /// `only_in_credentials`, the source may keep its skills and its connections.
    pub async fn prepare_source(
        &self,
        index: usize,
        source: &dyn Source,
        only_in_credentials: bool,
        context: &LoadContext,
    ) -> Result<SourceChange, PublishError> {
        let (renewal, earlier) = {
            let state = self.0.state.lock();
            let renew = || source.renew_credentials(&state.catalogs[index], context);
            (only_in_credentials.then(renew).transpose(), state.kinds[..index].to_vec())
        };
        let renewal = renewal.map_err(|it| PublishError::Source { index, error: it.redacted() })?;
        let step = match renewal.flatten() {
            Some(renewal) => SourceStep::Renew(renewal),
            None => SourceStep::Replace(load_source(source, &earlier, context).await?.into()),
        };
        Ok(SourceChange { index, step })
    }

    /// Checks new settings against what the sources offer after `changes`. Nothing changes yet.
    pub fn select(
        &self,
        settings: AgentSettings,
        changes: &[SourceChange],
    ) -> Result<Selection, PublishError> {
        let state = self.0.state.lock();
        let mut catalogs = Cow::Borrowed(&state.catalogs[..]);
        for change in changes {
            change.catalog().inspect(|new| catalogs.to_mut()[change.index].clone_from(new));
        }
        Selection::strict(settings, state.history.clone(), &catalogs)
    }

    /// Takes away the credentials that these callers have at the source at `index`.
    pub fn remove_callers(&self, index: usize, names: &[String]) {
        let check = self.0.state.lock().catalogs[index].caller_check.clone();
        check.inspect(|check| check.remove_callers(names));
    }

    /// Makes `changes`, none of which has a new catalog.
    pub fn change_sources(&self, changes: Vec<SourceChange>) {
        self.0.state.lock().change_sources(changes);
    }

    /// Puts `selection` in force, with the `changes` that it was made for. This cannot fail, so that a reload can check all of
    /// its changes before it makes any.
    pub fn replace(
        &self,
        selection: Selection,
        changes: Vec<SourceChange>,
        hooks: impl PublishHooks,
    ) {
        let mut state = self.0.state.lock();
        state.change_sources(changes);
        let known = std::mem::take(&mut state.history.known);
        (state.settings, state.history) = (selection.settings, selection.history);
        state.history.known = known;
        state.hooks = Box::new(hooks);
        // A catalog may have changed since the selection was made.
        state.republish();
        state.unsaved.notify_one();
    }
}

impl SourceChange {
    /// The source's new catalog, unless it keeps its skills.
    pub fn catalog(&self) -> Option<&SkillCatalog> {
        match &self.step {
            SourceStep::Renew(_) => None,
            SourceStep::Replace(source) => Some(&source.catalog),
        }
    }
}

impl PublicationState {
    fn change_sources(&mut self, changes: Vec<SourceChange>) {
        for SourceChange { index, step } in changes {
            match step {
                SourceStep::Renew(renew) => renew(),
                SourceStep::Replace(source) => {
                    self.catalogs[index] = source.catalog;
                    self.follow(index, source.updates);
                }
            }
        }
    }

    /// Follows `updates` for the source at `index`, in place of any earlier ones.
    fn follow(&mut self, index: usize, updates: Option<BoxStream<'static, SkillCatalog>>) {
        let follower = |updates| tokio::spawn(follow(self.this.clone(), index, updates));
        self.followers[index] = updates.map(follower).map(AbortOnDropHandle::new);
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
        tracing::info!(
            "the skills of {name} have changed: {published} published, {left_out} left out"
        );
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
        skills.set_absent(report.absent());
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
