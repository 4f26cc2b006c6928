//! Loads the sources of one agent. A source that has not changed is kept, and one that fails to load
//! is served in its last good form.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use duta_openapi::{DocumentLocation, DocumentReading, DocumentWatch};
use duta_skills::publish::{LoadedSources, Publication, PublishError};
use duta_skills::{Source, SourceError};
use tokio::time::sleep;
use toml::Spanned;

use super::agent_config::AgentConfig;
use super::served_source::ServedSource;
use super::version::SourceVersion;
use super::{Loading, source};
use crate::ConfigError;
use crate::file::SourceTable;
use crate::last_good::DocumentKey;

/// What is to become of each source of one agent.
pub(super) struct SourcePlan<'a> {
    config: &'a AgentConfig,
    loading: &'a Loading<'a>,
    served: &'a [ServedSource],
    versions: Vec<SourceVersion>,
    /// For each source, the index of the served one that it is a later form of.
    predecessors: Vec<Option<usize>>,
    /// Whether the sources that have failed are tried again.
    retries: bool,
}

/// The sources of an agent's next form.
pub(super) struct NextSources {
    pub(super) loaded: LoadedSources,
    pub(super) served: Vec<ServedSource>,
    /// Whether they are the served ones in the same order, but for their credentials.
    pub(super) keeps_all: bool,
    pub(super) has_new_document: bool,
}

impl<'a> SourcePlan<'a> {
    pub(super) fn new(
        config: &'a AgentConfig,
        served: &'a [ServedSource],
        has_new_settings: bool,
        loading: &'a Loading<'a>,
    ) -> Result<Self, ConfigError> {
        let (name, tables) = (config.name.get_ref(), &config.table.sources);
        let version = |(index, table)| SourceVersion::of(loading.config, name, index, table);
        let versions = Vec::from_iter(tables.iter().enumerate().map(version));
        let old = Vec::from_iter(served.iter().map(|source| &source.version));
        let predecessors = SourceVersion::predecessors(&old, &versions);
        for ((new, earlier), table) in versions.iter().zip(&predecessors).zip(tables) {
            if earlier.is_some_and(|at| old[at].is_per_caller() && !new.is_per_caller()) {
                let why = "each caller had its own credential at this source, and now all would \
                           share one. Write `callers = {}` to admit nobody, or restart if that is meant";
                return Err(config.text.at(table.span(), why));
            }
        }
        let retries = has_new_settings || loading.retries_failed_sources;
        Ok(Self { config, loading, served, versions, predecessors, retries })
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.keeps_order() && (0..self.versions.len()).all(|index| self.is_current(index))
    }

    pub(super) fn version(&self, index: usize) -> &SourceVersion {
        &self.versions[index]
    }

    /// Loads each source in turn. With `refused`, which is the error that an earlier try led to and
    /// that try's sources, each document that was read then is served in its last good form.
    pub(super) async fn load(
        &self,
        publication: Option<&Publication>,
        extra_sources: &[Box<dyn Source>],
        refused: Option<(&ConfigError, &[ServedSource])>,
    ) -> Result<NextSources, ConfigError> {
        let mut next = NextSources {
            loaded: LoadedSources::after(publication.cloned()),
            served: Vec::new(),
            keeps_all: self.keeps_order(),
            has_new_document: false,
        };
        for index in 0..self.versions.len() {
            let tried = refused.map(|(error, tried)| (error, &tried[index]));
            let source = match tried.filter(|(_, tried)| tried.watch.is_some()) {
                _ if let Some(kept) = self.keep(index, &mut next.loaded)? => kept,
                Some((error, tried)) => {
                    let why = tried
                        .failure
                        .as_ref()
                        .map_or_else(|| error.to_string(), |it| it.why.clone());
                    self.stand_in(index, tried.watch.clone(), &why, !tried.has_form, &mut next)
                        .await?
                }
                None => self.load_anew(index, &mut next).await?,
            };
            next.served.push(source);
        }
        let count = publication.map_or(0, |publication| publication.sources().len());
        (self.served.len()..count).for_each(|added_in_rust| next.loaded.keep(added_in_rust));
        for source in extra_sources {
            let added = next.loaded.add(&**source, None, &self.loading.context).await;
            added.map_err(|error| self.config.locate(error))?;
        }
        Ok(next)
    }

    fn keeps_order(&self) -> bool {
        self.predecessors.iter().copied().eq((0..self.served.len()).map(Some))
    }

    fn earlier(&self, index: usize) -> Option<(usize, &ServedSource)> {
        self.predecessors[index].map(|at| (at, &self.served[at]))
    }

    /// Whether the source's served form is all that can be had of it at present.
    fn is_current(&self, index: usize) -> bool {
        self.earlier(index).is_some_and(|(_, earlier)| {
            *earlier.wanted() == self.versions[index]
                && !(earlier.failure.is_some() && self.retries)
                && !earlier.watch.as_ref().is_some_and(|watch| watch.has_changed())
        })
    }

    /// Keeps the served form of a source that has not changed, or has changed only in its credentials.
    fn keep(
        &self,
        index: usize,
        loaded: &mut LoadedSources,
    ) -> Result<Option<ServedSource>, ConfigError> {
        let Some((at, earlier)) = self.earlier(index) else { return Ok(None) };
        if self.is_current(index) {
            loaded.keep(at);
            return Ok(Some(earlier.clone()));
        }
        let version = &self.versions[index];
        if earlier.failure.is_some()
            || earlier.watch.as_ref().is_some_and(|watch| watch.has_changed())
            || !earlier.version.differs_only_in_credentials(version)
        {
            return Ok(None);
        }
        let source = self.build(index, DocumentReading::Direct)?;
        let is_renewed = loaded.renew(&*source, at, &self.loading.context);
        let is_renewed = is_renewed.map_err(|error| self.config.locate(error))?;
        Ok(is_renewed.then(|| ServedSource { version: version.clone(), ..earlier.clone() }))
    }

    async fn load_anew(
        &self,
        index: usize,
        next: &mut NextSources,
    ) -> Result<ServedSource, ConfigError> {
        let Loading { context, last_good, .. } = self.loading;
        let copy = self.copy_key(index);
        let watch = copy.as_ref().filter(|_| !context.is_dry_run).map(|_| self.loading.new_watch());
        let source = self.build(
            index,
            watch.clone().map_or(DocumentReading::Direct, DocumentReading::Watched),
        )?;
        let new = ServedSource { watch, copy, ..ServedSource::new(self.versions[index].clone()) };
        let has_copy = new.copy.as_ref().is_some_and(|key| last_good.has_document(key));
        let can_be_spared =
            has_copy || !self.loading.is_start || self.loading.has_several_sources();
        let wait = self.loading.document_wait;
        let added = tokio::select! {
            added = next.loaded.add(&*source, self.predecessors[index], context) => {
                Some(added.map(|it| it.warnings.first().filter(|_| it.is_pending).cloned()))
            }
            () = until_overdue(new.watch.as_deref().filter(|_| can_be_spared), wait) => None,
        };
        // A dry run is there to find mistakes, so it forgives only what a server may be the cause of.
        let is_forgiven = !context.is_dry_run || (has_copy && self.is_at_a_url(index));
        let why = match added {
            Some(Ok(unanswered)) => {
                let replaced =
                    unanswered.clone().filter(|_| self.can_keep_answering(index, &new, next));
                let Some(why) = replaced.or_else(|| self.lost_file(&new)) else {
                    next.keeps_all = false;
                    next.has_new_document |= new.watch.is_some();
                    return Ok(ServedSource { unanswered, ..new });
                };
                next.loaded.pop();
                why
            }
            Some(Err(error)) if is_passing(&error) && is_forgiven => {
                self.config.locate(error).to_string()
            }
            Some(Err(error)) => return Err(self.config.locate(error)),
            None => format!("its document did not come within {} s", wait.as_secs()),
        };
        self.stand_in(index, new.watch, &why, self.may_be_missing(index), next).await
    }

    /// Serves a source that has failed, for this reason, in its last good form. If it has none, it is
    /// served with no skills if it `may_be_missing`, and otherwise the reason is an error.
    async fn stand_in(
        &self,
        index: usize,
        watch: Option<Arc<DocumentWatch>>,
        why: &str,
        may_be_missing: bool,
        next: &mut NextSources,
    ) -> Result<ServedSource, ConfigError> {
        let new = ServedSource {
            copy: self.copy_key(index),
            ..ServedSource::new(self.versions[index].clone())
        };
        let earlier = self.earlier(index).filter(|(_, earlier)| earlier.has_form);
        let is_same = earlier.is_some_and(|(_, earlier)| earlier.version == new.version);
        let copy = new
            .copy
            .as_ref()
            .filter(|_| !is_same)
            .and_then(|key| self.loading.last_good.document(key));
        let served = match (copy, earlier) {
            (Some(copy), _) => {
                let source = self.build(index, DocumentReading::Copied(copy.into()))?;
                let added =
                    next.loaded.add(&*source, self.predecessors[index], &self.loading.context);
                added.await.map_err(|error| self.config.locate(error))?;
                next.keeps_all = false;
                new.standing_in_for(&new, why)
            }
            (None, Some((at, earlier))) if earlier.may_stand_in_for(&new) => {
                next.loaded.keep(at);
                earlier.standing_in_for(&new, why)
            }
            (None, None) if may_be_missing => {
                next.loaded.add_pending(new.version.kind, self.predecessors[index]);
                next.keeps_all = false;
                ServedSource { has_form: false, ..new.standing_in_for(&new, why) }
            }
            _ => return Err(why.into()),
        };
        Ok(ServedSource { watch, ..served })
    }

    /// Whether the source's earlier form has answered, and may be served in place of one that does not.
    fn can_keep_answering(&self, index: usize, new: &ServedSource, next: &NextSources) -> bool {
        self.earlier(index).is_some_and(|(at, earlier)| {
            earlier.may_stand_in_for(new) && next.loaded.has_answered(at)
        })
    }

    /// The reason not to serve a document that has loaded without a file which it had before.
    fn lost_file(&self, new: &ServedSource) -> Option<String> {
        let watch = new.watch.as_ref().filter(|watch| watch.lacks_a_file())?;
        let copy = self.loading.last_good.document(new.copy.as_ref()?)?;
        watch
            .lacks_a_file_of(&copy)
            .then(|| "a file that its document refers to cannot be read".to_owned())
    }

    /// A local file that is wrong the first time is a mistake in the configuration. Anything else
    /// that fails may well come back.
    fn may_be_missing(&self, index: usize) -> bool {
        self.is_at_a_url(index) || self.loading.has_served(self.config.name.get_ref())
    }

    fn is_at_a_url(&self, index: usize) -> bool {
        let address = self.table(index).get_ref().openapi.as_deref().unwrap_or_default();
        matches!(DocumentLocation::new(address, "".as_ref()), DocumentLocation::Url(_))
    }

    fn copy_key(&self, index: usize) -> Option<DocumentKey> {
        let address = self.table(index).get_ref().openapi.as_ref()?;
        Some(DocumentKey::new(self.config.name.get_ref(), address))
    }

    fn build(
        &self,
        index: usize,
        reading: DocumentReading,
    ) -> Result<Box<dyn Source>, ConfigError> {
        source::source(self.table(index), self.loading.config, reading)
    }

    fn table(&self, index: usize) -> &Spanned<SourceTable> {
        &self.config.table.sources[index]
    }
}

/// Ends once the load that `watch` is told of has taken `wait`, and still waits for a server. The
/// watch then asks that server itself, and its answer makes another reload.
async fn until_overdue(watch: Option<&DocumentWatch>, wait: Duration) {
    let Some(watch) = watch else { return pending().await };
    sleep(wait).await;
    while !watch.awaits_a_server() {
        sleep(wait).await;
    }
}

/// Whether a source has failed for a reason that is not in the configuration.
fn is_passing(error: &PublishError) -> bool {
    use SourceError::{Document, Unavailable};
    matches!(error, PublishError::Source { error: Document(_) | Unavailable(_), .. })
}
