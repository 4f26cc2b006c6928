//! The settings of an `openapi` source, and loading its document.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use duta_engine::Profile;
use duta_openapi::{Api, ApiOptions, DocumentLocation, DocumentReading};
use duta_skills::{
    CredentialRenewal, LoadContext, LoadedSource, SkillCatalog, SkillFilter, Source, SourceError,
    redaction, summary,
};
use futures_util::future::BoxFuture;

use super::{DESCRIPTION_CHARS, SharedApi, skills};
use crate::call_limits::CallLimits;
use crate::credentials::{CredentialSettings, CredentialTarget, SourceCredentials};
use crate::http_source;

/// A source whose skills are the operations of an OpenAPI or Swagger document.
///
/// An operation is read-only if its method is `GET` or `HEAD`.
#[derive(Clone)]
#[must_use]
pub struct OpenApi {
    document: DocumentLocation,
    base_url: Option<String>,
    credentials: CredentialSettings,
    limits: CallLimits,
    ca_cert: Option<PathBuf>,
    allows_writes: bool,
    prefix: String,
    filter: SkillFilter,
    reading: DocumentReading,
}

impl_secrets!(OpenApi);
impl_call_limits!(OpenApi);
impl_http_setters!(OpenApi);
impl_filter_setters!(OpenApi);

impl OpenApi {
    /// Publishes the document at an `http` or `https` URL, or else in the file of this name.
    pub fn new(document: impl AsRef<Path>) -> Self {
        Self::in_directory(document, "")
    }

    /// The same, but the name of a file is relative to `directory`.
    pub fn in_directory(document: impl AsRef<Path>, directory: impl AsRef<Path>) -> Self {
        let (path, directory) = (document.as_ref(), directory.as_ref());
        let document = path.to_str().map(|text| DocumentLocation::new(text, directory));
        Self {
            document: document.unwrap_or_else(|| DocumentLocation::File(directory.join(path))),
            base_url: None,
            credentials: CredentialSettings::default(),
            limits: CallLimits::default(),
            ca_cert: None,
            allows_writes: false,
            prefix: String::new(),
            filter: SkillFilter::default(),
            reading: DocumentReading::default(),
        }
    }

    /// Says where the API is, in place of the servers that its document names.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Says whether every operation with effects is published. By default each is withheld until it
    /// is named.
    pub fn allow_writes(self, allows_writes: bool) -> Self {
        Self { allows_writes, ..self }
    }

    /// Puts `prefix` before the id of each skill.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    async fn read_catalog(&self, context: &LoadContext) -> Result<SkillCatalog, SourceError> {
        let LoadContext { limits, show_progress, .. } = context;
        let base_url = self.base_url.as_ref().map(|url| http_source::parse_url("`base_url`", url));
        let base_url = base_url.transpose()?;
        let document_url = match &self.document {
            DocumentLocation::Url(url) => Some(url.clone()),
            DocumentLocation::File(_) => None,
        };
        let urls = document_url.into_iter().chain(base_url.clone()).collect();
        let mut secrets = http_source::secrets(&self.credentials, urls, context);
        let redactor = redaction::register(secrets.redactor());
        let connector = http_source::connector(&context.connector, self.ca_cert.as_deref())?;
        let target =
            CredentialTarget { is_command: false, resource: None, connector: connector.clone() };
        let connector = http_source::signing(connector, &self.credentials, &redactor)?;
        let credentials = SourceCredentials::new(&self.credentials, target, &redactor, context)?;
        if let DocumentReading::Watched(watch) = &self.reading {
            let credentials = Arc::clone(&credentials);
            watch.sign_in_with(move || credentials.shared().headers.clone());
        }
        let options = ApiOptions {
            reading: self.reading.clone(),
            base_url,
            headers: credentials.shared().headers.clone(),
            per_call_headers: self.credentials.header_names(),
            max_document: limits.max_document,
            max_reply: limits.max_reply,
        };

        let progress =
            show_progress(redactor.text(&format!("Reading {}", self.document)).into_owned());
        let api = Api::load(&self.document, options, &connector).await;
        drop(progress);
        let mut api =
            api.map_err(|error| redaction::redact_error(SourceError::Document(error.to_string())))?;

        // The server that the document names may have a key in its path.
        secrets.add_url(&api.base_url);
        let address = api.base_url.origin().ascii_serialization();
        redactor.extend(&secrets);
        redactor.extend(&api.keys);
        credentials.declare_keys(api.key_headers);
        let mut profile = Profile::new(api.title, summary(&api.description, DESCRIPTION_CHARS));
        credentials.attach_to(&mut profile);
        if !api.version.is_empty() {
            profile.version = api.version;
        }
        api.operations.iter_mut().for_each(|operation| operation.id.insert_str(0, &self.prefix));
        let omitted =
            api.omitted.into_iter().map(|it| (format!("{}{}", self.prefix, it.id), it.reason));
        let shared = SharedApi {
            operations: api.operations,
            connector,
            credentials: Arc::clone(&credentials),
            limits: limits.clone(),
        };
        Ok(SkillCatalog {
            omitted: omitted.collect(),
            warnings: api.warnings,
            stated_address: self.base_url.is_none().then(|| api.base_url.into()),
            has_credentials: api.has_credentials
                || self.credentials.has_any()
                || secrets.has_credential(),
            route: Some(self.limits.route(self.kind(), address, context)?),
            caller_check: credentials.caller_check(),
            allows_writes: self.allows_writes,
            filter: self.filter.clone(),
            origin: Some(format!("openapi {} {}", self.document, self.prefix)),
            redactor: Some(redactor),
            ..SkillCatalog::new(profile, skills(shared))
        })
    }
}

/// For a server that reloads its sources. The `duta` crate does not export it.
pub trait OpenApiExt {
    /// Says how the document is read.
    fn reading(self, reading: DocumentReading) -> Self;
}

impl OpenApiExt for OpenApi {
    fn reading(self, reading: DocumentReading) -> Self {
        Self { reading, ..self }
    }
}

impl Source for OpenApi {
    fn kind(&self) -> &'static str {
        "openapi"
    }

    fn load<'a>(
        &'a self,
        context: &'a LoadContext,
    ) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        Box::pin(async move { self.read_catalog(context).await.map(LoadedSource::from) })
    }

    fn renew_credentials(
        &self,
        loaded: &SkillCatalog,
        context: &LoadContext,
    ) -> Result<Option<CredentialRenewal>, SourceError> {
        SourceCredentials::renewal(&loaded.profile, &self.credentials, context)
    }
}
