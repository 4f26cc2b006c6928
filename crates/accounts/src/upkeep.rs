//! What a server does for its stored accounts unasked: it checks its keys, moves accounts to a new
//! key, and tells the issuer of revocations.

use std::sync::Weak;
use std::time::Duration;

use duta_engine::store::{DocumentQuery, StoredDocument};
use duta_oauth::{IssuedToken, OAuthError};
use tokio::time::sleep;

use crate::provider::ServedProvider;
use crate::{ACCOUNTS, Account, AccountError, AccountState, ProviderSettings};

const PAGE: u16 = 500;
const REVOCATION_POLL: Duration = Duration::from_secs(2);
/// The pause after the issuer or the store has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(60);

impl ServedProvider {
    /// Refuses keys that would not open every account, and then moves the accounts to the first key.
    pub(crate) async fn check_keys(&self) -> Result<(), String> {
        let unusable = |error| format!("cannot use the accounts of `{}`: {error}", self.agent);
        let mut accounts = self.accounts(false).await.map_err(unusable)?;
        accounts.retain(|(_, account)| account.state != AccountState::Revoked);
        let (keys, agent) = (&self.settings.keys, &self.agent);
        let tokens = accounts.iter().filter_map(|(_, account)| account.tokens.as_ref());
        match tokens.filter(|tokens| !keys.has_key_of(tokens)).count() {
            0 => self.encrypt_anew(accounts).await.map_err(unusable),
            count => Err(format!(
                "the `encryption_key` of `{agent}` is not the one that its connected accounts were \
                 stored with ({count} of them), and nothing was changed. Put that key back, or list \
                 it after the new one. If it is lost, run `duta account revoke --all --agent {agent}`, \
                 and callers are asked to connect again"
            )),
        }
    }

    async fn encrypt_anew(
        &self,
        accounts: Vec<(StoredDocument, Account)>,
    ) -> Result<(), AccountError> {
        let (keys, store) = (&self.settings.keys, self.store()?);
        for (StoredDocument { key, version, .. }, mut account) in accounts {
            // A write would make the replica that is refreshing the account lose its result.
            let is_idle = account.refreshing_until.is_none();
            if let Some(old) = account.tokens.take_if(|it| is_idle && !keys.is_current(it)) {
                account.tokens =
                    Some(keys.encrypt(&key, &keys.decrypt::<IssuedToken>(&key, &old)?));
                store.put_documents(vec![account.document(&key, version)], Vec::new()).await?;
            }
        }
        Ok(())
    }

    /// Revokes the tokens of each account that an operator revokes, for as long as `provider` is served.
    pub(crate) async fn revoke_at_issuer(provider: Weak<Self>) {
        while let Some(provider) = provider.upgrade() {
            let pause = match provider.revoke_open_accounts().await {
                Ok(()) => REVOCATION_POLL,
                Err(AccountError::NotServed) => return,
                Err(error) => {
                    let (agent, error) = (&*provider.agent, error.to_string());
                    tracing::warn!(agent, ?error, "revoked accounts could not be attended to");
                    RETRY_PAUSE
                }
            };
            drop(provider);
            sleep(pause).await;
        }
    }

    async fn revoke_open_accounts(&self) -> Result<(), AccountError> {
        for (StoredDocument { key, version, .. }, mut account) in self.accounts(true).await? {
            let tokens = account.tokens.take();
            if let Some(Ok(token)) = tokens.map(|it| self.settings.keys.decrypt(&key, &it)) {
                self.revoke(&token).await?;
            }
            self.store()?.put_documents(vec![account.document(&key, version)], Vec::new()).await?;
        }
        Ok(())
    }

    /// Revokes `token` and its grant, if the issuer has an endpoint for that (RFC 7009).
    pub(crate) async fn revoke(&self, token: &IssuedToken) -> Result<(), AccountError> {
        let ProviderSettings { issuer, connector, .. } = &*self.settings;
        let Ok(endpoint) = issuer.issuer(connector).await?.revocation_endpoint() else {
            return Ok(());
        };
        let secret = token.refresh.as_ref().unwrap_or(&token.access);
        match endpoint.revoke(connector, &issuer.client, secret).await {
            Err(OAuthError::Refused { code, .. }) => {
                tracing::warn!(agent = &*self.agent, ?code, "the issuer did not revoke a token");
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }

    /// This provider's accounts, each with its document.
    async fn accounts(
        &self,
        only_open: bool,
    ) -> Result<Vec<(StoredDocument, Account)>, AccountError> {
        let (store, mut accounts) = (self.store()?, Vec::new());
        let collection = ACCOUNTS.to_owned();
        let mut query = DocumentQuery { collection, only_open, after: None, limit: PAGE };
        loop {
            let page = store.documents(query.clone()).await?;
            query.after = page.get(usize::from(PAGE) - 1).map(|last| (last.time, last.key.clone()));
            let read =
                page.into_iter().filter_map(|it| Account::of(&it).map(|account| (it, account)));
            accounts.extend(read.filter(|(_, account)| account.provider == self.id));
            if query.after.is_none() {
                return Ok(accounts);
            }
        }
    }
}
