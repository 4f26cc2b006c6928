//! Saved logins: one private file each, named for the address that it covers.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{fs, io};

use duta_net::Connector;
use duta_trust::{Locked, PrivateFile, gitignore};
use http::HeaderValue;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::endpoint::{Endpoint, Identity};
use super::token::{Token, words};
use super::{Ask, OAuthError, without_query};

const FOLDER: &str = "tokens";

/// All that a renewal needs, so that no card has a say in one. A change here is a change of format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) covers: String,
    pub(super) token_endpoint: Endpoint,
    pub(super) revocation_endpoint: Option<Endpoint>,
    pub(super) client: Identity,
    pub(super) ask: Ask,
    /// Whether it is the client's own login, and no user's.
    pub(super) is_client: bool,
    /// The audience that each token must show, where the user did not choose the issuer.
    pub(super) audience: Option<String>,
    pub(super) token: Token,
}

/// The place of one login.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    covers: String,
    path: PathBuf,
}

impl Slot {
    pub(super) fn of(covers: &str) -> Option<Self> {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let state = named.filter(|folder| folder.is_absolute());
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
        let name = format!("duta/{FOLDER}/{}.json", hex::encode(Sha256::digest(covers)));
        Some(Self { covers: covers.to_owned(), path: state.join(name) })
    }

    /// The login for `address`, or else for the nearest path above it on the same origin.
    pub(super) async fn covering(address: &str) -> Option<Self> {
        for covers in ancestors(without_query(address)) {
            let slot = Self::of(covers)?;
            if tokio::fs::try_exists(&slot.path).await.unwrap_or(false) {
                return Some(slot);
            }
        }
        None
    }

    pub(super) async fn token(
        &self,
        connector: &Connector,
        refused: Option<&HeaderValue>,
    ) -> Result<Token, OAuthError> {
        let (slot, connector, refused) = (self.clone(), connector.clone(), refused.cloned());
        // A refresh token may be good only once, so its successor is saved even if the call is dropped.
        let renewing = tokio::spawn(async move {
            let file = slot.lock().await?;
            let mut saved = slot.read().await?;
            if !saved.token.serves(refused.as_ref()) {
                saved.renew(&connector).await?;
                slot.write(&file, &saved)?;
            }
            Ok(saved.token)
        });
        renewing.await.map_err(|error| self.fault(error.into()))?
    }

    pub(super) async fn save(&self, saved: &Saved) -> Result<(), OAuthError> {
        saved.check_audience()?;
        self.write(&self.lock().await?, saved)
    }

    /// Has the issuer revoke the login too, if it can.
    pub(super) async fn delete(&self, connector: &Connector) -> Result<(), OAuthError> {
        let _lock = self.lock().await?;
        let saved = self.read().await;
        fs::remove_file(&self.path).map_err(|error| self.fault(error))?;
        if let Ok(Saved { revocation_endpoint: Some(endpoint), client, token, .. }) = saved
            && let Some(refresh) = token.refresh
        {
            let form = Ask::default().form([("token", refresh.text())]);
            if let Err(error) = endpoint.post(connector, &client, form).await {
                tracing::warn!("the login is deleted, but the issuer did not revoke it: {error}");
            }
        }
        Ok(())
    }

    /// Between processes. An issuer that sees one refresh token twice may end the login.
    async fn lock(&self) -> Result<Locked, OAuthError> {
        let file = PrivateFile::new(self.path.clone());
        let locking = tokio::task::spawn_blocking(move || {
            // A home may be a repository.
            let state = file.folder().parent();
            state.map_or(Ok(()), |state| gitignore::create_folder(state, &[FOLDER]))?;
            file.lock()
        });
        locking.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| self.fault(error))
    }

    async fn read(&self) -> Result<Saved, OAuthError> {
        let metadata = tokio::fs::metadata(&self.path).await.map_err(|error| self.fault(error))?;
        if metadata.permissions().mode() & 0o077 != 0 {
            return Err(self.fault(io::Error::other("other users have access to it")));
        }
        let json = tokio::fs::read(&self.path).await.map_err(|error| self.fault(error))?;
        // The parser's own error may quote a secret.
        let saved =
            serde_json::from_slice::<Saved>(&json).ok().filter(|it| it.covers == self.covers);
        saved.ok_or_else(|| self.fault(io::Error::other("it is not a login for this agent")))
    }

    fn write(&self, file: &Locked, saved: &Saved) -> Result<(), OAuthError> {
        let json = serde_json::to_vec(saved).map_err(io::Error::from);
        json.and_then(|json| file.replace(&json)).map_err(|error| self.fault(error))
    }

    fn fault(&self, error: io::Error) -> OAuthError {
        OAuthError::File(self.path.clone(), error)
    }
}

impl Saved {
    async fn renew(&mut self, connector: &Connector) -> Result<(), OAuthError> {
        let Self { token_endpoint: endpoint, client, ask, .. } = &*self;
        let renewed = match &self.token.refresh {
            _ if self.is_client => endpoint.client_credentials(connector, client, ask).await,
            Some(refresh) => {
                let fields = [("grant_type", "refresh_token"), ("refresh_token", refresh.text())];
                let reply =
                    endpoint.post(connector, client, ask.without_scopes().form(fields)).await;
                reply.and_then(|reply| Token::read_bearer(&reply))
            }
            None => Err(OAuthError::Ended("the issuer gave no refresh token".to_owned())),
        };
        let renewed = renewed.map_err(|error| match error {
            OAuthError::Refused { .. } => OAuthError::Ended(error.to_string()),
            other => other,
        })?;
        let before = std::mem::replace(&mut self.token, renewed);
        self.token.refresh = self.token.refresh.take().or(before.refresh);
        self.check_audience()
    }

    /// An issuer that ignores `resource` gives a token that is good elsewhere, and an agent could
    /// name such an issuer just to be sent one.
    fn check_audience(&self) -> Result<(), OAuthError> {
        let Some(wanted) = self.audience.as_deref().map(|it| it.trim_end_matches('/')) else {
            return Ok(());
        };
        match &words(&self.token.access.claims()["aud"])[..] {
            [only] if only.trim_end_matches('/') == wanted => Ok(()),
            _ => Err(OAuthError::Unusable(format!(
                "the token does not show that it is for {wanted} alone, so it was not kept; if the \
                 agent may have this issuer's tokens, name the issuer with --issuer"
            ))),
        }
    }
}

/// `address`, and each path above it, down to its origin. A file has none.
pub(super) fn ancestors(address: &str) -> impl Iterator<Item = &str> {
    let first = Some(address).filter(|address| address.starts_with("http"));
    std::iter::successors(first, |address| {
        address.rsplit_once('/').map(|(above, _)| above).filter(|above| above.contains("://"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_looked_for_no_higher_than_the_origin() {
        let found: Vec<_> = ancestors("https://a.example:8/b/c").collect();
        assert_eq!(
            found,
            ["https://a.example:8/b/c", "https://a.example:8/b", "https://a.example:8"]
        );
        assert_eq!(ancestors("file:///card.json").count(), 0);
    }
}
