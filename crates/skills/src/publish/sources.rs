//! The sources of one agent, loaded but not yet served. On a reload they are the whole new list, in
//! which some are new and some are those that are being served.

use std::sync::Arc;

use duta_engine::Profile;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::selection::History;
use super::transform::prepare_catalog;
use super::{AgentSettings, Publication, PublishError, PublishHooks, Selection};
use crate::{
    CredentialRenewal, LoadContext, LoadedSource, SkillCatalog, Source, SourceError, source_name,
};

/// The sources of one agent, in order. Nothing that is served changes until they are published.
#[derive(Default)]
pub struct LoadedSources {
    /// What they are to take the place of.
    served: Option<Publication>,
    entries: Vec<SourceEntry>,
    catalogs: Vec<SkillCatalog>,
}

/// What tells a source from its agent's others for as long as it is served, wherever it is in the list.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SourceId {
    kind: &'static str,
    position: usize,
}

pub(super) struct SourceEntry {
    pub(super) id: SourceId,
    /// The index of the served source that it is, or that it replaces.
    pub(super) earlier: Option<usize>,
    pub(super) change: SourceChange,
}

pub(super) enum SourceChange {
    /// The served source stays, perhaps with new credentials.
    Kept(Option<CredentialRenewal>),
    /// The source has been loaded anew, and has these later catalogs.
    Loaded(Option<BoxStream<'static, SkillCatalog>>),
}

impl SourceEntry {
    pub(super) fn is_new(&self) -> bool {
        matches!(self.change, SourceChange::Loaded(_))
    }
}

impl SourceId {
    pub(super) fn name(self) -> Arc<str> {
        source_name(self.kind, self.position)
    }
}

impl LoadedSources {
    /// Loads each of `sources` in turn, and stops at the first that fails.
    pub async fn load(
        sources: &[Box<dyn Source>],
        context: &LoadContext,
    ) -> Result<Self, PublishError> {
        let mut loaded = Self::default();
        for source in sources {
            loaded.add(&**source, None, context).await?;
        }
        Ok(loaded)
    }

    /// An empty list, which is to take the place of the sources of `served`.
    pub fn after(served: Option<Publication>) -> Self {
        Self { served, ..Self::default() }
    }

    /// Loads `source` as the next one, in place of the served source at the index `earlier`.
    pub async fn add(
        &mut self,
        source: &dyn Source,
        earlier: Option<usize>,
        context: &LoadContext,
    ) -> Result<&SkillCatalog, PublishError> {
        let id = self.id_for(source.kind(), earlier);
        let loaded = source.load(&LoadContext { position: id.position, ..context.clone() }).await;
        let LoadedSource { catalog, updates } = loaded.map_err(|error| self.error(error))?;
        let updates = updates.map(|updates| updates.map(prepare_catalog).boxed());
        self.entries.push(SourceEntry { id, earlier, change: SourceChange::Loaded(updates) });
        Ok(self.catalogs.push_mut(prepare_catalog(catalog)))
    }

    /// Adds a source that has no skills until a later list replaces it.
    pub fn add_pending(&mut self, kind: &'static str, earlier: Option<usize>) {
        let id = self.id_for(kind, earlier);
        self.entries.push(SourceEntry { id, earlier, change: SourceChange::Loaded(None) });
        self.catalogs.push(SkillCatalog::pending());
    }

    /// Adds the served source at the index `earlier`, as it is.
    pub fn keep(&mut self, earlier: usize) {
        let Some((id, catalog)) = self.served.as_ref().map(|it| it.source(earlier)) else { return };
        self.entries.push(SourceEntry {
            id,
            earlier: Some(earlier),
            change: SourceChange::Kept(None),
        });
        self.catalogs.push(catalog);
    }

    /// Adds that served source with the credentials of `source`, which differs from it in nothing
    /// else. Returns false, and adds nothing, if it would have to be loaded anew for that.
    pub fn renew(
        &mut self,
        source: &dyn Source,
        earlier: usize,
        context: &LoadContext,
    ) -> Result<bool, PublishError> {
        let Some((id, catalog)) = self.served.as_ref().map(|it| it.source(earlier)) else {
            return Ok(false);
        };
        let renewal = source.renew_credentials(&catalog, context);
        let Some(renewal) = renewal.map_err(|error| self.error(error))? else { return Ok(false) };
        let change = SourceChange::Kept(Some(renewal));
        self.entries.push(SourceEntry { id, earlier: Some(earlier), change });
        self.catalogs.push(catalog);
        Ok(true)
    }

    /// Whether the served source at the index `earlier` has skills to offer.
    pub fn has_answered(&self, earlier: usize) -> bool {
        self.served.as_ref().is_some_and(|served| !served.sources()[earlier].is_pending)
    }

    /// Takes back the source that was added last.
    pub fn pop(&mut self) {
        self.entries.pop();
        self.catalogs.pop();
    }

    /// The profiles of the sources that have been loaded anew.
    pub fn new_profiles(&self) -> Vec<Profile> {
        let all = self.entries.iter().zip(&self.catalogs);
        let loaded = all.filter(|(entry, _)| entry.is_new());
        loaded.map(|(_, catalog)| catalog.profile.clone()).collect()
    }

    /// The tags of each skill.
    pub fn tags(&self) -> impl Iterator<Item = &[String]> {
        self.catalogs.iter().flat_map(|it| &it.skills).map(|it| &it.0.profile.card.tags[..])
    }

    /// Checks `settings` against the sources, and returns what they would publish.
    pub fn select(&self, settings: AgentSettings) -> Result<Selection, PublishError> {
        let history = self.served.as_ref().map(Publication::history);
        let history =
            history.map_or_else(History::default, |it| it.moved(&self.entries, &self.catalogs));
        Selection::strict(settings, history, &self.catalogs)
    }

    /// Serves `selection`, and from now on follows the sources' changes. This cannot fail, so that a
    /// reload can check all of its changes before it makes any.
    pub fn publish(self, selection: Selection, hooks: impl PublishHooks) -> Publication {
        let (sources, hooks) = (self.entries.into_iter().zip(self.catalogs), Box::new(hooks));
        match self.served {
            Some(served) => {
                served.replace(sources, selection, hooks);
                served
            }
            None => Publication::new(sources, selection, hooks),
        }
    }

    /// Gives the sources their new credentials, and changes nothing else.
    pub fn renew_only(self) {
        for entry in self.entries {
            if let SourceChange::Kept(Some(renew)) = entry.change {
                renew();
            }
        }
    }

    fn id_for(&self, kind: &'static str, earlier: Option<usize>) -> SourceId {
        let served = self.served.as_ref().map(Publication::source_ids).unwrap_or_default();
        let is_taken =
            |id: &SourceId| served.contains(id) || self.entries.iter().any(|entry| entry.id == *id);
        let mut id = SourceId { kind, position: 0 };
        while is_taken(&id) {
            id.position += 1;
        }
        earlier.map_or(id, |earlier| served[earlier])
    }

    fn error(&self, error: SourceError) -> PublishError {
        PublishError::Source { index: self.entries.len(), error: error.redacted() }
    }
}
