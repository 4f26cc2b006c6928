//! Signing in with OAuth tokens, from an issuer or from a saved login.

use duta_oauth::{OAuth, TokenSource};

use crate::login::LoginFile;
use crate::reference::{AgentReference, without_query};
use crate::{ClientBuilder, ClientBuilderExt, ClientError};

impl ClientBuilder {
    /// Signs in with tokens from an issuer. They are renewed as they run out, and clones share them.
    pub fn oauth(self, oauth: OAuth) -> Self {
        let address =
            AgentReference::parse_text(&self.reference).and_then(AgentReference::address).ok();
        let address = address.filter(|address| address.starts_with("http"));
        let resource = address.map(|address| without_query(&address).to_owned());
        self.tokens(TokenSource::from_options(oauth, resource))
    }

    /// Signs in with what `duta auth login` saved for this agent, if it saved anything and no other
    /// way to sign in has been given. The token is refreshed as it runs out.
    pub async fn saved_login(self) -> Result<Self, ClientError> {
        if self.signs_in() {
            return Ok(self);
        }
        Ok(match LoginFile::covering(&self.address().await?).await {
            Some(file) => self.tokens(TokenSource::new(file)),
            None => self,
        })
    }
}
