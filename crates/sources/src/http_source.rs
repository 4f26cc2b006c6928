//! What every source that is called over HTTP does as it loads.

use std::sync::Arc;

use duta_skills::{LoadContext, SourceError};
use duta_trust::secrets::{Redactor, Secrets};
use duta_trust::wimse::TokenObserver;
use url::Url;

use crate::SourceOAuth;
use crate::credentials::CredentialSettings;
use crate::secrets::SecretPlaces;

/// The secrets that all calls share, of a source that has these `settings` and these `urls`.
pub(crate) fn secrets(
    settings: &CredentialSettings,
    urls: Vec<Url>,
    context: &LoadContext,
) -> Secrets {
    let CredentialSettings { headers, oauth, secrets, .. } = settings;
    let known = oauth.iter().flat_map(SourceOAuth::secrets).chain(secrets).cloned().collect();
    SecretPlaces { urls, named: headers.clone(), known, ..SecretPlaces::default() }
        .find(&context.variables)
}

/// Whether `url` holds anything that may be a credential. Hosted servers often take their key in the
/// query.
#[cfg(any(feature = "mcp", feature = "upstream"))]
pub(crate) fn has_credentials(url: &Url) -> bool {
    url.authority().contains('@') || url.query().is_some()
}

/// Returns a connector like `shared` that also trusts the CAs in the file `ca_cert`.
pub(crate) fn connector(
    shared: &duta_net::Connector,
    ca_cert: Option<&std::path::Path>,
) -> Result<duta_net::Connector, SourceError> {
    let Some(file) = ca_cert else { return Ok(shared.clone()) };
    let unusable = |why: &str| {
        SourceError::Setting(format!("cannot use the CA file {}: {why}", file.display()))
    };
    let pem =
        duta_trust::text_file::read_pem(file).map_err(|error| unusable(&error.to_string()))?;
    shared.clone().trusting(&pem).ok_or_else(|| unusable("it holds no PEM certificate"))
}

/// Has `redactor` hide each workload identity token.
pub(crate) fn hiding_tokens(redactor: &Arc<Redactor>) -> TokenObserver {
    let redactor = Arc::clone(redactor);
    TokenObserver::new(move |token| redactor.add_token(token))
}

/// Returns `connector`, which then proves the workload identity of `settings`, if they have one.
#[cfg(any(feature = "mcp", feature = "openapi"))]
pub(crate) fn signing(
    connector: duta_net::Connector,
    settings: &CredentialSettings,
    redactor: &Arc<Redactor>,
) -> Result<duta_net::Connector, SourceError> {
    let Some(([token, key], proof)) = &settings.workload else { return Ok(connector) };
    let identity =
        duta_trust::wimse::WorkloadIdentity::open(token, key, *proof, hiding_tokens(redactor))
            .map_err(SourceError::Setting)?;
    Ok(connector
        .signing(move |method, url, body, headers| identity.prove(method, url, body, headers)))
}

/// Parses the source's `url`, which the error calls `setting`.
#[cfg(any(feature = "mcp", feature = "openapi"))]
pub(crate) fn parse_url(setting: &str, url: &str) -> Result<Url, SourceError> {
    let why = || format!("{setting} must be a whole URL, like \"https://api.example.com/v1\"");
    url.parse().ok().filter(Url::has_host).ok_or_else(|| SourceError::Setting(why()))
}
