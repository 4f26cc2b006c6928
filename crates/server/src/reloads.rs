//! What reloads of the configuration change beside `auth`, and how they have gone.

use parking_lot::RwLock;

use crate::{AdminSettings, Site};

#[derive(Default)]
pub(crate) struct Reloads {
    /// Its tokens take the place of those that the admin listener was started with.
    pub(crate) admin: RwLock<Option<AdminSettings>>,
    pub(crate) outcome: RwLock<Outcome>,
}

#[derive(Clone, Default)]
pub(crate) struct Outcome {
    /// Why the last reload failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) failures: u64,
    /// The keys whose changes are not in force until a restart.
    pub(crate) awaiting_restart: Vec<String>,
}

impl Site {
    /// Has the admin listener take the tokens of `settings`, which must have been checked.
    pub fn replace_admin_tokens(&self, settings: AdminSettings) {
        *self.reloads.admin.write() = Some(settings);
    }

    /// Sets whether client certificates sign nobody in. Streams that they opened then end.
    pub fn withdraw_client_ca(&self, is_withdrawn: bool) {
        self.authenticator.withdraw_client_ca(is_withdrawn);
    }

    /// Notes how a reload went, for the metrics and the console.
    pub fn record_reload(&self, failure: Option<String>, awaiting_restart: Vec<String>) {
        let mut outcome = self.reloads.outcome.write();
        let failures = outcome.failures + u64::from(failure.is_some());
        *outcome = Outcome { failure, failures, awaiting_restart };
    }
}
