//! Keeps track of what is served: for the log, for the operator's status, and for the next start.

use duta_server::{Service, ServiceExt, SourceStatus};

use crate::ConfigDigest;
use crate::last_good::LastGood;
use crate::serving::ServedAgents;

/// What was served when that was last looked at.
#[derive(Default)]
pub(super) struct ServedRecord {
    /// The revision of each agent, or nothing if the agents themselves have changed since.
    revisions: Vec<u64>,
    /// `None` before the first look.
    digest: Option<ConfigDigest>,
    sources: Vec<SourceStatus>,
}

impl ServedRecord {
    pub(super) fn mark_stale(&mut self) {
        self.revisions.clear();
    }

    /// Tells operators how each source has loaded.
    pub(super) fn note_sources(&mut self, agents: &ServedAgents, service: &Service) {
        let sources = agents.by_name.iter().flat_map(|(name, agent)| agent.source_statuses(name));
        let sources = Vec::from_iter(sources);
        if sources != self.sources {
            service.state().update_config_status(|status| status.sources.clone_from(&sources));
            self.sources = sources;
        }
    }

    /// Takes note of all that has changed in `agents`. This blocks.
    pub(super) fn update(
        &mut self,
        agents: &ServedAgents,
        last_good: &LastGood,
        service: &Service,
    ) {
        self.note_sources(agents, service);
        let revisions = Vec::from_iter(agents.by_name.values().map(|it| it.agent().revision()));
        if revisions == self.revisions {
            return;
        }
        self.revisions = revisions;
        save_documents(agents, last_good);
        let digest = agents.digest();
        let changes = self.digest.iter().flat_map(|before| digest.changes_from(before));
        changes.for_each(|change| tracing::info!("{change}"));
        if self.digest.as_ref() != Some(&digest) {
            last_good.save_digest(self.digest.insert(digest));
        }
    }
}

/// Saves each document that has been put in force, and frees the memory of all that were read.
fn save_documents(agents: &ServedAgents, last_good: &LastGood) {
    let sources = agents.by_name.values().flat_map(|agent| &agent.sources);
    for source in sources.clone() {
        let copy = source.watch.as_ref().and_then(|watch| watch.take_copy());
        if let (Some(key), Some(copy), None) = (&source.copy, copy, &source.failure) {
            last_good.save_document(key, &copy);
        }
    }
    last_good.keep_only(&Vec::from_iter(sources.filter_map(|source| source.copy.as_ref())));
}
