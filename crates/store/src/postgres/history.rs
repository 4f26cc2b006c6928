//! What a replica knows of its database's past. With it the replica refuses an old primary, and
//! notices that commits may be lost. The replica's connections, lease and writer share it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_postgres::Client;

use super::error::{PgError, Result};
use super::known_databases::{KnownDatabase, KnownDatabasesFile};
use super::primary::{Primary, ServerIdentity, identify};
use super::url::DatabaseUrl;
use crate::audit_chain::ChainEnd;

const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct DatabaseHistory {
    url: DatabaseUrl,
    allows_standby: bool,
    file: Option<KnownDatabasesFile>,
    state: Mutex<HistoryState>,
    /// Whether the server refuses to report its identity.
    hides_identity: AtomicBool,
    /// The mark of the last commit that the database has acknowledged.
    mark: AtomicI64,
    /// How many checks for lost commits have been requested since the last one was made.
    pending_loss_checks: watch::Sender<u64>,
    moved: Notify,
}

#[derive(Default)]
struct HistoryState {
    known: KnownDatabase,
    /// The databases in the file. The first connection shows which of them this one is.
    candidates: Vec<KnownDatabase>,
    was_used: bool,
    /// When the primary last changed. Older connections may lead to an old primary.
    moved_at: Option<Instant>,
    /// Whether the primary has changed since lost commits were last looked for.
    has_moved: bool,
    /// The last old primary that was logged.
    refused: Option<Primary>,
}

impl DatabaseHistory {
    /// With a `directory`, the history starts from what is saved there. This blocks.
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
        let file = directory.map(KnownDatabasesFile::in_directory);
        let state = HistoryState {
            known: KnownDatabase { address: url.address(), ..KnownDatabase::default() },
            candidates: file.iter().flat_map(KnownDatabasesFile::load).collect(),
            was_used: directory.is_some_and(crate::sqlite::was_migrated),
            ..HistoryState::default()
        };
        Self {
            url: url.clone(),
            allows_standby: false,
            file,
            state: state.into(),
            hides_identity: AtomicBool::new(false),
            mark: AtomicI64::new(0),
            pending_loss_checks: watch::Sender::new(1),
            moved: Notify::new(),
        }
    }

    /// Fails if `client` has reached a standby or an old primary.
    pub(super) async fn check(&self, client: &Client) -> Result<()> {
        if self.hides_identity.load(SeqCst) {
            return Ok(());
        }
        match identify(client).await? {
            ServerIdentity::Primary { primary, has_tables } => {
                self.accept_primary(primary, has_tables)
            }
            ServerIdentity::Standby if self.allows_standby => Ok(()),
            ServerIdentity::Standby => {
                Err(PgError::Unreachable("it is a read-only standby".to_owned()))
            }
            ServerIdentity::Hidden(why) => {
                self.state.lock().load(None);
                if !self.hides_identity.swap(true, SeqCst) {
                    let url = &self.url;
                    tracing::warn!("an old primary of {url} cannot be told from a new one: {why}");
                }
                Ok(())
            }
        }
    }

    fn accept_primary(&self, server: Primary, has_tables: bool) -> Result<()> {
        let mut state = self.state.lock();
        state.load(Some(&server));
        if let Some(why) = state.known.supersedes(&server) {
            let why = format!(
                "it is an old primary, which lacks later commits: {why}. Lead the URL to the new \
                 primary. If that is gone for good, stop the replicas, and run `duta accept-loss` \
                 for the data directory of each"
            );
            if state.refused.replace(server.clone()) != Some(server) {
                tracing::error!("a server of {} is refused: {why}", self.url);
            }
            return Err(PgError::Unreachable(why));
        }
        match state.known.primary.clone() {
            Some(known) if known == server => return Ok(()),
            // An empty server at the same address must not displace the one that has the tasks.
            Some(known) if known.system != server.system && !has_tables => return Ok(()),
            Some(known) => {
                let former = Some(known.system).filter(|system| *system != server.system);
                state.known.former_systems.extend(former);
                (state.moved_at, state.has_moved) = (Some(Instant::now()), true);
                tracing::warn!("{} has a new primary, on timeline {}", self.url, server.timeline);
                self.request_loss_check();
                self.moved.notify_one();
            }
            None => {}
        }
        state.known.primary = Some(server);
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

    /// The mark of the last acknowledged commit. The stored mark is lower only if commits are lost.
    pub(super) fn mark(&self) -> i64 {
        self.mark.load(SeqCst)
    }

    pub(super) fn set_mark(&self, mark: i64) {
        self.mark.store(mark, SeqCst);
    }

    /// Has the writer check for lost commits before its next commit.
    pub(super) fn request_loss_check(&self) {
        self.pending_loss_checks.send_modify(|count| *count += 1);
    }

    pub(super) fn pending_loss_checks(&self) -> u64 {
        *self.pending_loss_checks.borrow()
    }

    pub(super) async fn until_loss_check_requested(&self) {
        let _ = self.pending_loss_checks.subscribe().wait_for(|count| *count > 0).await;
    }

    /// The ends that the audit chains have had, and whether the primary has changed since.
    pub(super) fn expected_ends(&self) -> (Vec<ChainEnd>, bool) {
        let state = self.state.lock();
        (state.known.chains.clone(), state.has_moved)
    }

    /// Notes that `checked` requests have been served, and that the `lost` ends are recorded as
    /// gaps. If more checks have been requested meanwhile, all of them stay pending.
    pub(super) fn finish_loss_checks(&self, checked: u64, lost: &[ChainEnd]) {
        let mut state = self.state.lock();
        state.known.chains.retain(|end| !lost.contains(end));
        if self.pending_loss_checks.send_if_modified(|count| {
            let is_all = *count == checked;
            *count = if is_all { 0 } else { *count };
            is_all
        }) {
            state.has_moved = false;
        }
    }

    /// Notes that a chain has reached `end`.
    pub(super) fn observe(&self, end: ChainEnd) {
        let chains = &mut self.state.lock().known.chains;
        match chains.iter_mut().find(|known| known.chain() == end.chain()) {
            Some(known) if known.position < end.position => *known = end,
            Some(_) => {}
            None => chains.push(end),
        }
    }

    /// Keeps the file up to date, for ever.
    pub(super) async fn keep_saving(self: Arc<Self>) {
        loop {
            let _ = tokio::time::timeout(SAVE_INTERVAL, self.moved.notified()).await;
            self.save().await;
        }
    }

    pub(super) async fn save(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let latest = move || {
            this.file.iter().for_each(|file| file.save(|| this.state.lock().known.clone()));
        };
        let _ = tokio::task::spawn_blocking(latest).await;
    }

    /// Forgets which primary was the latest. The chains' ends are kept, so that any gaps are still
    /// recorded. This blocks.
    pub(super) fn forget_primary(&self) -> std::io::Result<()> {
        let KnownDatabase { primary, address, chains, .. } = self.state.lock().known.clone();
        let Some(file) = &self.file else { return Ok(()) };
        let blank = KnownDatabase { address, ..KnownDatabase::default() };
        // The first write removes what was recorded of these tables at another address.
        file.write(KnownDatabase { primary, ..blank.clone() }, true)?;
        file.write(KnownDatabase { chains, ..blank }, true)
    }
}

impl HistoryState {
    /// Adopts what an earlier process saw of the tables on `server`, or else at this address.
    fn load(&mut self, server: Option<&Primary>) {
        let (candidates, address) = (std::mem::take(&mut self.candidates), &self.known.address);
        let by_server = candidates.iter().find(|it| server.is_some_and(|at| it.includes(at)));
        if let Some(found) = by_server.or(candidates.iter().find(|it| it.address == *address)) {
            self.known = KnownDatabase { address: address.clone(), ..found.clone() };
            self.was_used = true;
        }
    }
}
