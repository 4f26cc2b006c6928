//! One source's issuer and keys, and where that source is served.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use duta_engine::ext::*;
use duta_engine::{Profile, StartContext, StartHook, Store, state_key};
use duta_net::{Connector, is_loopback};
use duta_oauth::{IssuerAccount, TokenParams};
use parking_lot::RwLock;
use url::Url;

use crate::{ACCOUNTS, AccountError, EncryptionKeys};

const NO_PUBLIC_URL: &str = "for people to connect accounts, `public_url` must be the https address at \
    which their browsers reach this server. Only a server on loopback can do without that";

/// What the operator says of the accounts at one API.
#[derive(Debug)]
pub struct ProviderSettings {
    /// Duta's registration at the API's issuer.
    pub issuer: IssuerAccount,
    /// What to ask that issuer for.
    pub params: TokenParams,
    /// What the tokens are encrypted with.
    pub keys: EncryptionKeys,
    /// Sends the requests to the issuer.
    pub connector: Connector,
}

/// Connects accounts at one issuer, and supplies their tokens. Clones share it.
#[derive(Clone)]
pub struct AccountProvider(Arc<ProviderState>);

struct ProviderState {
    settings: Arc<ProviderSettings>,
    served: RwLock<Option<Arc<ServedProvider>>>,
}

/// A provider whose server has started.
pub(crate) struct ServedProvider {
    pub(crate) settings: Arc<ProviderSettings>,
    /// Stands for the agent, the issuer, the client and the resource. A person agrees to all four, so
    /// an account is not used once any of them has changed.
    pub(crate) id: String,
    pub(crate) agent: Arc<str>,
    /// The URL of the server's `/`, with no slash at its end.
    pub(crate) public_url: String,
    pub(crate) is_audited: bool,
    /// The reference is weak, so that an agent which outlives its server does not keep the store open.
    store: Weak<dyn Store>,
}

impl AccountProvider {
    /// A provider that can be used once it has been [attached](Self::attach_to) and served.
    pub fn new(settings: ProviderSettings) -> Self {
        Self(Arc::new(ProviderState { settings: settings.into(), served: RwLock::default() }))
    }

    /// Lets the server of the agent with this `profile` start the provider, and serve its pages.
    pub fn attach_to(&self, profile: &mut Profile) {
        profile.attach::<Arc<dyn StartHook>>(Arc::new(self.clone()));
        profile.attach(self.clone());
    }

    pub(crate) fn served(&self) -> Result<Arc<ServedProvider>, AccountError> {
        self.0.served.read().clone().ok_or(AccountError::NotServed)
    }
}

#[async_trait]
impl StartHook for AccountProvider {
    async fn start(&self, context: &StartContext) -> Result<(), String> {
        let is_safe = |url: Url| url.scheme() == "https" || is_loopback(&url);
        let public_url = context.public_url.as_deref().filter(|url| url.parse().is_ok_and(is_safe));
        let settings = Arc::clone(&self.0.settings);
        let TokenParams { resource, audience, .. } = &settings.params;
        let served = Arc::new(ServedProvider {
            id: state_key(&[
                &context.agent,
                settings.issuer.url().trim_end_matches('/'),
                &settings.issuer.client.id,
                resource.as_deref().unwrap_or_default(),
                audience.as_deref().unwrap_or_default(),
            ]),
            agent: Arc::clone(&context.agent),
            public_url: public_url.ok_or(NO_PUBLIC_URL)?.trim_end_matches('/').to_owned(),
            is_audited: context.is_audited,
            store: Arc::downgrade(&context.store),
            settings,
        });
        served.check_keys().await?;
        tokio::spawn(ServedProvider::revoke_at_issuer(Arc::downgrade(&served)));
        *self.0.served.write() = Some(served);
        Ok(())
    }
}

impl ServedProvider {
    pub(crate) fn store(&self) -> Result<Arc<dyn Store>, AccountError> {
        self.store.upgrade().ok_or(AccountError::NotServed)
    }

    /// The key of the document that holds `caller`'s account.
    pub(crate) fn account_key(&self, caller: &str) -> String {
        format!("{ACCOUNTS}/{}", state_key(&[&self.id, caller]))
    }
}
