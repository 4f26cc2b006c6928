//! Reads a caller's token, and refreshes it once for all replicas.
//!
//! Many issuers take a refresh token only once, and end the grant if they see it again. So a replica
//! first claims the refresh in the account's document, and the others wait for its result.

use std::sync::Arc;
use std::time::Duration;

use duta_oauth::{IssuedToken, OAuthError, SerializableSecret};
use duta_types::Timestamp;
use http::HeaderValue;
use tokio::time::{sleep, timeout};

use crate::provider::ServedProvider;
use crate::{Account, AccountError, AccountProvider, AccountState, ProviderSettings};

const REFRESH_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a claim holds, and so how long a replica that dies with one holds up the caller's calls.
const CLAIM_TIME: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);
/// The new refresh token exists nowhere else, so storing it is tried this often, a second apart.
const STORE_TRIES: u32 = 8;
/// These refusals are about the issuer or the client, and say nothing of the account.
const NOT_ABOUT_THE_ACCOUNT: [&str; 3] =
    ["invalid_client", "server_error", "temporarily_unavailable"];

/// An account whose refresh this replica has claimed.
struct ClaimedAccount {
    account: Account,
    key: String,
    version: u32,
    refresh_token: SerializableSecret,
}

impl AccountProvider {
    /// An `Authorization` header for `caller`, other than the one that was just `refused`. It is
    /// `None` if the caller must connect an account first.
    pub async fn token(
        &self,
        caller: &str,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, AccountError> {
        let token = self.served()?.token(caller, refused).await?;
        Ok(token.as_ref().map(IssuedToken::header).transpose()?)
    }
}

impl ServedProvider {
    async fn token(
        self: Arc<Self>,
        caller: &str,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<IssuedToken>, AccountError> {
        let (store, key) = (self.store()?, self.account_key(caller));
        loop {
            // The store is read for each call, so that a revocation holds on every replica at once.
            let Some(stored) = store.document(&key).await? else { return Ok(None) };
            let Some(mut account) = Account::of(&stored).filter(|it| self.may_use(it)) else {
                return Ok(None);
            };
            let Some(encrypted) = &account.tokens else { return Ok(None) };
            let token: IssuedToken = self.settings.keys.decrypt(&key, encrypted)?;
            let is_connected = account.state == AccountState::Connected;
            if is_connected && token.is_usable(refused) {
                return Ok(Some(token));
            }
            let (Some(refresh_token), now) = (token.refresh, Timestamp::now()) else {
                if is_connected {
                    account.state = AccountState::Expired;
                    store
                        .put_documents(vec![account.document(&key, stored.version)], Vec::new())
                        .await?;
                }
                return Ok(None);
            };
            if account.refreshing_until.is_some_and(|until| until > now) {
                sleep(POLL).await;
                continue;
            }
            account.refreshing_until = Some(now.after(CLAIM_TIME));
            let claim = account.document(&key, stored.version);
            let version = claim.version;
            if store.put_documents(vec![claim], Vec::new()).await? {
                // A refresh that a canceled call dropped halfway would lose the account.
                let claimed = ClaimedAccount { account, key, version, refresh_token };
                let refreshed = tokio::spawn(async move { self.refresh(claimed).await });
                return refreshed.await.map_err(|_| AccountError::NotServed)?;
            }
        }
    }

    /// An account that was connected for fewer scopes than are configured now must be connected again.
    fn may_use(&self, account: &Account) -> bool {
        account.state != AccountState::Revoked
            && self.settings.params.scopes.iter().all(|scope| account.scopes.contains(scope))
    }

    async fn refresh(&self, claimed: ClaimedAccount) -> Result<Option<IssuedToken>, AccountError> {
        let ClaimedAccount { mut account, key, version, refresh_token } = claimed;
        let outcome = match self.ask_for_refresh(&refresh_token).await {
            Ok(mut token) => {
                token.refresh.get_or_insert(refresh_token);
                account.tokens = Some(self.settings.keys.encrypt(&key, &token));
                account.state = AccountState::Connected;
                Ok(Some(token))
            }
            // Issuers do not agree on the code for a grant that has ended, and some use that code for
            // a wrong client secret too. So the tokens are kept, and the next call tries them again.
            Err(OAuthError::Refused { code, description })
                if !NOT_ABOUT_THE_ACCOUNT.contains(&&*code) =>
            {
                let Account { caller, agent, .. } = &account;
                tracing::warn!(?caller, agent, ?code, ?description, "an account was not refreshed");
                account.state = AccountState::Expired;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        };
        account.refreshing_until = None;
        if self.store_refreshed(&account, &key, version).await? {
            return outcome;
        }
        // The account was revoked, erased or connected anew meanwhile.
        let stored = self.store()?.document(&key).await?;
        let is_kept = stored.as_ref().and_then(Account::of).is_some_and(|it| self.may_use(&it));
        match outcome {
            Ok(Some(token)) if !is_kept => self.revoke(&token).await.map(|()| None),
            outcome => outcome,
        }
    }

    async fn ask_for_refresh(&self, token: &SerializableSecret) -> Result<IssuedToken, OAuthError> {
        let ProviderSettings { issuer, params, connector, .. } = &*self.settings;
        let refresh = async {
            let endpoint = issuer.endpoint(connector).await?;
            endpoint.refresh(connector, &issuer.client, params, token).await
        };
        let late = || OAuthError::Unusable("the issuer did not answer in time".to_owned());
        timeout(REFRESH_TIMEOUT, refresh).await.map_err(|_| late())?
    }

    /// Returns false if the document has changed since it had `version`.
    async fn store_refreshed(
        &self,
        account: &Account,
        key: &str,
        version: u32,
    ) -> Result<bool, AccountError> {
        let store = self.store()?;
        let put = || store.put_documents(vec![account.document(key, version)], Vec::new());
        for _ in 1..STORE_TRIES {
            match put().await {
                Ok(is_stored) => return Ok(is_stored),
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
        }
        Ok(put().await?)
    }
}
