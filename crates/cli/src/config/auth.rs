//! `[auth]`: its keys, and what the server is told of them.

use duta_net::is_loopback;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::Origin;
use crate::problem::Problem;

const SHORTEST_KEY: usize = duta_server::LONG_KEY_BYTES;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Auth {
    /// Whether anonymous callers may use the public skills.
    pub(crate) public: bool,
    /// Whether a platform in front signs callers in.
    pub(crate) front: bool,
    /// The header in which that platform names its user.
    pub(crate) front_user_header: Option<String>,
    /// Sent as `X-API-Key`, or as a bearer token.
    pub(crate) api_keys: Vec<ApiKey>,
    /// OAuth 2 and OpenID Connect providers, and SPIFFE trust domains.
    pub(crate) issuers: Vec<Issuer>,
    /// Partners who sign their requests.
    pub(crate) signers: Vec<Signer>,
    /// Scopes for the holders of certificates and JWT-SVIDs.
    pub(super) workloads: Vec<Workload>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApiKey {
    /// The holder's name.
    #[schemars(with = "String")]
    pub(super) caller: Spanned<String>,
    /// The key itself.
    pub(super) key: Option<String>,
    /// Or its digest, in hex.
    #[schemars(with = "Option<String>")]
    pub(super) sha256: Option<Spanned<String>>,
    /// The holder's scopes.
    #[serde(default)]
    pub(super) scopes: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Issuer {
    /// The tokens' `iss`.
    #[schemars(with = "String")]
    pub(crate) url: Spanned<String>,
    /// Their `aud`.
    #[schemars(with = "String")]
    pub(super) audience: Spanned<String>,
    /// Where its keys are. By default its metadata says.
    #[schemars(with = "Option<String>")]
    pub(super) jwks_url: Option<Spanned<String>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Workload {
    /// A SPIFFE id or a DNS name.
    pub(super) id: String,
    /// Its scopes.
    pub(super) scopes: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signer {
    /// Its `Signature-Agent`.
    pub(super) url: String,
    /// The `x` of its JWK, in place of its directory.
    pub(super) key: Option<String>,
    /// Its scopes.
    #[serde(default)]
    pub(super) scopes: Vec<String>,
}

impl Auth {
    pub(crate) fn build(&self, origin: &Origin) -> Result<duta::Auth, Problem> {
        let mut auth = duta::Auth::default().public(self.public).front(self.front);
        auth = self.front_user_header.iter().fold(auth, duta::Auth::front_user_header);
        for key in &self.api_keys {
            auth = auth.api_key(key.build(origin)?);
        }
        for Issuer { url, audience, jwks_url } in &self.issuers {
            let issuer = duta::Issuer::new(url.get_ref(), audience.get_ref());
            let issuer = jwks_url.iter().map(Spanned::get_ref).fold(issuer, duta::Issuer::jwks_url);
            duta_server::check_issuer(&issuer).map_err(|(setting, error)| {
                let place = match setting {
                    "audience" => audience,
                    "jwks_url" => jwks_url.as_ref().unwrap_or(url),
                    _ => url,
                };
                origin.at(place.span(), error)
            })?;
            auth = auth.issuer(issuer);
        }
        for Signer { url, key, scopes } in &self.signers {
            auth = auth
                .signer(key.iter().fold(duta::Signer::new(url), duta::Signer::key).scopes(scopes));
        }
        Ok(self.workloads.iter().fold(auth, |auth, it| auth.workload(&it.id, &it.scopes)))
    }

    /// What works, and is unsafe.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let is_short = |it: &&ApiKey| it.key.as_ref().is_some_and(|key| key.len() < SHORTEST_KEY);
        let keys = self.api_keys.iter().filter(is_short).map(|ApiKey { caller, .. }| {
            format!(
                "`{caller}` has an API key of under {SHORTEST_KEY} characters, which could be \
                 guessed; make one with `duta key create`"
            )
        });
        let urls = self.issuers.iter().flat_map(|it| it.jwks_url.iter().chain([&it.url]));
        let urls = urls.filter_map(|url| Url::parse(url.get_ref()).ok());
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

impl ApiKey {
    fn build(&self, origin: &Origin) -> Result<duta::ApiKey, Problem> {
        let Self { caller, key, sha256, scopes } = self;
        let key = match (key, sha256) {
            (Some(key), None) => duta::ApiKey::new(caller.get_ref(), key),
            (None, Some(sha256)) => {
                let mut digest = [0; 32];
                let why = "`sha256` must be 64 hex digits, as `duta key create` prints";
                hex::decode_to_slice(sha256.get_ref(), &mut digest)
                    .map_err(|_| origin.at(sha256.span(), why))?;
                duta::ApiKey::from_sha256(caller.get_ref(), digest)
            }
            _ => {
                let why = "an API key needs exactly one of `key` and `sha256`";
                return Err(origin.at(caller.span(), why));
            }
        };
        duta_server::check_api_key(&key).map_err(|error| origin.at(caller.span(), error))?;
        Ok(key.scopes(scopes))
    }
}
