//! A source's `oauth` table.

use duta_sources::{ClientCredential, SourceOAuth};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthTable {
    /// The first calls in Duta's own name, the next two in the caller's, and the last with an account that is connected for the caller.
    #[serde(default)]
    grant: GrantName,
    /// Its metadata names the endpoints.
    issuer: Option<String>,
    /// In place of `issuer`, for client credentials and connected accounts.
    token_url: Option<String>,
    /// With `token_url`, where a person signs in.
    authorization_url: Option<String>,
    /// With `authorization_url`, where tokens are revoked.
    revocation_url: Option<String>,
    /// Duta's id at the issuer.
    client_id: String,
    /// Its secret.
    client_secret: Option<String>,
    /// In place of a secret, the PEM text of its private key, as in "${file:key.pem}".
    client_key: Option<String>,
    /// The issuer's name for that key.
    client_key_id: Option<String>,
    /// What to ask for.
    #[serde(default)]
    scopes: Vec<String>,
    /// RFC 8707's resource. "" sends none.
    resource: Option<String>,
    /// For issuers that take this parameter.
    audience: Option<String>,
    /// For `id_jag`.
    target: Option<TargetTable>,
    /// For `authorization_code`, a random text that stored tokens are encrypted with.
    encryption_key: Option<String>,
    /// More keys, which only decrypt, for while the key is being changed.
    #[serde(default)]
    other_encryption_keys: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum GrantName {
    #[default]
    ClientCredentials,
    TokenExchange,
    IdJag,
    AuthorizationCode,
}

/// The API's own issuer, where an ID-JAG is redeemed.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TargetTable {
    /// Its URL.
    issuer: String,
    /// Duta's id there.
    client_id: String,
    /// Its secret.
    client_secret: Option<String>,
    /// In place of a secret, the PEM text of its private key.
    client_key: Option<String>,
    /// The issuer's name for that key.
    client_key_id: Option<String>,
}

impl OAuthTable {
    pub(crate) fn build(&self) -> Result<SourceOAuth, &'static str> {
        let oauth = match (self.grant, &self.target) {
            (GrantName::IdJag, Some(it)) => {
                let credential = credential(&it.client_secret, &it.client_key, &it.client_key_id)?;
                self.at_issuer()?.id_jag(&it.issuer, &it.client_id, credential)
            }
            (GrantName::IdJag, None) | (_, Some(_)) => {
                return Err(
                    "`grant = \"id_jag\"` and `target = { issuer, client_id, client_secret }` go together",
                );
            }
            _ => self.at_issuer()?,
        };
        let keys = self
            .encryption_key
            .iter()
            .flat_map(|key| [key].into_iter().chain(&self.other_encryption_keys));
        let oauth = keys.fold(oauth, SourceOAuth::encryption_key);
        let oauth = self.revocation_url.iter().fold(oauth, SourceOAuth::revocation_url);
        let oauth = self.scopes.iter().fold(oauth, SourceOAuth::scope);
        let oauth = self.resource.iter().fold(oauth, SourceOAuth::resource);
        Ok(self.audience.iter().fold(oauth, SourceOAuth::audience))
    }

    /// The grant, with the issuer's address and Duta's registration there.
    fn at_issuer(&self) -> Result<SourceOAuth, &'static str> {
        let id = &self.client_id;
        let credential = credential(&self.client_secret, &self.client_key, &self.client_key_id)?;
        let has_urls = self.authorization_url.is_some() || self.revocation_url.is_some();
        let has_keys = self.encryption_key.is_some() || !self.other_encryption_keys.is_empty();
        match (self.grant, &self.issuer, &self.token_url) {
            (GrantName::AuthorizationCode, Some(issuer), None) if !has_urls => {
                Ok(SourceOAuth::authorization_code(issuer, id, credential))
            }
            (GrantName::AuthorizationCode, None, Some(token))
                if let Some(authorization) = &self.authorization_url =>
            {
                Ok(SourceOAuth::authorization_code_at(authorization, token, id, credential))
            }
            (GrantName::AuthorizationCode, ..) => {
                Err("this `grant` needs either `issuer`, or `authorization_url` and `token_url`")
            }
            _ if has_urls || has_keys => Err(
                "`authorization_url`, `revocation_url` and `encryption_key` are for `grant = \"authorization_code\"`",
            ),
            (GrantName::ClientCredentials, Some(issuer), None) => {
                Ok(SourceOAuth::client_credentials(issuer, id, credential))
            }
            (GrantName::ClientCredentials, None, Some(url)) => {
                Ok(SourceOAuth::client_credentials_at(url, id, credential))
            }
            (GrantName::ClientCredentials, ..) => {
                Err("`oauth` needs exactly one of `issuer` and `token_url`")
            }
            (_, Some(issuer), None) => Ok(SourceOAuth::token_exchange(issuer, id, credential)),
            _ => Err("this `grant` needs the callers' `issuer`, and no `token_url`"),
        }
    }
}

fn credential(
    secret: &Option<String>,
    key: &Option<String>,
    key_id: &Option<String>,
) -> Result<ClientCredential, &'static str> {
    match (secret, key, key_id) {
        (Some(secret), None, None) => Ok(secret.into()),
        (None, Some(key), _) => Ok(ClientCredential::private_key(key, key_id.as_deref())),
        (None, None, None) => Ok(ClientCredential::none()),
        _ => Err("give either `client_secret`, or `client_key` with any `client_key_id`"),
    }
}
