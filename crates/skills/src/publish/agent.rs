//! Serves a selection of skills, and makes it again when a catalog or the settings change.

use std::fmt;
use std::sync::Arc;

use duta_engine::{
    Agent, Failure, Incoming, Outcome, Plan, Profile, Released, ReplaceableAgent, Turn,
};
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::selection::SkillOwners;
use super::transform::redact_catalog;
use super::{AgentSettings, PublishError, PublishReport, Selection};
use crate::{LoadContext, SkillCatalog, Skills, Source};

/// What the owner of a [`Publication`] does each time that the agent is made.
pub trait PublishHooks: Send + 'static {
    /// Puts `skills` in `served`, inside any wrappers such as a price.
    fn serve(&self, skills: Skills, served: &ReplaceableAgent) {
        served.replace(skills);
    }

    /// The text that the log gets for `error`.
    fn describe(&self, error: PublishError) -> String {
        error.to_string()
    }
}

/// The sources of one agent, loaded but not yet served.
pub struct LoadedSources {
    catalogs: Vec<SkillCatalog>,
    /// Each new catalog, with the position of its source.
    updates: SelectAll<BoxStream<'static, (usize, SkillCatalog)>>,
}

/// The handle by which a served agent's settings are changed.
#[derive(Clone)]
pub struct Publication(SourceAgent);

struct PublicationState {
    catalogs: Vec<SkillCatalog>,
    settings: AgentSettings,
    owners: SkillOwners,
    withheld: Vec<String>,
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
    _following: Arc<AbortOnDropHandle<()>>,
}

impl LoadedSources {
    /// Loads each of `sources` in turn, and stops at the first that fails.
    pub async fn load(
        sources: &[Box<dyn Source>],
        context: &LoadContext,
    ) -> Result<Self, PublishError> {
        let mut loaded = Self { catalogs: Vec::new(), updates: SelectAll::new() };
        for (index, source) in sources.iter().enumerate() {
            let position = sources[..index].iter().filter(|it| it.kind() == source.kind()).count();
            let context = LoadContext { position, ..context.clone() };
            let source = source.load(&context).await;
            let source =
                source.map_err(|it| PublishError::Source { index, error: it.redacted() })?;
            loaded.catalogs.push(redact_catalog(source.catalog));
            if let Some(updates) = source.updates {
                loaded.updates.push(updates.map(move |it| (index, redact_catalog(it))).boxed());
            }
        }
        Ok(loaded)
    }

    /// Checks `settings` against the sources, and returns what they would publish.
    pub fn select(&self, settings: AgentSettings) -> Result<Selection, PublishError> {
        Selection::strict(settings, SkillOwners::new(), &self.catalogs)
    }

    /// Serves `selection`, and from now on follows the sources' changes.
    pub fn publish(
        self,
        selection: Selection,
        hooks: impl PublishHooks,
    ) -> (Publication, PublishReport) {
        let Self { catalogs, mut updates } = self;
        let Selection { settings, owners, skills, report } = selection;
        let served = ReplaceableAgent::new(Skills::new("", ""));
        hooks.serve(skills, &served);
        let state = Arc::new(Mutex::new(PublicationState {
            catalogs,
            settings,
            owners,
            withheld: report.withheld.clone(),
            hooks: Box::new(hooks),
            served: served.clone(),
        }));
        let followed = Arc::clone(&state);
        let following = tokio::spawn(async move {
            while let Some((index, catalog)) = updates.next().await {
                let mut state = followed.lock();
                state.catalogs[index] = catalog;
                state.republish();
            }
        });
        let _following = Arc::new(AbortOnDropHandle::new(following));
        (Publication(SourceAgent { served, state, _following }), report)
    }
}

impl Publication {
    /// The agent to serve.
    pub fn agent(&self) -> SourceAgent {
        self.0.clone()
    }

    /// Checks new settings against what the sources offer now. Nothing changes yet.
    pub fn select(&self, settings: AgentSettings) -> Result<Selection, PublishError> {
        let state = self.0.state.lock();
        Selection::strict(settings, state.owners.clone(), &state.catalogs)
    }

    /// Puts the settings of `selection` in force. This cannot fail, so that a reload can check all of
    /// its changes before it makes any.
    pub fn replace(&self, selection: Selection, hooks: impl PublishHooks) {
        let mut state = self.0.state.lock();
        (state.settings, state.owners) = (selection.settings, selection.owners);
        state.hooks = Box::new(hooks);
        // A catalog may have changed since the selection was made.
        state.republish();
    }
}

impl PublicationState {
    /// Makes the agent again. Errors only go to the log, since the agent is already being served.
    fn republish(&mut self) {
        let (settings, owners) = (self.settings.clone(), self.owners.clone());
        let (selection, errors) = Selection::lenient(settings, owners, &self.catalogs);
        let Selection { owners, skills, report, .. } = selection;
        self.hooks.serve(skills, &self.served);
        errors.into_iter().for_each(|error| tracing::warn!("{:?}", self.hooks.describe(error)));
        let left_out = report.omitted.len() + report.withheld.len();
        let (name, published) = (&self.settings.name, report.published.len());
        tracing::info!(
            "the skills of {name} have changed: {published} published, {left_out} left out"
        );
        (self.owners, self.withheld) = (owners, report.withheld);
    }
}

impl SourceAgent {
    /// The ids of the skills that are not published at present, because they have effects.
    pub fn withheld(&self) -> Vec<String> {
        self.state.lock().withheld.clone()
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
