//! The settings of an `mcp` source, starting its server, and following the server's list of tools.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use duta_skills::{
    CredentialRenewal, LoadContext, LoadedSource, SkillCatalog, SkillFilter, Source, SourceError,
    redaction,
};
use duta_trust::secrets::Secrets;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout};

use super::server::McpServer;
use super::settings::{McpEndpoint, McpSettings};
use super::tool;
use crate::call_limits::CallLimits;
use crate::credentials::{CredentialSettings, CredentialTarget, SourceCredentials};
use crate::exec::CommandLine;
use crate::http_source;

/// How long one server may hold up the start of all the rest.
const START_WAIT: Duration = Duration::from_secs(15);

/// A source whose skills are the tools of an MCP server. It follows the server's list as that changes.
///
/// A tool is read-only if it says `readOnlyHint`. A server that does not answer is tried again and
/// again, and its tools are published once it answers.
#[derive(Clone)]
#[must_use]
pub struct Mcp {
    /// `None` for a server that `command` starts.
    url: Option<String>,
    credentials: CredentialSettings,
    limits: CallLimits,
    ca_cert: Option<PathBuf>,
    command: CommandLine,
    allows_writes: bool,
    prefix: String,
    filter: SkillFilter,
    stateful: Option<bool>,
    has_spare: bool,
}

/// How to reach a server, and what is known of its secrets.
struct ResolvedServer {
    endpoint: McpEndpoint,
    target: CredentialTarget,
    secrets: Secrets,
    has_credentials: bool,
}

impl_secrets!(Mcp);
impl_call_limits!(Mcp);
impl_http_setters!(Mcp);
impl_filter_setters!(Mcp);
impl_command_setters!(Mcp);

impl Mcp {
    /// Publishes the server at `url`.
    pub fn url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::command([""; 0]) }
    }

    /// Publishes the server that `command` starts, over stdio. That is a program and then its arguments.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            url: None,
            credentials: CredentialSettings::default(),
            limits: CallLimits::default(),
            ca_cert: None,
            command: CommandLine::new(command),
            allows_writes: false,
            prefix: String::new(),
            filter: SkillFilter::default(),
            stateful: None,
            has_spare: true,
        }
    }

    /// Says whether every tool with effects is published. By default each is withheld until it
    /// is named.
    pub fn allow_writes(self, allows_writes: bool) -> Self {
        Self { allows_writes, ..self }
    }

    /// Puts `prefix` before the id of each skill.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Says whether each caller and context gets a session of its own. By default it does if the
    /// server is a command, or gives a session id.
    pub fn stateful(self, stateful: bool) -> Self {
        Self { stateful: Some(stateful), ..self }
    }

    /// Says whether a command's next process is started before its caller is known. By default it is.
    pub fn spare(self, has_spare: bool) -> Self {
        Self { has_spare, ..self }
    }

    fn resolve_command(&self, context: &LoadContext) -> Result<ResolvedServer, SourceError> {
        if self.ca_cert.is_some() {
            let why = "`ca_cert` does not apply to an MCP server that is a command";
            return Err(SourceError::Setting(why.to_owned()));
        }
        Ok(ResolvedServer {
            secrets: self.command.secret_places(&self.credentials.secrets).find(&context.variables),
            endpoint: McpEndpoint::Command(self.command.resolve()?),
            target: CredentialTarget::command(context),
            has_credentials: self.command.has_credentials(),
        })
    }

    fn resolve_url(&self, url: &str, context: &LoadContext) -> Result<ResolvedServer, SourceError> {
        if !self.command.environment.is_empty() {
            let why = "`env` does not apply to an MCP server that is a URL";
            return Err(SourceError::Setting(why.to_owned()));
        }
        let url = http_source::parse_url("an MCP server's address", url)?;
        let connector = http_source::connector(&context.connector, self.ca_cert.as_deref())?;
        let resource = Some(url.clone());
        Ok(ResolvedServer {
            secrets: http_source::secrets(&self.credentials, vec![url.clone()], context),
            target: CredentialTarget { is_command: false, resource, connector: connector.clone() },
            has_credentials: http_source::has_credentials(&url),
            endpoint: McpEndpoint::Http { url, connector },
        })
    }
}

impl Source for Mcp {
    fn kind(&self) -> &'static str {
        "mcp"
    }

    fn load<'a>(
        &'a self,
        context: &'a LoadContext,
    ) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        Box::pin(async move {
            let ResolvedServer { mut endpoint, target, secrets, has_credentials } = match &self.url
            {
                Some(url) => self.resolve_url(url, context)?,
                None => self.resolve_command(context)?,
            };
            let has_credentials =
                has_credentials || self.credentials.has_any() || secrets.has_credential();
            let route = self.limits.route(self.kind(), endpoint.name(), context)?;
            let redactor = redaction::register(secrets.redactor());
            if let McpEndpoint::Http { connector, .. } = &mut endpoint {
                *connector = http_source::signing(connector.clone(), &self.credentials, &redactor)?;
            }
            let credentials =
                SourceCredentials::new(&self.credentials, target, &redactor, context)?;
            let server = McpServer::start(McpSettings {
                endpoint,
                credentials: Arc::clone(&credentials),
                stateful: self.stateful,
                has_spare: self.has_spare && !context.is_dry_run,
                position: context.position,
                limits: context.limits.clone(),
            });
            let warning =
                wait_for_start(&server, context).await.map_err(redaction::redact_error)?;

            // The subscription comes before the first list, so that no change falls between the two.
            let changes = server.lister.changes.subscribe();
            let (prefix, allows_writes) = (self.prefix.clone(), self.allows_writes);
            let place = self.url.clone().unwrap_or_else(|| self.command.words.join(" "));
            let (origin, filter) = (format!("mcp {place} {prefix}"), self.filter.clone());
            let current_catalog = move || {
                let listing = server.lister.listing();
                let mut tools = listing.map_or_else(SkillCatalog::pending, |list| {
                    tool::catalog(&server, &list, &prefix)
                });
                credentials.attach_to(&mut tools.profile);
                SkillCatalog {
                    has_credentials,
                    caller_check: credentials.caller_check(),
                    route: Some(route.clone()),
                    allows_writes,
                    filter: filter.clone(),
                    origin: Some(origin.clone()),
                    redactor: Some(Arc::clone(&redactor)),
                    ..tools
                }
            };
            Ok(LoadedSource::following(changes, warning, current_catalog))
        })
    }

    fn renew_credentials(
        &self,
        loaded: &SkillCatalog,
        context: &LoadContext,
    ) -> Result<Option<CredentialRenewal>, SourceError> {
        // A process keeps the variables that it was started with.
        if self.url.is_none() {
            return Ok(None);
        }
        SourceCredentials::renewal(&loaded.profile, &self.credentials, context)
    }
}

/// Waits for the first list of tools. If none comes, a dry run fails, and a server starts with a warning.
async fn wait_for_start(
    server: &McpServer,
    context: &LoadContext,
) -> Result<Option<String>, SourceError> {
    let wait = if context.is_dry_run { Duration::MAX } else { START_WAIT };
    let started = Instant::now();
    let failure = match timeout(wait, server.lister.settled()).await {
        Ok(settled) => settled.err().map(|error| error.for_operator()),
        Err(_) => Some("has not answered yet".to_owned()),
    };
    let _ = timeout(START_WAIT.saturating_sub(started.elapsed()), server.warm_up()).await;
    let name = server.lister.settings.endpoint.name();
    match failure.map(|why| format!("the MCP server {name} {why}")) {
        Some(why) if context.is_dry_run => Err(SourceError::Unavailable(why)),
        why => Ok(why.map(|why| format!("{why}. Its tools are published once it answers"))),
    }
}
