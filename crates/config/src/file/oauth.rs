//! A source's `oauth` table.

use duta_sources::SourceOAuth;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthTable {
    /// The last two call an upstream in the caller's name.
    #[serde(default)]
    grant: GrantName,
    /// Its metadata names the token endpoint.
    issuer: Option<String>,
    /// In place of `issuer`, for client credentials.
    token_url: Option<String>,
    /// Duta's id at the issuer.
    client_id: String,
    /// Its secret.
    client_secret: String,
    /// What to ask for.
    #[serde(default)]
    scopes: Vec<String>,
    /// RFC 8707's resource. "" sends none.
    resource: Option<String>,
    /// For issuers that take this parameter.
    audience: Option<String>,
    /// For `id_jag`.
    target: Option<TargetTable>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum GrantName {
    #[default]
    ClientCredentials,
    TokenExchange,
    IdJag,
}

/// The upstream's own issuer, where an ID-JAG is redeemed.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TargetTable {
    /// Its URL.
    issuer: String,
    /// Duta's id there.
    client_id: String,
    /// Its secret.
    client_secret: String,
}

impl OAuthTable {
    pub(crate) fn build(&self) -> Result<SourceOAuth, &'static str> {
        let (id, secret) = (&self.client_id, &self.client_secret);
        let oauth = match (self.grant, &self.issuer, &self.token_url) {
            (GrantName::ClientCredentials, Some(issuer), None) => {
                SourceOAuth::client_credentials(issuer, id, secret)
            }
            (GrantName::ClientCredentials, None, Some(url)) => {
                SourceOAuth::client_credentials_at(url, id, secret)
            }
            (GrantName::ClientCredentials, ..) => {
                return Err("`oauth` needs exactly one of `issuer` and `token_url`");
            }
            (_, Some(issuer), None) => SourceOAuth::token_exchange(issuer, id, secret),
            _ => return Err("this `grant` needs the callers' `issuer`, and no `token_url`"),
        };
        let oauth = match (self.grant, &self.target) {
            (GrantName::IdJag, Some(it)) => {
                oauth.id_jag(&it.issuer, &it.client_id, &it.client_secret)
            }
            (GrantName::ClientCredentials | GrantName::TokenExchange, None) => oauth,
            _ => {
                return Err(
                    "`grant = \"id_jag\"` and `target = { issuer, client_id, client_secret }` go together",
                );
            }
        };
        let oauth = self.scopes.iter().fold(oauth, SourceOAuth::scope);
        let oauth = self.resource.iter().fold(oauth, SourceOAuth::resource);
        Ok(self.audience.iter().fold(oauth, SourceOAuth::audience))
    }
}
