//! Who may sign in to a running server, as reloads change that.

use std::path::PathBuf;

use duta_server::{AdminSettings, Service, ServiceExt};

use super::narrowing::{CredentialSet, UncheckedFile};
use crate::ConfigError;
use crate::file::operators::build_operators;
use crate::file::{Config, ConfigText};

pub(crate) struct ActiveCredentials {
    service: Service,
    /// The credentials of the last file that could be used, and that file.
    last_good: (CredentialSet, ConfigText),
    /// The CA file that the listener was started with. It cannot change to another.
    client_ca: Option<PathBuf>,
}

impl ActiveCredentials {
    pub(crate) fn new(service: Service, config: &Config) -> Self {
        let credentials = CredentialSet::of(config);
        let client_ca = credentials.client_ca.clone();
        Self { service, last_good: (credentials, config.text.clone()), client_ca }
    }

    /// Notes that `config` has been put in force, and withdraws the client CA unless it still names it.
    pub(crate) fn note_in_force(&mut self, config: &Config) {
        let mut credentials = CredentialSet::of(config);
        self.service.state().withdraw_client_ca(credentials.client_ca != self.client_ca);
        credentials.client_ca.take_if(|path| Some(&*path) != self.client_ca.as_ref());
        self.last_good = (credentials, config.text.clone());
    }

    /// Leaves in force only those of the last good credentials that `file` still lists.
    pub(crate) fn narrow(&self, file: &UncheckedFile, is_public: bool) -> Result<(), ConfigError> {
        let (credentials, text) = &self.last_good;
        let credentials = credentials.narrowed_by(file, is_public);
        let (state, auth) = (self.service.state(), credentials.auth.build(text)?);
        let tokens = AdminSettings {
            token: credentials.admin_token.as_deref().map(Into::into),
            metrics_token: credentials.metrics_token.as_deref().map(Into::into),
            operators: build_operators(&credentials.operators, text)?,
            hosts: Vec::new(),
        };
        let replaced = tokens.check_form().and_then(|()| state.replace_auth(auth));
        replaced.map_err(|why| why.to_string())?;
        state.replace_admin_tokens(tokens);
        state.withdraw_client_ca(credentials.client_ca != self.client_ca);
        Ok(())
    }
}
