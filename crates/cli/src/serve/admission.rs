//! Who may sign in to a running server, as reloads change that.

use std::path::PathBuf;

use duta::Service;
use duta_server::AdminSettings;
use duta_server::ServiceExt;

use crate::config::{Config, Credentials, Listed, Origin};
use crate::problem::Problem;

pub(super) struct Admission {
    service: Service,
    /// Those of the last file that could be used, and that file.
    last_good: (Credentials, Origin),
    /// The listener reads only the file that it was started with.
    client_ca: Option<PathBuf>,
}

impl Admission {
    pub(super) fn new(service: Service, config: &Config) -> Self {
        let credentials = Credentials::of(config);
        let client_ca = credentials.client_ca.clone();
        Self { service, last_good: (credentials, config.origin.clone()), client_ca }
    }

    /// Puts the credentials of `config` in force, or changes nothing.
    pub(super) fn replace(&mut self, config: &Config) -> Result<(), Problem> {
        let mut credentials = Credentials::of(config);
        self.apply(&credentials, &config.origin)?;
        credentials.client_ca.take_if(|path| Some(&*path) != self.client_ca.as_ref());
        self.last_good = (credentials, config.origin.clone());
        Ok(())
    }

    /// Leaves in force only those of the last good credentials that `file` still lists.
    pub(super) fn narrow(&self, file: &Listed, is_public: bool) -> Result<(), Problem> {
        let (credentials, origin) = &self.last_good;
        self.apply(&credentials.narrowed_by(file, is_public), origin)
    }

    fn apply(&self, credentials: &Credentials, origin: &Origin) -> Result<(), Problem> {
        let (site, auth) = (self.service.state(), credentials.auth.build(origin)?);
        let tokens = AdminSettings {
            token: credentials.admin_token.as_deref().map(Into::into),
            metrics_token: credentials.metrics_token.as_deref().map(Into::into),
            hosts: Vec::new(),
        };
        tokens
            .check_form()
            .and_then(|()| site.replace_auth(auth))
            .map_err(|why| why.to_string())?;
        site.replace_admin_tokens(tokens);
        site.withdraw_client_ca(credentials.client_ca != self.client_ca);
        Ok(())
    }
}
