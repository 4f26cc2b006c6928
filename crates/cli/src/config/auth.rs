//! `[auth]`: its keys, and what the server is told of them.

use serde::Deserialize;
use toml::Spanned;

use super::Origin;
use crate::problem::Problem;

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
    pub(crate) url: String,
    audience: Spanned<String>,
    jwks_url: Option<String>,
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
            let issuer = duta::Issuer::new(url, audience.get_ref());
            let issuer = jwks_url.iter().fold(issuer, duta::Issuer::jwks_url);
            // The line that is shown is not a URL's, which may hold a password.
            issuer.check().map_err(|error| origin.at(audience.span(), error))?;
            auth = auth.issuer(issuer);
        }
        for Signer { url, key, scopes } in &self.signers {
            auth = auth
                .signer(key.iter().fold(duta::Signer::new(url), duta::Signer::key).scopes(scopes));
        }
        Ok(self.workloads.iter().fold(auth, |auth, it| auth.workload(&it.id, &it.scopes)))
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
