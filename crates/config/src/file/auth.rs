//! The `[auth]` table, and the [`Auth`] that is built from it.

use std::sync::Arc;

use duta_discovery::AnsPolicy;
use duta_net::is_loopback;
use duta_server::{ApiKey, Auth, AuthExt, Issuer, Signer, TrustDomain};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::ans::{AnsTable, CallerVerifier};
use super::text::ConfigText;
use crate::ConfigError;

const SHORTEST_KEY: usize = duta_server::LONG_KEY_BYTES;

/// Who may call.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuthTable {
    /// Whether anonymous callers may use the public skills.
    pub public: bool,
    /// Whether a platform in front signs callers in.
    pub front: bool,
    /// The header in which that platform names its user.
    pub front_user_header: Option<String>,
    /// Sent as `X-API-Key`, or as a bearer token.
    pub(crate) api_keys: Vec<ApiKeyTable>,
    /// OAuth 2 and OpenID Connect providers, and SPIFFE trust domains.
    pub(crate) issuers: Vec<IssuerTable>,
    /// Partners who sign their requests.
    pub(crate) signers: Vec<SignerTable>,
    /// The domains whose workloads sign in by WIMSE.
    pub(crate) trust_domains: Vec<TrustDomainTable>,
    /// Scopes for the holders of certificates, JWT-SVIDs and workload identity tokens.
    pub(crate) workloads: Vec<WorkloadTable>,
    /// What every client certificate must show in ANS.
    #[schemars(with = "Option<AnsTable>")]
    pub(crate) ans: Option<Spanned<AnsTable>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrustDomainTable {
    /// Like "wimse://example.org" or "spiffe://example.org".
    #[schemars(with = "String")]
    pub(crate) id: Spanned<String>,
    /// The JSON of its public JWK or JWK set, usually as "${file:PATH}".
    pub(crate) keys: Option<String>,
    /// Or where its JWK set is.
    pub(crate) jwks_url: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApiKeyTable {
    /// The holder's name.
    #[schemars(with = "String")]
    pub(crate) caller: Spanned<String>,
    /// The key itself.
    pub(crate) key: Option<String>,
    /// Or its digest, in hex.
    #[schemars(with = "Option<String>")]
    pub(crate) sha256: Option<Spanned<String>>,
    /// The holder's scopes.
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct IssuerTable {
    /// The tokens' `iss`.
    #[schemars(with = "String")]
    pub(crate) url: Spanned<String>,
    /// Their `aud`.
    #[schemars(with = "String")]
    pub(crate) audience: Spanned<String>,
    /// Where its keys are. By default its metadata says.
    #[schemars(with = "Option<String>")]
    pub(crate) jwks_url: Option<Spanned<String>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkloadTable {
    /// A workload's id or a DNS name.
    pub(crate) id: String,
    /// Its scopes.
    pub(crate) scopes: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignerTable {
    /// Its `Signature-Agent`.
    pub(crate) url: String,
    /// The `x` of its JWK, in place of its directory.
    pub(crate) key: Option<String>,
    /// Its scopes.
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
}

impl AuthTable {
    /// Whether any caller can sign in with an API key.
    pub fn has_api_keys(&self) -> bool {
        !self.api_keys.is_empty()
    }

    /// Whether any caller can sign in with a token.
    pub fn has_issuers(&self) -> bool {
        !self.issuers.is_empty()
    }

    pub(crate) fn build(&self, text: &ConfigText) -> Result<Auth, ConfigError> {
        let mut auth = Auth::default().public(self.public).front(self.front);
        auth = self.front_user_header.iter().fold(auth, Auth::front_user_header);
        for key in &self.api_keys {
            auth = auth.api_key(key.build(text)?);
        }
        for IssuerTable { url, audience, jwks_url } in &self.issuers {
            let issuer = Issuer::new(url.get_ref(), audience.get_ref());
            let issuer = jwks_url.iter().map(Spanned::get_ref).fold(issuer, Issuer::jwks_url);
            duta_server::check_issuer(&issuer).map_err(|(setting, error)| {
                let place = match setting {
                    "audience" => audience,
                    "jwks_url" => jwks_url.as_ref().unwrap_or(url),
                    _ => url,
                };
                text.at(place.span(), error)
            })?;
            auth = auth.issuer(issuer);
        }
        for SignerTable { url, key, scopes } in &self.signers {
            auth = auth.signer(key.iter().fold(Signer::new(url), Signer::key).scopes(scopes));
        }
        for TrustDomainTable { id, keys, jwks_url } in &self.trust_domains {
            auth = auth.trust_domain(match (keys, jwks_url) {
                (Some(keys), None) => TrustDomain::with_keys(id.get_ref(), keys),
                (None, Some(url)) => TrustDomain::with_jwks_url(id.get_ref(), url),
                _ => {
                    return Err(text.at(
                        id.span(),
                        "a trust domain needs exactly one of `keys` and `jwks_url`",
                    ));
                }
            });
        }
        if let Some(table) = &self.ans {
            let policy = AnsPolicy::new(&table.get_ref().requirement());
            let policy = policy.map_err(|why| text.at(table.span(), why))?;
            auth = auth.checking_certificates(Arc::new(CallerVerifier(policy)));
        }
        Ok(self.workloads.iter().fold(auth, |auth, it| auth.workload(&it.id, &it.scopes)))
    }

    /// A warning for each setting that works but is unsafe.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let is_short =
            |it: &&ApiKeyTable| it.key.as_ref().is_some_and(|key| key.len() < SHORTEST_KEY);
        let keys = self.api_keys.iter().filter(is_short).map(|ApiKeyTable { caller, .. }| {
            format!(
                "`{caller}` has an API key of under {SHORTEST_KEY} characters, which could be \
                 guessed; make one with `duta key create`"
            )
        });
        let urls = self.issuers.iter().flat_map(|it| it.jwks_url.iter().chain([&it.url]));
        let urls =
            urls.map(Spanned::get_ref).chain(self.trust_domains.iter().flat_map(|it| &it.jwks_url));
        let urls = urls.filter_map(|url| Url::parse(url).ok());
        let plain = urls.filter(|url| url.scheme() == "http" && !is_loopback(url)).map(|url| {
            format!(
                "the issuer at {} is plain HTTP, so anyone on the way there can swap its keys and \
                 sign in as any caller; use https",
                url.origin().ascii_serialization()
            )
        });
        let mut warnings: Vec<_> = keys.chain(plain).collect();
        warnings.dedup();
        warnings
    }
}

impl ApiKeyTable {
    fn build(&self, text: &ConfigText) -> Result<ApiKey, ConfigError> {
        let Self { caller, key, sha256, scopes } = self;
        let key = match (key, sha256) {
            (Some(key), None) => ApiKey::new(caller.get_ref(), key),
            (None, Some(sha256)) => {
                ApiKey::from_sha256(caller.get_ref(), sha256_digest(sha256, text)?)
            }
            _ => {
                let why = "an API key needs exactly one of `key` and `sha256`";
                return Err(text.at(caller.span(), why));
            }
        };
        duta_server::check_api_key(&key).map_err(|error| text.at(caller.span(), error))?;
        Ok(key.scopes(scopes))
    }
}

/// The digest that the value of a `sha256` key stands for.
pub(super) fn sha256_digest(
    digits: &Spanned<String>,
    text: &ConfigText,
) -> Result<[u8; 32], ConfigError> {
    let why = "`sha256` must be 64 hex digits, as `duta key create` prints";
    hex::FromHex::from_hex(digits.get_ref()).map_err(|_| text.at(digits.span(), why))
}
