//! The settings that every source which is called over HTTP has.

use std::path::PathBuf;

use duta_skills::{LoadContext, SourceError};
use duta_trust::secrets::Secrets;
use url::Url;

use crate::SourceOAuth;
use crate::secrets::SecretPlaces;

#[derive(Clone, Default)]
pub(crate) struct HttpSettings {
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) oauth: Option<SourceOAuth>,
    pub(crate) ca_cert: Option<PathBuf>,
}

impl HttpSettings {
    /// Refuses settings that contradict each other.
    pub(crate) fn check(&self) -> Result<(), SourceError> {
        let mut names = self.headers.iter().map(|(name, _)| name);
        if self.oauth.is_some() && names.any(|name| name.eq_ignore_ascii_case("authorization")) {
            let why = "`oauth` sets `Authorization`; remove that from `headers`";
            return Err(SourceError::Setting(why.to_owned()));
        }
        Ok(())
    }

    /// The secrets of a source that has these settings, these `urls` and these `known` secrets.
    pub(crate) fn secrets(
        &self,
        urls: Vec<Url>,
        known: &[String],
        context: &LoadContext,
    ) -> Secrets {
        let known =
            self.oauth.iter().flat_map(SourceOAuth::secrets).chain(known).cloned().collect();
        SecretPlaces { urls, named: self.headers.clone(), known, ..SecretPlaces::default() }
            .find(&context.variables)
    }

    /// Whether a call to `url` carries anything that may be a credential. Hosted servers often take
    /// their key in the query.
    #[cfg(any(feature = "mcp", feature = "upstream"))]
    pub(crate) fn has_credentials(&self, url: &Url) -> bool {
        let is_in_url = url.authority().contains('@') || url.query().is_some();
        is_in_url || self.oauth.is_some() || !self.headers.is_empty()
    }
}

/// An upstream is called by the A2A client, which does these things itself.
#[cfg(any(feature = "mcp", feature = "openapi"))]
impl HttpSettings {
    /// Returns a connector like `shared` that also trusts the source's own CAs.
    pub(crate) fn connector(
        &self,
        shared: &duta_net::Connector,
    ) -> Result<duta_net::Connector, SourceError> {
        let Some(file) = &self.ca_cert else { return Ok(shared.clone()) };
        let unusable = |why: &str| {
            SourceError::Setting(format!("cannot use the CA file {}: {why}", file.display()))
        };
        let pem =
            duta_trust::text_file::read_pem(file).map_err(|error| unusable(&error.to_string()))?;
        shared.clone().trusting(&pem).ok_or_else(|| unusable("it holds no PEM certificate"))
    }

    pub(crate) fn header_map(&self) -> Result<http::HeaderMap, SourceError> {
        let mut headers = http::HeaderMap::new();
        for (name, value) in &self.headers {
            let invalid = |reason| SourceError::Header { name: name.clone(), reason };
            let name = http::HeaderName::try_from(name)
                .map_err(|_| invalid("has a name that HTTP does not allow"))?;
            let value = http::HeaderValue::try_from(value).map_err(|_| {
                invalid("has a line break or another control character in its value")
            })?;
            headers.append(name, value);
        }
        Ok(headers)
    }

    /// Parses the source's `url`, which the error calls `setting`.
    pub(crate) fn parse_url(setting: &str, url: &str) -> Result<Url, SourceError> {
        let why = || format!("{setting} must be a whole URL, like \"https://api.example.com/v1\"");
        url.parse().ok().filter(Url::has_host).ok_or_else(|| SourceError::Setting(why()))
    }
}
