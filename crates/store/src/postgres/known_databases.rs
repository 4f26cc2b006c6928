//! What a replica last saw of its database, which `postgres.json` keeps across restarts.

use std::io;
use std::path::Path;
use std::sync::Once;

use duta_trust::PrivateFile;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::primary::Primary;
use crate::audit_chain::ChainEnd;

const FILE_NAME: &str = "postgres.json";
/// One data directory may be used with several databases in turn.
const MAX_DATABASES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct KnownDatabase {
    /// The user, the hosts and the database's name.
    pub(super) address: String,
    pub(super) primary: Option<Primary>,
    /// The system identifiers of servers that the tables have moved away from.
    pub(super) former_systems: Vec<i64>,
    pub(super) chains: Vec<ChainEnd>,
}

impl KnownDatabase {
    /// Whether the tables on `server` are the ones that were seen, or an earlier or later copy.
    pub(super) fn includes(&self, server: &Primary) -> bool {
        self.primary.as_ref().is_some_and(|known| {
            known.schema == server.schema
                && (known.system == server.system || self.former_systems.contains(&server.system))
        })
    }

    /// Why `server` is behind the primary that was seen, if it is.
    pub(super) fn supersedes(&self, server: &Primary) -> Option<String> {
        let known = self.primary.as_ref()?;
        if known.system != server.system {
            let is_former = self.former_systems.contains(&server.system);
            return is_former.then(|| "the tables have moved to another server since".to_owned());
        }
        let (found, latest) = (server.timeline, known.timeline);
        (found < latest).then(|| format!("it is on timeline {found}, and {latest} has taken over"))
    }

    fn is_of_same_tables(&self, other: &Self) -> bool {
        self.address == other.address || other.primary.as_ref().is_some_and(|it| self.includes(it))
    }
}

/// The file in a data directory, which replicas may share. Its methods block.
pub(super) struct KnownDatabasesFile {
    file: PrivateFile,
    /// What this process last wrote, or failed to.
    saved: Mutex<KnownDatabase>,
    warning: Once,
}

impl KnownDatabasesFile {
    pub(super) fn in_directory(directory: &Path) -> Self {
        let file = PrivateFile::new(directory.join(FILE_NAME));
        Self { file, saved: Mutex::default(), warning: Once::new() }
    }

    /// The databases in the file, or none if it cannot be read.
    pub(super) fn load(&self) -> Vec<KnownDatabase> {
        let warn = |error: &io::Error| {
            tracing::warn!("cannot read {}: {error}", self.file.path().display())
        };
        self.read().inspect_err(warn).unwrap_or_default()
    }

    /// Writes `latest` if it has changed. A replica does not need a writable data directory, so a
    /// failure is only logged.
    pub(super) fn save(&self, latest: impl FnOnce() -> KnownDatabase) {
        let mut saved = self.saved.lock();
        let latest = latest();
        if std::mem::replace(&mut *saved, latest.clone()) != latest
            && let Err(error) = self.write(latest, false)
        {
            self.warning.call_once(|| {
                tracing::warn!(
                    "cannot write {}, so after a restart this replica will not know an old primary \
                     or an emptied database: {error}",
                    self.file.path().display()
                );
            });
        }
    }

    fn read(&self) -> io::Result<Vec<KnownDatabase>> {
        let Some(json) = self.file.read()? else { return Ok(Vec::new()) };
        Ok(serde_json::from_slice(&json)?)
    }

    /// Replaces what the file says of the same tables with `latest`. Unless `overrules` is set, the
    /// file is left alone if another replica has recorded a later primary there.
    pub(super) fn write(&self, latest: KnownDatabase, overrules: bool) -> io::Result<()> {
        let locked = self.file.lock()?;
        let all = self.read().unwrap_or_default().into_iter();
        let (same, mut all): (Vec<_>, Vec<_>) = all.partition(|it| it.is_of_same_tables(&latest));
        let is_behind = |ours| same.iter().any(|it| it.supersedes(ours).is_some());
        if !overrules && latest.primary.as_ref().is_some_and(is_behind) {
            return Ok(());
        }
        all.insert(0, latest);
        all.truncate(MAX_DATABASES);
        locked.replace(&serde_json::to_vec_pretty(&all)?)
    }
}
