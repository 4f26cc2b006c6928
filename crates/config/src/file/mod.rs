//! The keys of `duta.toml`, and reading them.
//!
//! The doc comment of each key is its description in `duta schema`.

pub(crate) mod agent;
mod ans;
pub(crate) mod auth;
mod job;
mod limits;
mod oauth;
pub(crate) mod operators;
pub(crate) mod payments;
mod schema;
pub(crate) mod set;
mod text;
mod values;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use duta_net::EgressRule;
use duta_store::DatabaseUrl;
use duta_trust::text_file;
use duta_types::Version;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

pub use agent::{AgentTable, SourceTable};
pub use auth::AuthTable;
use limits::LimitsTable;
use operators::OperatorTable;
use payments::PaymentsTable;
pub use schema::schema;
pub use text::ConfigText;
pub use values::{AbsoluteUrl, CommandWords, ListenAddress, McpAddress, Parsed, UpstreamAddress};
pub(crate) use values::{Amount, ApprovalRule};
pub(crate) use variables::named_files;
pub use variables::{Variables, expand_text};

use crate::ConfigError;

/// The keys of the listeners and of the store, which are read only at start.
pub(crate) const FIXED_KEYS: [&str; 6] =
    ["listen", "admin", "tls", "data_dir", "database", "audit"];

/// Paths are relative to the file, `${NAME}` in a string reads the environment, and `${file:PATH}` reads a file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "duta.toml")]
pub struct Config {
    /// The text that it was read from.
    #[serde(skip)]
    pub text: ConfigText,
    #[serde(skip)]
    pub(crate) variables: Variables,
    /// The file as plain TOML, with its strings expanded.
    #[serde(skip)]
    pub(crate) expanded: toml::Table,
    /// The host and port for callers. By default `127.0.0.1:9000`.
    pub listen: Option<Parsed<ListenAddress>>,
    /// The host and port for the console, `/metrics` and approvals. Off by default.
    pub admin: Option<Parsed<ListenAddress>>,
    /// More names by which the admin listener may be reached.
    pub(crate) admin_hosts: Vec<String>,
    /// The admin listener's token. By default one is made at start.
    pub admin_token: Option<String>,
    /// People whose admin tokens name them in the audit trail.
    pub(crate) operators: Vec<OperatorTable>,
    /// A token that opens `/metrics` alone.
    pub(crate) metrics_token: Option<String>,
    /// The URL that cards advertise.
    pub public_url: Option<String>,
    /// Where tasks and keys are kept. By default `.duta`.
    pub data_dir: Option<PathBuf>,
    /// A PostgreSQL URL, to keep them there instead and run replicas.
    pub database: Option<Parsed<DatabaseUrl>>,
    /// The versions of A2A that are served. By default "1.0" and "0.3". "1.1" adds the draft of that version.
    pub(crate) versions: Option<Vec<Parsed<Version>>>,
    /// The agent at `/`. A lone agent is there by default.
    #[schemars(with = "Option<String>")]
    pub root: Option<Spanned<String>>,
    /// Whether callers may register webhooks. By default they may.
    pub(crate) webhooks: Option<bool>,
    /// Whether there is an audit trail. By default there is.
    pub(crate) audit: Option<bool>,
    /// The addresses and CIDR blocks whose forwarding headers are believed.
    #[schemars(with = "Vec<String>")]
    pub(crate) trusted_proxies: Vec<Spanned<String>>,
    /// With this, the port speaks TLS only.
    #[schemars(with = "Option<TlsTable>")]
    pub(crate) tls: Option<Spanned<TlsTable>>,
    /// Calls from web pages.
    pub(crate) cors: CorsTable,
    /// Who may call. By default, only programs on this machine.
    pub auth: AuthTable,
    /// Sizes, times and rates.
    pub(crate) limits: LimitsTable,
    /// Where callers and remote documents may lead Duta.
    pub egress: EgressTable,
    /// How prices are paid.
    pub(crate) payments: PaymentsTable,
    /// Each is served under its name.
    #[schemars(with = "BTreeMap<String, AgentTable>")]
    pub agents: BTreeMap<Spanned<String>, AgentTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsTable {
    /// A PEM chain, with the server's certificate first.
    pub(crate) cert: PathBuf,
    /// Its PEM key, with no password.
    pub(crate) key: PathBuf,
    /// The CAs whose certificates sign callers in.
    pub(crate) client_ca: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CorsTable {
    /// The origins that may call. "*" is any.
    #[schemars(with = "Vec<String>")]
    pub(crate) origins: Vec<Spanned<String>>,
}

/// Where callers and remote documents may lead Duta.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EgressTable {
    /// Private hosts, `HOST:PORT`s or CIDR blocks that they may name.
    pub allow: Vec<Parsed<EgressRule>>,
}

impl Config {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&text_of(path)?, path)
    }

    /// Reads `text` as the content of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Self::parse_keys(&ConfigText::new(path, text), |_| true)
    }

    /// Reads only these top-level keys, so that an operator's command needs none of the variables
    /// that the rest of the file names.
    pub fn read_keys(path: &Path, keys: &[&str]) -> Result<Self, ConfigError> {
        Self::parse_keys(&ConfigText::new(path, &text_of(path)?), |key| keys.contains(&key))
    }

    /// The data directory that is set, or else the default.
    pub fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(".duta".as_ref())
    }

    /// The file of the server's certificate, if it serves TLS.
    pub fn certificate_file(&self) -> Option<PathBuf> {
        self.tls.as_ref().map(|tls| self.text.directory().join(&tls.get_ref().cert))
    }

    /// The address to listen on that is set, or else the default.
    pub fn listen_address(&self) -> String {
        self.listen.as_ref().map(|listen| listen.0.clone()).unwrap_or_default().0
    }

    fn parse_keys(
        text: &ConfigText,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self, ConfigError> {
        let mut table = DeTable::parse(text.as_str())
            .map_err(|error| text.invalid(&error, schema::places_of, &Variables::new()))?;
        let unwanted = table.get_ref().keys().filter(|key| !is_wanted(key.get_ref()));
        for key in unwanted.cloned().collect::<Vec<_>>() {
            table.get_mut().remove(&key);
        }
        let variables = variables::expand(table.get_mut(), text.directory())
            .map_err(|(span, why)| text.at(span, why))?;
        let invalid = |error| text.invalid(&error, schema::places_of, &variables);
        let config = Self::deserialize(Deserializer::from(table.clone())).map_err(invalid)?;
        let expanded = toml::Table::deserialize(Deserializer::from(table)).map_err(invalid)?;
        let data_dir = text.directory().join(config.data_dir());
        let config =
            Self { text: text.clone(), variables, expanded, data_dir: Some(data_dir), ..config };
        config.check_currencies().map(|()| config)
    }

    /// Refuses a cost that could not be counted against the quota.
    fn check_currencies(&self) -> Result<(), ConfigError> {
        let Some(quota) = self.limits.on_tasks().daily_quota else { return Ok(()) };
        let mut costs = self.agents.values().flat_map(|agent| {
            agent.skills.values().map(|skill| &skill.cost).chain([&agent.cost]).flatten()
        });
        match costs.find(|cost| cost.get_ref().0.currency() != quota.currency()) {
            Some(cost) => {
                let why =
                    format!("a cost must be in {}, as limits.daily_quota is", quota.currency());
                Err(self.text.at(cost.span(), why))
            }
            None => Ok(()),
        }
    }
}

fn text_of(path: &Path) -> Result<String, String> {
    if path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") {
        let path = path.display();
        return Err(format!(
            "{path} is not a TOML configuration; for an API, write `duta serve --openapi {path}`"
        ));
    }
    text_file::read(path).map_err(|error| {
        let fix = match error.kind() {
            std::io::ErrorKind::NotFound => {
                "write one with `duta init`, or name a source, as in `duta serve --openapi api.yaml`"
            }
            _ => "it must be a TOML file, saved as UTF-8",
        };
        format!("cannot read {}: {error}; {fix}", path.display())
    })
}
