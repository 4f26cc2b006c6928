//! The flags of `duta serve`, and how they override a configuration.

use std::path::{Path, PathBuf};

use clap::Args;
use duta_config::file::{
    AbsoluteUrl, AgentTable, CommandWords, Config, ConfigText, ListenAddress, McpAddress, Parsed,
    SourceTable, UpstreamAddress,
};
use duta_config::{NOT_FOR_MCP, NOT_FOR_OPENAPI, SignInSummary};
use duta_net::EgressRule;
use toml::Spanned;

use crate::config_file::{FILE_NAME, default_file};
use crate::error::CommandError;
use crate::store_flags::database_flag;

/// The name of the agent that a source flag makes.
pub(crate) const AGENT: &str = "agent";
/// Where AWS AgentCore says that callers reach the container.
const AGENTCORE_URL: &str = "AGENTCORE_RUNTIME_URL";

#[derive(Args)]
pub(super) struct ConfigFlags {
    /// The configuration file [default: ./duta.toml]
    config: Option<PathBuf>,
    /// The same, as the operator's commands name it
    #[arg(long = "config", value_name = "CONFIG", conflicts_with = "config")]
    config_flag: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("config", |it| it.help("The configuration file [default: ./duta.toml, unless a flag names a source]")))]
pub(crate) struct ServeFlags {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    source: SourceFlags,
    /// Let anonymous callers use the public skills
    #[arg(long)]
    pub(super) public: bool,
    /// The URL that cards advertise
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Where to listen [default: 127.0.0.1:9000]
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddress>,
    /// Where to listen for operators: the console, /metrics and approvals
    #[arg(long, value_name = "ADDR")]
    admin: Option<ListenAddress>,
    /// Where tasks are kept [default: .duta]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Keep them in PostgreSQL instead, to share with other replicas
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// A private address that callers and remote documents may name; repeatable
    #[arg(long, value_name = "HOST[:PORT]|CIDR")]
    egress_allow: Vec<EgressRule>,
    /// Print the card and a summary by tag, and exit without writing anything
    #[arg(long)]
    pub(super) dry_run: bool,
    /// With --dry-run: say why each of these skills is published or left out
    #[arg(long, value_name = "ID|SELECTOR", requires = "dry_run")]
    pub(super) explain: Option<String>,
}

#[derive(Args)]
#[group(skip)]
pub(crate) struct SourceFlags {
    /// Publish the operations of an OpenAPI document
    #[arg(long, value_name = "FILE|URL", group = "kind")]
    pub(crate) openapi: Option<String>,
    /// Publish the tools of an MCP server: at a URL, or started by a command
    #[arg(long, value_name = "URL|CMD", group = "kind")]
    pub(crate) mcp: Option<McpAddress>,
    /// Publish a command. It is split into words as a shell would, and run without one
    #[arg(long, value_name = "CMD", group = "kind")]
    pub(crate) exec: Option<CommandWords>,
    /// Stand in front of an A2A agent
    #[arg(long, value_name = "URL|CONTACT", group = "kind")]
    pub(crate) upstream: Option<UpstreamAddress>,
    /// Publish an agent that repeats what it is sent
    #[arg(long, group = "kind")]
    pub(crate) echo: bool,
    /// Where the API is, in place of the servers that its document names
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<AbsoluteUrl>,
    /// Publish only these operations or tools, as in tag:issue; repeatable
    #[arg(long, value_name = "ID|SELECTOR")]
    pub(crate) include: Vec<String>,
    /// Never publish these operations or tools; repeatable
    #[arg(long, value_name = "ID|SELECTOR")]
    pub(crate) exclude: Vec<String>,
    /// Publish the operations or tools that have effects, too
    #[arg(long)]
    pub(crate) allow_writes: bool,
    /// Declare that the command or upstream changes nothing
    #[arg(long)]
    pub(crate) read_only: bool,
}

impl ConfigFlags {
    fn named(&self) -> Option<&Path> {
        self.config.as_deref().or(self.config_flag.as_deref())
    }

    pub(super) fn read(&self) -> Result<Config, CommandError> {
        let file = match self.named() {
            Some(file) => file,
            None => default_file()?,
        };
        Ok(Config::read(file)?)
    }
}

impl ServeFlags {
    /// The configuration file, if one is to be read.
    pub(super) fn file(&self) -> Option<&Path> {
        self.config.named().or((!self.source.names_one()).then(|| Path::new(FILE_NAME)))
    }

    /// The file, before the flags are applied.
    pub(super) fn read(&self) -> Result<Config, CommandError> {
        let Some(file) = self.file() else { return Ok(Config::default()) };
        let has_command = self.source.exec.is_some() || self.source.mcp.is_some();
        let may_be_stray = has_command && file.extension().is_none_or(|it| it != "toml");
        self.config.read().map_err(|error| match may_be_stray {
            true => {
                let fix = "put the whole command in quotes";
                format!("{}\nIf {} is no configuration, {fix}", error.text, file.display()).into()
            }
            false => error,
        })
    }

    pub(super) fn apply(&self, mut config: Config) -> Result<Config, CommandError> {
        self.source.apply(&mut config)?;
        if self.public
            && !config.auth.public
            && let Some(span) = config.text.span_of("auth", "public")
        {
            return Err(config.text.at(span, conflict("--public", "public")).into());
        }
        config.auth.public |= self.public;
        config.public_url = self.public_url.clone().or(config.public_url);
        if config.public_url.is_none() && SignInSummary::of(&config).admits_others() {
            config.public_url = std::env::var(AGENTCORE_URL).ok().filter(|url| !url.is_empty());
        }
        config.listen = self.listen.clone().map(Parsed).or(config.listen);
        config.admin = self.admin.clone().map(Parsed).or(config.admin);
        config.data_dir = self.data_dir.clone().or(config.data_dir);
        let database = self.database.as_deref().map(database_flag).transpose()?;
        config.database = database.map(Parsed).or(config.database);
        config.egress.allow.extend(self.egress_allow.iter().cloned().map(Parsed));
        Ok(config)
    }
}

impl SourceFlags {
    pub(crate) fn names_one(&self) -> bool {
        self.openapi.is_some()
            || self.mcp.is_some()
            || self.exec.is_some()
            || self.upstream.is_some()
            || self.echo
    }

    /// A source replaces the file's agents. The other flags go to each source of their kind.
    pub(crate) fn apply(&self, config: &mut Config) -> Result<(), CommandError> {
        if self.names_one() {
            let mut source = SourceTable::default();
            source.openapi.clone_from(&self.openapi);
            source.mcp.clone_from(&self.mcp);
            source.exec.clone_from(&self.exec);
            source.upstream = self.upstream.clone().map(Parsed);
            source.echo = self.echo;
            let agent = AgentTable::with_source(Spanned::new(ConfigText::FLAG, source));
            config.agents = [(Spanned::new(ConfigText::FLAG, AGENT.to_owned()), agent)].into();
            config.root = None;
        }
        let (mut apis, mut servers, mut others) = (0, 0, 0);
        for source in config.agents.values_mut().flat_map(|agent| &mut agent.sources) {
            let (span, source) = (source.span(), source.get_mut());
            self.check_conflict(source).map_err(|why| config.text.at(span, why))?;
            if source.openapi.is_some() {
                apis += 1;
                source.base_url = self.base_url.clone().map(Parsed).or(source.base_url.take());
                self.choose_skills(source);
            } else if source.mcp.is_some() {
                servers += 1;
                self.choose_skills(source);
            } else {
                others += 1;
                source.read_only = self.read_only.then_some(true).or(source.read_only);
            }
        }
        if self.base_url.is_some() && apis != 1 {
            return Err("--base-url needs exactly one OpenAPI source".into());
        }
        if !self.include.is_empty() && apis + servers != 1 {
            return Err("--include needs exactly one OpenAPI or MCP source".into());
        }
        if !self.exclude.is_empty() && apis + servers == 0 {
            return Err("--exclude needs an OpenAPI or MCP source".into());
        }
        if self.read_only && others == 0 && apis + servers > 0 {
            let why = if apis > 0 { NOT_FOR_OPENAPI } else { NOT_FOR_MCP };
            return Err(format!("--read-only {why}").into());
        }
        Ok(())
    }

    fn choose_skills(&self, source: &mut SourceTable) {
        let flag = |entry: &String| Spanned::new(ConfigText::FLAG, entry.clone());
        source.allow_writes = self.allow_writes.then_some(true).or(source.allow_writes);
        source.exclude.extend(self.exclude.iter().map(flag));
        if !self.include.is_empty() {
            source.include = Some(self.include.iter().map(flag).collect());
        }
    }

    fn check_conflict(&self, source: &SourceTable) -> Result<(), String> {
        match source.openapi.is_some() || source.mcp.is_some() {
            true if !self.include.is_empty() && source.include.is_some() => Err(
                "--include conflicts with `include` in this file; drop the flag, or change the file"
                    .to_owned(),
            ),
            true if self.allow_writes && source.allow_writes == Some(false) => {
                Err(conflict("--allow-writes", "allow_writes"))
            }
            false if self.read_only && source.read_only == Some(false) => {
                Err(conflict("--read-only", "read_only"))
            }
            _ => Ok(()),
        }
    }
}

/// A flag that opens something up never overrules a file that has explicitly closed it.
fn conflict(flag: &str, key: &str) -> String {
    format!("{flag} conflicts with `{key} = false` in this file; drop the flag, or change the file")
}
