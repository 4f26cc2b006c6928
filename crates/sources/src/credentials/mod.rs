//! The credential that each call carries: the source's own, or its caller's.
//!
//! Every kind of source asks [`SourceCredentials`] for each request. So a caller never gets another's
//! credential, and a secret that is renewed reaches even the tasks that are running.

mod call;
mod oauth;
mod set;
mod settings;

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Caller, Failure, Outcome, Profile, Turn};
use duta_net::Connector;
use duta_skills::{
    CallContext, CallerCheck, CredentialRenewal, LoadContext, SourceError, redaction,
};
use duta_trust::secrets::Redactor;
use http::HeaderName;
use parking_lot::RwLock;
use url::Url;

pub(crate) use call::{CallCredential, CallTokens, CredentialError};
pub(crate) use oauth::CallingAs;
pub use oauth::{ClientCredential, SourceOAuth};
use set::CredentialSet;
pub(crate) use set::grants_of;
pub use settings::CallerCredential;
pub(crate) use settings::CredentialSettings;

/// What a source's credentials are for.
pub(crate) struct CredentialTarget {
    /// Whether the source is a command, and not at a URL.
    pub(crate) is_command: bool,
    /// What a token is for, unless the settings name another resource.
    pub(crate) resource: Option<Url>,
    /// Sends the requests to the issuer.
    pub(crate) connector: Connector,
}

/// The credentials of one source.
pub(crate) struct SourceCredentials {
    current: RwLock<Arc<CredentialSet>>,
    target: CredentialTarget,
    /// Hides the secrets that the source was loaded with.
    redactor: Arc<Redactor>,
    /// The headers that the API's document declares to be keys.
    key_headers: RwLock<Vec<HeaderName>>,
}

impl SourceCredentials {
    /// `redactor` must hide the secrets that all of the source's calls share.
    pub(crate) fn new(
        settings: &CredentialSettings,
        target: CredentialTarget,
        redactor: &Arc<Redactor>,
        context: &LoadContext,
    ) -> Result<Arc<Self>, SourceError> {
        settings.check(target.is_command)?;
        let calling_as = target.start(settings)?;
        let set = CredentialSet::new(settings, calling_as, Arc::clone(redactor), &target, context)?;
        Ok(Arc::new(Self {
            current: RwLock::new(set.into()),
            target,
            redactor: Arc::clone(redactor),
            key_headers: RwLock::default(),
        }))
    }

    /// Has the values of these headers treated as secrets, whatever they look like.
    pub(crate) fn declare_keys(&self, headers: Vec<HeaderName>) {
        *self.key_headers.write() = headers;
    }

    /// The credential for a request that is made for no caller, such as that for a list of tools.
    pub(crate) fn shared(&self) -> Arc<CallCredential> {
        Arc::clone(&self.current.read().shared)
    }

    /// The credential for a request of `caller`'s. `None` stands for a caller who is not known.
    pub(crate) fn of(
        &self,
        caller: Option<&Caller>,
    ) -> Result<Arc<CallCredential>, CredentialError> {
        let set = self.current.read();
        if !set.is_per_caller {
            return Ok(Arc::clone(&set.shared));
        }
        set.of(caller.ok_or(CredentialError::TokenGone)?, &self.key_headers.read())
    }

    pub(crate) fn is_per_caller(&self) -> bool {
        self.current.read().is_per_caller
    }

    pub(crate) fn calling_as(&self) -> Option<CallingAs> {
        self.current.read().calling_as.clone()
    }

    /// What refuses a caller who has no credential, before its call costs or stores anything.
    pub(crate) fn caller_check(self: &Arc<Self>) -> Option<Arc<dyn CallerCheck>> {
        self.is_per_caller().then(|| Arc::clone(self) as _)
    }

    /// Has the turn of a call hide its caller's secrets, and returns that caller's credential.
    pub(crate) fn of_turn(&self, turn: &Turn) -> Result<Arc<CallCredential>, CredentialError> {
        if matches!(self.calling_as(), Some(CallingAs::Caller(_))) {
            turn.need_this_process();
        }
        let credential = self.of(Some(turn.caller()))?;
        turn.redact(Arc::clone(&credential.redactor));
        Ok(credential)
    }

    /// Ends the turn of a call that has sent nothing because of `error`.
    pub(crate) async fn end_turn(
        &self,
        error: CredentialError,
        context: &CallContext,
    ) -> Result<Outcome, Failure> {
        let accounts = match self.calling_as() {
            Some(CallingAs::Account(provider)) => Some(provider),
            _ => None,
        };
        Box::pin(error.end_turn(accounts.as_ref(), context)).await
    }

    /// Lets the server and a later [`renewal`](Self::renewal) find these credentials by `profile`.
    pub(crate) fn attach_to(self: &Arc<Self>, profile: &mut Profile) {
        profile.attach(Arc::clone(self));
        if let Some(CallingAs::Account(provider)) = self.calling_as() {
            provider.attach_to(profile);
        }
    }

    /// The change that puts `settings` in force for the source whose catalog has `profile`. It is
    /// `None` if they differ in more than their values and their callers, since a source's skills
    /// and pages are made for the rest.
    pub(crate) fn renewal(
        profile: &Profile,
        settings: &CredentialSettings,
        context: &LoadContext,
    ) -> Result<Option<CredentialRenewal>, SourceError> {
        let Some(own) = profile.attached::<Arc<Self>>().next().cloned() else { return Ok(None) };
        settings.check(own.target.is_command)?;
        let old = Arc::clone(&own.current.read());
        let has_same_grant = settings.oauth == old.settings.oauth;
        let grants = [&settings.oauth, &old.settings.oauth];
        let is_own_name =
            |it: &Option<SourceOAuth>| it.as_ref().is_some_and(|it| !it.is_per_caller());
        if settings.header_names() != old.settings.header_names()
            || settings.is_per_caller() != old.is_per_caller
            || !(has_same_grant || grants.into_iter().all(is_own_name))
        {
            return Ok(None);
        }
        let calling_as =
            if has_same_grant { old.calling_as.clone() } else { own.target.start(settings)? };
        let mut secrets = set::secrets_among(
            settings.headers.clone(),
            &own.key_headers.read(),
            &context.variables,
        );
        settings.oauth.iter().flat_map(SourceOAuth::secrets).for_each(|secret| secrets.add(secret));
        let redactor = own.redactor.fork();
        redactor.extend(&secrets);
        let redactor = redaction::register(redactor);
        let set = CredentialSet::new(settings, calling_as, redactor, &own.target, context)?;
        Ok(Some(Box::new(move || *own.current.write() = set.into())))
    }
}

impl CallerCheck for SourceCredentials {
    fn check(&self, caller: &Caller) -> Result<(), String> {
        match self.of(Some(caller)) {
            Ok(_) | Err(CredentialError::TokenGone) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    }

    fn may_defer(&self) -> bool {
        self.current.read().settings.oauth.as_ref().is_some_and(SourceOAuth::is_per_caller)
    }

    fn remove_callers(&self, names: &[String]) {
        let mut current = self.current.write();
        *current = Arc::new(current.without_callers(names));
    }
}

impl CredentialTarget {
    #[cfg(feature = "exec")]
    pub(crate) fn command(context: &LoadContext) -> Self {
        Self { is_command: true, resource: None, connector: context.connector.clone() }
    }

    fn start(&self, settings: &CredentialSettings) -> Result<Option<CallingAs>, SourceError> {
        let oauth = settings.oauth.as_ref();
        oauth.map(|oauth| oauth.start(self.resource.as_ref(), &self.connector)).transpose()
    }
}
