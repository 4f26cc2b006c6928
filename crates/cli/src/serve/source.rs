//! From one `[[agents.NAME.sources]]` table to the skills that it offers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use duta::{Policy, Profile, Skill};
use duta_net::Connector;
use duta_openapi::{Api, ApiOptions, DocumentLocation};
use duta_sources::{echo, exec, mcp, openapi};
use duta_trust::secrets::{Redactor, Secrets};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::sync::Semaphore;
use toml::Spanned;

use super::mcp::Feed;
use crate::config::{McpServer, Origin, Source, Variables, Words};
use crate::problem::Problem;

pub(super) const NOT_READ_ONLY: &str = "cannot be said of a whole API, whose GET and HEAD operations \
    are read-only already. Set `read_only = true` under [agents.NAME.skills.ID] for each other one that changes nothing";

/// What all sources share.
pub(super) struct Loader<'a> {
    pub(super) origin: &'a Origin,
    pub(super) variables: &'a Variables,
    pub(super) job_timeout: Duration,
    pub(super) connector: Connector,
    pub(super) api_options: ApiOptions,
    pub(super) command_slots: Arc<Semaphore>,
    pub(super) mcp_limits: mcp::Limits,
    /// Whether a source that does not answer is an error, and not just a warning.
    pub(super) insist: bool,
}

/// What a source has to offer, before the `skills` tables have their say.
#[derive(Clone)]
pub(super) struct Offer {
    /// What an agent of this source alone would be called.
    pub(super) profile: Profile,
    pub(super) skills: Vec<Skill>,
    /// The ids that it cannot offer, and why.
    pub(super) omitted: Vec<(String, String)>,
    pub(super) warnings: Vec<String>,
    /// An API's address, if only its document gave it.
    pub(super) stated_api: Option<url::Url>,
    pub(super) has_credentials: bool,
    /// Whether a skill with effects is published without being named.
    pub(super) allows_writes: bool,
    /// For a source whose skills may change.
    pub(super) feed: Option<Feed>,
}

impl Offer {
    /// Hides its source's secrets in all that its skills show.
    pub(super) fn redact(&mut self, redactor: &Arc<Redactor>) {
        let Profile { name, description, version, .. } = &mut self.profile;
        for text in [name, description, version] {
            *text = redactor.text(text).into_owned();
        }
        self.skills = self.skills.drain(..).map(|skill| skill.with_redactor(redactor)).collect();
    }
}

impl Loader<'_> {
    /// `servers` is how many of its agent's sources before this one are MCP servers.
    pub(super) async fn load(
        &self,
        source: &Spanned<Source>,
        servers: usize,
    ) -> Result<Offer, Problem> {
        let wrong = |why: String| self.origin.at(source.span(), why);
        // Paths in a flag are relative to where it was typed.
        let directory =
            if source.span() == Origin::FLAG { Path::new("") } else { self.origin.directory() };
        let (span, source) = (source.span(), source.get_ref());
        check_keys(source).map_err(wrong)?;
        let secrets = super::secrets::of(source, self.variables, directory);
        let redactor = super::secrets::redactor(&secrets);
        let mut offer = match (&source.openapi, &source.exec) {
            _ if let Some(server) = &source.mcp => {
                self.mcp(server, servers, source, span, directory, Arc::clone(&redactor)).await?
            }
            (Some(document), _) => {
                let connector = self.connector_for(source).map_err(wrong)?;
                let location = DocumentLocation::new(document, directory);
                self.api(source, &location, secrets.clone(), &redactor, connector).await?
            }
            (_, Some(words)) => self.command(source, words, directory).map_err(wrong)?,
            _ => {
                let skill = echo::skill(source.skill.as_deref().unwrap_or("echo"));
                return Ok(lone(Profile::new("Echo", "Repeats what it is sent."), skill, source));
            }
        };
        offer.has_credentials |= secrets.has_credential();
        offer.redact(&redactor);
        Ok(offer)
    }

    /// The way out for `source`, which trusts its `ca_cert` too.
    pub(super) fn connector_for(&self, source: &Source) -> Result<Connector, String> {
        let Some(file) = &source.ca_cert else { return Ok(self.connector.clone()) };
        let file = self.origin.directory().join(file);
        let unusable = |why: &str| format!("cannot use the CA file {}: {why}", file.display());
        let pem = std::fs::read(&file).map_err(|error| unusable(&error.to_string()))?;
        self.connector.clone().trusting(&pem).ok_or_else(|| unusable("it holds no PEM certificate"))
    }

    async fn api(
        &self,
        source: &Source,
        location: &DocumentLocation,
        mut secrets: Secrets,
        redactor: &Arc<Redactor>,
        connector: Connector,
    ) -> Result<Offer, Problem> {
        let mut options = self.api_options.clone();
        options.base_url = source.base_url.as_ref().map(|url| url.0.0.clone());
        options.headers = self.headers(source)?;
        let tokens = source.oauth.as_ref().map(|oauth| oauth.tokens(None)).transpose()?;
        tokens.iter().for_each(|tokens| super::secrets::hide_tokens(tokens, redactor));
        options.has_token = tokens.is_some();
        let reading = redactor.text(&format!("Reading {location}")).into_owned();
        let spinner = indicatif::ProgressBar::new_spinner().with_message(reading);
        spinner.enable_steady_tick(Duration::from_millis(100));
        let api = Api::load(location, options, &connector).await;
        spinner.finish_and_clear();
        let api = api.map_err(|error| error.to_string())?;

        // The document's own server may have a key in its path.
        secrets.add_url(&api.base_url);
        redactor.extend(&secrets);
        redactor.extend(&api.keys);
        let mut profile = Profile::new(&api.title, openapi::description(&api));
        if !api.version.is_empty() {
            profile.version = api.version;
        }
        let prefix = source.prefix.as_deref().unwrap_or_default();
        let mut operations = api.operations;
        operations.iter_mut().for_each(|operation| operation.id.insert_str(0, prefix));
        let settings = openapi::Settings {
            connector,
            tokens,
            max_reply: self.api_options.max_reply,
            job_timeout: self.job_timeout,
        };
        Ok(Offer {
            profile,
            skills: openapi::skills(operations, settings),
            omitted: api
                .omitted
                .into_iter()
                .map(|one| (format!("{prefix}{}", one.id), one.reason))
                .collect(),
            warnings: api.warnings,
            stated_api: source.base_url.is_none().then_some(api.base_url),
            has_credentials: api.has_credentials || secrets.has_credential(),
            allows_writes: source.allow_writes == Some(true),
            feed: None,
        })
    }

    pub(super) fn headers(&self, source: &Source) -> Result<HeaderMap, Problem> {
        let mut headers = HeaderMap::new();
        for (name, value) in &source.headers {
            let wrong =
                |why| self.origin.at(name.span(), format!("the header {:?} {why}", name.get_ref()));
            let header = HeaderName::try_from(name.get_ref())
                .map_err(|_| wrong("has a name that HTTP does not allow"))?;
            let value = HeaderValue::try_from(value)
                .map_err(|_| wrong("has a line break or another control character in its value"))?;
            headers.append(header, value);
        }
        Ok(headers)
    }

    fn command(&self, source: &Source, words: &Words, directory: &Path) -> Result<Offer, String> {
        let program = program(source, words, directory)?;
        let command = exec::Command { program, slots: Arc::clone(&self.command_slots) };
        let skill = exec::skill(source.skill.as_deref().unwrap_or("run"), command);
        Ok(lone(Profile::new("Command", "Runs a command."), skill, source))
    }
}

pub(super) fn program(
    source: &Source,
    words: &Words,
    directory: &Path,
) -> Result<exec::Program, String> {
    let directory = std::path::absolute(directory.join("."))
        .map_err(|error| format!("cannot find the working directory: {error}"))?;
    let path = source.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let path = which::which_in(&words.program, path, &directory).map_err(|_| {
            format!("cannot run {:?}: no executable file has that name. Check the path, PATH and `chmod +x`", words.program)
        })?;
    let (arguments, environment) = (words.arguments.clone(), source.env.clone());
    Ok(exec::Program { path, arguments, directory, environment })
}

/// The offer of a source that is one skill.
fn lone(profile: Profile, skill: Skill, source: &Source) -> Offer {
    let skill = match source.read_only {
        Some(true) => skill.with_policy(Policy::read_only()),
        Some(false) => skill.with_policy(Policy::effects()),
        None => skill,
    };
    Offer {
        profile,
        skills: vec![skill],
        omitted: Vec::new(),
        warnings: Vec::new(),
        stated_api: None,
        // Nothing tells a secret from another variable.
        has_credentials: !source.env.is_empty(),
        allows_writes: true,
        feed: None,
    }
}

/// Refuses a key that would have no effect on this kind of source.
pub(super) fn check_keys(source: &Source) -> Result<(), String> {
    let (api, command, tools) =
        (source.openapi.is_some(), source.exec.is_some(), source.mcp.is_some());
    let upstream = source.upstream.is_some();
    let is_child = matches!(source.mcp, Some(McpServer::Command(_)));
    let kinds = [
        ("an `openapi` source", api),
        ("an `mcp` source that is a command", is_child),
        ("an `mcp` source that is a URL", tools && !is_child),
        ("an `exec` source", command),
        ("an `upstream` source", upstream),
        ("an `echo` source", source.echo),
    ];
    let mut given = kinds.into_iter().filter(|(_, given)| *given);
    let (Some((kind, _)), None) = (given.next(), given.next()) else {
        return Err(
            "a source needs exactly one of `openapi`, `mcp`, `exec`, `upstream` and `echo = true`"
                .to_owned(),
        );
    };
    if tools && source.read_only == Some(true) {
        return Err(format!("`read_only` {}", super::mcp::NOT_READ_ONLY));
    }
    if api && source.read_only == Some(true) {
        return Err(format!("`read_only` {NOT_READ_ONLY}"));
    }
    if source.skill.as_ref().is_some_and(|id| id.trim().is_empty()) {
        return Err("`skill` is empty; give an id, or leave it out".to_owned());
    }
    let is_authorization =
        |name: &Spanned<String>| name.get_ref().eq_ignore_ascii_case("authorization");
    if source.oauth.is_some() && source.headers.keys().any(is_authorization) {
        return Err("`oauth` sets `Authorization`; remove that from `headers`".to_owned());
    }
    let keys = [
        ("base_url", source.base_url.is_some(), api),
        ("headers", !source.headers.is_empty(), api || upstream || (tools && !is_child)),
        ("oauth", source.oauth.is_some(), api || upstream || (tools && !is_child)),
        ("ca_cert", source.ca_cert.is_some(), api || upstream || (tools && !is_child)),
        ("signing", source.signing.is_some(), upstream),
        ("card_key", source.card_key.is_some(), upstream),
        ("allow_writes", source.allow_writes.is_some(), api || tools),
        ("prefix", source.prefix.is_some(), api || tools),
        ("stateful", source.stateful.is_some(), tools),
        ("spare", source.spare.is_some(), is_child),
        ("skill", source.skill.is_some(), command || source.echo),
        ("env", !source.env.is_empty(), command || is_child),
    ];
    match keys.into_iter().find(|(_, given, applies)| *given && !applies) {
        Some((key, ..)) => Err(format!("`{key}` does not apply to {kind}; remove it")),
        None => Ok(()),
    }
}
