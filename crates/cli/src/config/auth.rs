//! `[auth]`: its keys, and what the server is told of them.

use duta_net::is_loopback;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::Origin;
use crate::problem::Problem;

const SHORTEST_KEY: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Auth {
    pub(crate) public: bool,
    pub(crate) front: bool,
    pub(crate) api_keys: Vec<ApiKey>,
    pub(crate) issuers: Vec<Issuer>,
    pub(crate) signers: Vec<Signer>,
    workloads: Vec<Workload>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApiKey {
    caller: Spanned<String>,
    key: Option<String>,
    sha256: Option<Spanned<String>>,
    #[serde(default)]
    scopes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Issuer {
    pub(crate) url: Spanned<String>,
    audience: Spanned<String>,
    jwks_url: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Workload {
    id: String,
    scopes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signer {
    url: String,
    key: Option<String>,
    #[serde(default)]
    scopes: Vec<String>,
}

impl Auth {
    pub(crate) fn build(&self, origin: &Origin) -> Result<duta::Auth, Problem> {
        let mut auth = duta::Auth::default().public(self.public).front(self.front);
        for key in &self.api_keys {
            auth = auth.api_key(key.build(origin)?);
        }
        for Issuer { url, audience, jwks_url } in &self.issuers {
            let issuer = duta::Issuer::new(url.get_ref(), audience.get_ref());
            let issuer = jwks_url.iter().map(Spanned::get_ref).fold(issuer, duta::Issuer::jwks_url);
            issuer.check().map_err(|error| {
                let place = match issuer.faulty_key() {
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
        key.check().map_err(|error| origin.at(caller.span(), error))?;
        Ok(key.scopes(scopes))
    }
}
