//! Saved logins: one private file each, named for the address that it covers.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{fs, io};

use async_trait::async_trait;
use duta_net::Connector;
use duta_oauth::{
    ClientIdentity, IssuedToken, IssuerEndpoint, OAuthError, TokenGrant, TokenParams,
};
use duta_trust::{LockedFile, PrivateFile, gitignore};
use http::HeaderValue;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::reference::without_query;

const FOLDER: &str = "tokens";

/// Everything that a renewal needs, so that no card can influence it. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedLogin {
    pub(super) covers: String,
    pub(super) token_endpoint: IssuerEndpoint,
    pub(super) revocation_endpoint: Option<IssuerEndpoint>,
    pub(super) client: ClientIdentity,
    #[serde(rename = "ask")]
    pub(super) params: TokenParams,
    /// Whether it is the client's own login, and no user's.
    pub(super) is_client: bool,
    /// The audience that each token must show, where the user did not choose the issuer.
    pub(super) audience: Option<String>,
    pub(super) token: IssuedToken,
}

/// The file of one login, which need not exist.
#[derive(Clone, Debug)]
pub(crate) struct LoginFile {
    covers: String,
    path: PathBuf,
}

impl LoginFile {
    pub(super) fn of(covers: &str) -> Option<Self> {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let state = named.filter(|folder| folder.is_absolute());
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
        let name = format!("duta/{FOLDER}/{}.json", hex::encode(Sha256::digest(covers)));
        Some(Self { covers: covers.to_owned(), path: state.join(name) })
    }

    /// The login for `address`, or else for the nearest path above it on the same origin.
    pub(crate) async fn covering(address: &str) -> Option<Self> {
        for covers in ancestors(without_query(address)) {
            let login_file = Self::of(covers)?;
            if tokio::fs::try_exists(&login_file.path).await.unwrap_or(false) {
                return Some(login_file);
            }
        }
        None
    }

    pub(super) async fn save(&self, saved: &SavedLogin) -> Result<(), OAuthError> {
        saved.check_audience()?;
        self.write(&self.lock().await?, saved)
    }

    /// Deletes the login, and has the issuer revoke its refresh token if it can.
    pub(crate) async fn delete(&self, connector: &Connector) -> Result<(), OAuthError> {
        let _lock = self.lock().await?;
        let saved = self.read().await;
        fs::remove_file(&self.path).map_err(|error| self.file_error(error))?;
        if let Ok(SavedLogin { revocation_endpoint: Some(endpoint), client, token, .. }) = saved
            && let Some(refresh) = token.refresh
            && let Err(error) = endpoint.revoke(connector, &client, &refresh).await
        {
            tracing::warn!("the login is deleted, but the issuer did not revoke it: {error}");
        }
        Ok(())
    }

    /// Locks the file against other processes, since an issuer that sees one refresh token twice may
    /// end the login.
    async fn lock(&self) -> Result<LockedFile, OAuthError> {
        let file = PrivateFile::new(self.path.clone());
        let locking = tokio::task::spawn_blocking(move || {
            // A home folder may be a Git repository.
            let state = file.folder().parent();
            state.map_or(Ok(()), |state| gitignore::create_folder(state, &[FOLDER]))?;
            file.lock()
        });
        locking
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| self.file_error(error))
    }

    async fn read(&self) -> Result<SavedLogin, OAuthError> {
        let metadata =
            tokio::fs::metadata(&self.path).await.map_err(|error| self.file_error(error))?;
        if metadata.permissions().mode() & 0o077 != 0 {
            return Err(self.file_error(io::Error::other("other users have access to it")));
        }
        let json = tokio::fs::read(&self.path).await.map_err(|error| self.file_error(error))?;
        // The parser's own error may quote a secret.
        let saved =
            serde_json::from_slice::<SavedLogin>(&json).ok().filter(|it| it.covers == self.covers);
        saved.ok_or_else(|| self.file_error(io::Error::other("it is not a login for this agent")))
    }

    fn write(&self, file: &LockedFile, saved: &SavedLogin) -> Result<(), OAuthError> {
        let json = serde_json::to_vec(saved).map_err(io::Error::from);
        json.and_then(|json| file.replace(&json)).map_err(|error| self.file_error(error))
    }

    fn file_error(&self, error: io::Error) -> OAuthError {
        OAuthError::File(self.path.clone(), error)
    }
}

#[async_trait]
impl TokenGrant for LoginFile {
    async fn fetch(
        &self,
        connector: &Connector,
        refused: Option<&HeaderValue>,
    ) -> Result<IssuedToken, OAuthError> {
        let (login_file, connector, refused) = (self.clone(), connector.clone(), refused.cloned());
        // A refresh token may be good only once, so its successor is saved even if the call is dropped.
        let renewing = tokio::spawn(async move {
            let file = login_file.lock().await?;
            let mut saved = login_file.read().await?;
            if !saved.token.is_usable(refused.as_ref()) {
                saved.renew(&connector).await?;
                login_file.write(&file, &saved)?;
            }
            Ok(saved.token)
        });
        renewing.await.map_err(|error| self.file_error(error.into()))?
    }
}

impl SavedLogin {
    async fn renew(&mut self, connector: &Connector) -> Result<(), OAuthError> {
        let Self { token_endpoint: endpoint, client, params, .. } = &*self;
        let renewed = match &self.token.refresh {
            _ if self.is_client => endpoint.client_credentials(connector, client, params).await,
            Some(refresh) => endpoint.refresh(connector, client, params, refresh).await,
            None => Err(OAuthError::LoginEnded("the issuer gave no refresh token".to_owned())),
        };
        let renewed = renewed.map_err(|error| match error {
            OAuthError::Refused { .. } => OAuthError::LoginEnded(error.to_string()),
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
        match &self.token.audiences()[..] {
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
