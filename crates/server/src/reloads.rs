//! The state that reloads of the configuration change beside `auth`, and the status of the last
//! reload.

use parking_lot::RwLock;

use crate::AdminSettings;

#[derive(Default)]
pub(crate) struct Reloads {
    /// The reloaded settings, whose tokens replace those that the admin listener was started with.
    pub(crate) admin: RwLock<Option<AdminSettings>>,
    pub(crate) status: RwLock<ReloadStatus>,
}

#[derive(Clone, Default)]
pub(crate) struct ReloadStatus {
    /// Why the last reload failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) failures: u64,
    /// The keys whose changes are not in force until a restart.
    pub(crate) awaiting_restart: Vec<String>,
}
