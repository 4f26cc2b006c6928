//! The options in force, checked and typed. A flag overrides a variable, which overrides a file.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use duta_client::{ClientBuilder, ClientBuilderExt, Contacts};
use duta_discovery::enforce_ans;
use duta_types::{Metadata, Version};

use super::console::{Console, OutputFormat};
use super::environment::OptionSources;
use super::failure::{ClientFailure, usage};
use super::lookup::parse;
use super::options::ClientFlags;
use crate::input::parse_duration;

pub(super) struct ClientSettings {
    pub(super) agent: String,
    pub(super) version: Version,
    pub(super) builder: ClientBuilder,
    pub(super) extensions: Vec<String>,
    pub(super) task_id: Option<String>,
    pub(super) context_id: Option<String>,
    pub(super) metadata: Metadata,
    /// Whether to wait for the task. With `None`, each command has its own default.
    pub(super) wait: Option<bool>,
    pub(super) timeout: Option<Duration>,
    pub(super) format: OutputFormat,
    pub(super) stream: bool,
    pub(super) verbose: bool,
    pub(super) debug: bool,
    pub(super) insecure: bool,
    pub(super) signed_in: bool,
    /// Every value that was given and may be a credential.
    pub(super) secrets: Vec<String>,
}

impl ClientSettings {
    pub(super) fn resolve(options: &ClientFlags) -> Result<Self, ClientFailure> {
        let sources = OptionSources::load(options)?;
        sources.warn(&Console::plain(OutputFormat::Text));
        let agent = sources
            .text("agent-card", &options.agent_card)?
            .ok_or_else(|| usage("name the agent with -a, such as -a http://127.0.0.1:9000"))?;
        let version = sources.text("a2a-version", &options.a2a_version)?;
        let version = version.map_or(Ok(Version::V1_0), |text| text.parse());
        let version = version.map_err(|error| ClientFailure::Client(error.into()))?;
        let no_wait = !options.wait && sources.switch("async", options.no_wait)?;
        let wait = !no_wait && sources.switch("wait", options.wait)?;
        let metadata = sources.one("metadata", &options.metadata, parse_metadata)?;
        let mut settings = Self {
            builder: Contacts::of_user()
                .client(&agent)?
                .version(version)
                .enforcing_ans(enforce_ans),
            agent,
            version,
            extensions: Vec::new(),
            task_id: sources.text("task-id", &options.task_id)?,
            context_id: sources.text("context-id", &options.context_id)?,
            metadata: metadata.unwrap_or_default(),
            wait: (wait || no_wait).then_some(wait),
            timeout: sources.one("timeout", &options.timeout, parse_duration)?,
            format: sources.format(options)?,
            stream: options.stream,
            verbose: sources.switch("verbose", options.verbose)?,
            debug: sources.switch("debug", options.debug)?,
            insecure: sources.switch("insecure", options.insecure)?,
            signed_in: false,
            secrets: Vec::new(),
        };
        settings.builder = settings.configure(options, &sources)?;
        Ok(settings)
    }

    /// A console that needs no valid settings, and so can report that they are wrong.
    pub(super) fn plain_console(options: &ClientFlags) -> Console {
        let sources = OptionSources::load(options).unwrap_or_else(|_| OptionSources::of_process());
        Console::plain(sources.format(options).unwrap_or_default())
    }

    fn configure(
        &mut self,
        options: &ClientFlags,
        from: &OptionSources,
    ) -> Result<ClientBuilder, ClientFailure> {
        let mut builder = self.builder.clone().traced(crate::telemetry::inherited_trace());
        if let Some(token) = from.text("bearer", &options.bearer)? {
            builder = builder.bearer(&token);
            self.secrets.push(token);
        }
        if let Some(key) = from.text("api-key", &options.api_key)? {
            builder = builder.api_key(&key);
            self.secrets.push(key);
        }
        builder = from.client_cert(builder, &options.client_cert, &options.client_key)?;
        let has_certificate = from.text("client-cert", &options.client_cert)?.is_some();
        self.signed_in = has_certificate || !self.secrets.is_empty();
        let sign_as = from.text("sign-as", &options.sign_as)?;
        match (sign_as, from.text("signing-key", &options.signing_key)?) {
            (Some(agent), Some(key)) => {
                (builder, self.signed_in) = (builder.sign_requests(agent, key), true)
            }
            (None, None) => {}
            _ => return Err(usage("--sign-as and --signing-key go together")),
        }
        let token = from.text("workload-token", &options.workload_token)?;
        let proof = from.one("workload-proof", &options.workload_proof, str::parse)?;
        match (token, from.text("workload-key", &options.workload_key)?) {
            (Some(token), Some(key)) => {
                builder = builder.workload_identity(token, key, proof.unwrap_or_default());
                self.signed_in = true;
            }
            (None, None) => {}
            _ => return Err(usage("--workload-token and --workload-key go together")),
        }
        // A header's value may hold commas, so a variable gives one parameter only.
        for given in from.all("svc-param", &options.svc_param) {
            let (name, value) = parse(&given, parse_parameter)?;
            builder = builder.header(&name, &value);
            let name = name.to_lowercase();
            if name == duta_types::Trace::PARENT {
                builder = builder.traced(None);
            }
            self.signed_in |= ["auth", "key", "token"].iter().any(|word| name.contains(word));
            self.secrets.extend((!name.starts_with("a2a-")).then_some(value));
        }
        for given in from.list("transport", &options.transport) {
            builder = builder.prefer(parse(&given, str::parse)?);
        }
        for given in from.list("extension", &options.extension) {
            builder = builder.extension(&given.text);
            self.extensions.push(given.text);
        }
        builder = from.trusted(builder, &options.trust_origin, &options.egress_allow);
        if let Some(file) = from.text("ca-cert", &options.ca_cert)? {
            builder = builder.ca_cert(file);
        }
        if let Some(interval) = from.one("poll-interval", &options.poll_interval, parse_duration)? {
            builder = builder.poll_interval(interval);
        }
        if let Some(ByteSize(bytes)) = from.one("max-reply", &options.max_reply, str::parse)? {
            builder = builder.max_reply(bytes.try_into().unwrap_or(usize::MAX));
        }
        if let Some(timeout) = self.timeout {
            builder = builder.reconnect_for(timeout);
        }
        if let Some(folder) = cache_folder() {
            builder = builder.card_cache(folder.join("duta/cards"));
        }
        Ok(if self.insecure { builder.insecure() } else { builder })
    }
}

fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(".cache")))
}

fn parse_metadata(text: &str) -> Result<Metadata, String> {
    duta_types::decode(text.as_bytes())
        .map_err(|why| format!(r#"write a JSON object, such as '{{"k":"v"}}' ({why})"#))
}

fn parse_parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write NAME:VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
