//! What a replica knows of its database's past, by which it refuses an old primary and suspects
//! that commits are lost. Its connections, its lease and its writer share this.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_postgres::Client;

use super::DatabaseUrl;
use super::pool::{Fault, Result};
use super::primary::{Identity, Primary, identify};
use super::sighting::{Sighting, Sightings};
use crate::chain::ChainEnd;

const SAVING: Duration = Duration::from_secs(1);

pub(super) struct History {
    url: DatabaseUrl,
    allows_standby: bool,
    file: Option<Sightings>,
    state: Mutex<State>,
    /// Whether the server refuses to say which it is.
    is_withheld: AtomicBool,
    /// The mark of the last commit that the database has acknowledged.
    mark: AtomicI64,
    /// How many reasons there have been to look for lost commits, since that was last done.
    suspicions: watch::Sender<u64>,
    moved: Notify,
}

#[derive(Default)]
struct State {
    sighting: Sighting,
    /// The file's sightings, until the first connection shows which of them is of this database.
    candidates: Vec<Sighting>,
    was_used: bool,
    /// Connections from before this may lead to an old primary.
    moved_at: Option<Instant>,
    /// Whether the primary has changed since lost commits were last looked for.
    has_moved: bool,
    /// The last old primary that was logged.
    refused: Option<Primary>,
}

impl History {
    /// With a `directory`, it starts from what is remembered there. This blocks.
    pub(super) fn new(url: &DatabaseUrl, directory: Option<&Path>) -> Arc<Self> {
        Arc::new(Self::recall(url, directory))
    }

    /// For an operator's command, which may read from a standby if the URL names no other host.
    pub(super) fn for_operator(url: &DatabaseUrl) -> Arc<Self> {
        Arc::new(Self {
            allows_standby: url.hosts().len() == 1,
            ..Self::recall(url, url.data_dir())
        })
    }

    fn recall(url: &DatabaseUrl, directory: Option<&Path>) -> Self {
        let file = directory.map(Sightings::in_directory);
        let state = State {
            sighting: Sighting { address: url.address(), ..Sighting::default() },
            candidates: file.iter().flat_map(Sightings::recall).collect(),
            was_used: directory.is_some_and(crate::sqlite::was_migrated),
            ..State::default()
        };
        Self {
            url: url.clone(),
            allows_standby: false,
            file,
            state: state.into(),
            is_withheld: AtomicBool::new(false),
            mark: AtomicI64::new(0),
            suspicions: watch::Sender::new(1),
            moved: Notify::new(),
        }
    }

    /// Fails if `client` has reached a standby or an old primary.
    pub(super) async fn check(&self, client: &Client) -> Result<()> {
        if self.is_withheld.load(SeqCst) {
            return Ok(());
        }
        match identify(client).await? {
            Identity::Primary { primary, has_tables } => self.admit(primary, has_tables),
            Identity::Standby if self.allows_standby => Ok(()),
            Identity::Standby => Err(Fault::Unreachable("it is a read-only standby".to_owned())),
            Identity::Withheld(why) => {
                self.state.lock().recall(None);
                if !self.is_withheld.swap(true, SeqCst) {
                    let url = &self.url;
                    tracing::warn!("an old primary of {url} cannot be told from a new one: {why}");
                }
                Ok(())
            }
        }
    }

    fn admit(&self, server: Primary, has_tables: bool) -> Result<()> {
        let mut state = self.state.lock();
        state.recall(Some(&server));
        if let Some(why) = state.sighting.supersedes(&server) {
            let why = format!(
                "it is an old primary, which lacks later commits: {why}. Lead the URL to the new \
                 primary. If that is gone for good, stop the replicas, and run `duta accept-loss` \
                 for the data directory of each"
            );
            if state.refused.replace(server.clone()) != Some(server) {
                tracing::error!("a server of {} is refused: {why}", self.url);
            }
            return Err(Fault::Unreachable(why));
        }
        match state.sighting.primary.clone() {
            Some(known) if known == server => return Ok(()),
            // An empty server at the same address must not displace the one that has the tasks.
            Some(known) if known.system != server.system && !has_tables => return Ok(()),
            Some(known) => {
                let former = Some(known.system).filter(|system| *system != server.system);
                state.sighting.former_systems.extend(former);
                (state.moved_at, state.has_moved) = (Some(Instant::now()), true);
                tracing::warn!("{} has a new primary, on timeline {}", self.url, server.timeline);
                self.suspect();
                self.moved.notify_one();
            }
            None => {}
        }
        state.sighting.primary = Some(server);
        Ok(())
    }

    /// Whether a connection that was made at this time leads to the latest primary.
    pub(super) fn is_current(&self, connected: Instant) -> bool {
        self.state.lock().moved_at.is_none_or(|moved| moved < connected)
    }

    /// Whether the data directory says that this database has had Duta's tables.
    pub(super) fn was_used(&self) -> bool {
        self.state.lock().was_used
    }

    pub(super) fn has_refused(&self) -> bool {
        self.state.lock().refused.is_some()
    }

    /// The stored mark is below this only if commits are lost.
    pub(super) fn mark(&self) -> i64 {
        self.mark.load(SeqCst)
    }

    pub(super) fn set_mark(&self, mark: i64) {
        self.mark.store(mark, SeqCst);
    }

    /// Has the writer look for lost commits, before it makes another.
    pub(super) fn suspect(&self) {
        self.suspicions.send_modify(|count| *count += 1);
    }

    pub(super) fn suspicions(&self) -> u64 {
        *self.suspicions.borrow()
    }

    pub(super) async fn suspected(&self) {
        let _ = self.suspicions.subscribe().wait_for(|count| *count > 0).await;
    }

    /// The ends that the audit chains have had, and whether the primary has changed since.
    pub(super) fn expected(&self) -> (Vec<ChainEnd>, bool) {
        let state = self.state.lock();
        (state.sighting.chains.clone(), state.has_moved)
    }

    /// Says that so many suspicions were looked into, and that the `lost` ends are on record.
    pub(super) fn clear(&self, suspicions: u64, lost: &[ChainEnd]) {
        let mut state = self.state.lock();
        state.sighting.chains.retain(|end| !lost.contains(end));
        if self.suspicions.send_if_modified(|count| {
            let is_all = *count == suspicions;
            *count = if is_all { 0 } else { *count };
            is_all
        }) {
            state.has_moved = false;
        }
    }

    /// Notes that a chain has reached `end`.
    pub(super) fn observe(&self, end: ChainEnd) {
        let chains = &mut self.state.lock().sighting.chains;
        match chains.iter_mut().find(|known| known.chain() == end.chain()) {
            Some(known) if known.place < end.place => *known = end,
            Some(_) => {}
            None => chains.push(end),
        }
    }

    /// Keeps the file up to date, for ever.
    pub(super) async fn keep_saving(self: Arc<Self>) {
        loop {
            let _ = tokio::time::timeout(SAVING, self.moved.notified()).await;
            self.save().await;
        }
    }

    pub(super) async fn save(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let latest = move || {
            this.file.iter().for_each(|file| file.save(|| this.state.lock().sighting.clone()));
        };
        let _ = tokio::task::spawn_blocking(latest).await;
    }

    /// Forgets which primary was the latest. The chains' ends stay, for the gaps to be recorded.
    /// This blocks.
    pub(super) fn forget_primary(&self) -> std::io::Result<()> {
        let Sighting { primary, address, chains, .. } = self.state.lock().sighting.clone();
        let Some(file) = &self.file else { return Ok(()) };
        // The first write takes away a sighting that was made at another address.
        file.write(Sighting { address: address.clone(), primary, ..Sighting::default() }, true)?;
        file.write(Sighting { address, chains, ..Sighting::default() }, true)
    }
}

impl State {
    /// Takes up what an earlier process saw of the tables on `server`, or else of this address.
    fn recall(&mut self, server: Option<&Primary>) {
        let (candidates, address) = (std::mem::take(&mut self.candidates), &self.sighting.address);
        let by_server = candidates.iter().find(|it| server.is_some_and(|at| it.includes(at)));
        if let Some(found) = by_server.or(candidates.iter().find(|it| it.address == *address)) {
            self.sighting = Sighting { address: address.clone(), ..found.clone() };
            self.was_used = true;
        }
    }
}
