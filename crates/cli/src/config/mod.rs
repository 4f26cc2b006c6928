//! `duta.toml`: its keys, and reading it.

mod auth;
mod changes;
mod job;
mod limits;
mod narrowing;
pub(crate) mod oauth;
mod origin;
mod payments;
mod schema;
mod terms;
mod values;
pub(crate) mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use duta::types::Version;
use duta::{DatabaseUrl, Rule};
use duta_net::EgressRule;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

pub(crate) use auth::Auth;
use job::Job;
pub(crate) use limits::Limits;
pub(crate) use narrowing::{Credentials, Listed};
pub(crate) use origin::Origin;
use payments::{Checkout, Payments, Price};
pub(crate) use schema::schema;
pub(crate) use terms::{Amount, Condition, with_terms};
pub(crate) use values::{Address, Listen, McpServer, Parsed, Partner, Words};
pub(crate) use variables::Variables;

use crate::problem::Problem;

pub(crate) const FILE_NAME: &str = "duta.toml";

/// Paths are relative to the file, and `${NAME}` in a string reads the environment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "duta.toml")]
pub(crate) struct Config {
    #[serde(skip)]
    pub(crate) origin: Origin,
    #[serde(skip)]
    pub(crate) variables: Variables,
    /// The host and port for callers. By default `127.0.0.1:9000`.
    pub(crate) listen: Option<Parsed<Listen>>,
    /// The host and port for the console, `/metrics` and approvals. Off by default.
    pub(crate) admin: Option<Parsed<Listen>>,
    /// More names by which the admin listener may be reached.
    pub(crate) admin_hosts: Vec<String>,
    /// The admin listener's token. By default one is made at start.
    pub(crate) admin_token: Option<String>,
    /// A token that opens `/metrics` alone.
    pub(crate) metrics_token: Option<String>,
    /// The URL that cards advertise.
    pub(crate) public_url: Option<String>,
    /// Where tasks and keys are kept. By default `.duta`.
    pub(crate) data_dir: Option<PathBuf>,
    /// A PostgreSQL URL, to keep them there instead and run replicas.
    pub(crate) database: Option<Parsed<DatabaseUrl>>,
    /// The versions of A2A that are served. By default "1.0" and "0.3".
    pub(crate) versions: Option<Vec<Parsed<Version>>>,
    /// The agent at `/`. A lone agent is there by default.
    #[schemars(with = "Option<String>")]
    pub(crate) root: Option<Spanned<String>>,
    /// Whether callers may register webhooks. By default they may.
    pub(crate) webhooks: Option<bool>,
    /// Whether there is an audit trail. By default there is.
    pub(crate) audit: Option<bool>,
    /// The addresses and CIDR blocks whose forwarding headers are believed.
    #[schemars(with = "Vec<String>")]
    pub(crate) trusted_proxies: Vec<Spanned<String>>,
    /// With this, the port speaks TLS only.
    #[schemars(with = "Option<Tls>")]
    pub(crate) tls: Option<Spanned<Tls>>,
    /// Calls from web pages.
    pub(crate) cors: Cors,
    /// Who may call. By default, only programs on this machine.
    pub(crate) auth: Auth,
    /// Sizes, times and rates.
    pub(crate) limits: Limits,
    /// Where callers and remote documents may lead Duta.
    pub(crate) egress: Egress,
    /// How prices are paid.
    pub(crate) payments: Payments,
    /// Each is served under its name.
    #[schemars(with = "BTreeMap<String, Agent>")]
    pub(crate) agents: BTreeMap<Spanned<String>, Agent>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    /// A PEM chain, with the server's certificate first.
    pub(crate) cert: PathBuf,
    /// Its PEM key, with no password.
    pub(crate) key: PathBuf,
    /// The CAs whose certificates sign callers in.
    pub(crate) client_ca: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cors {
    /// The origins that may call. "*" is any.
    #[schemars(with = "Vec<String>")]
    pub(crate) origins: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Egress {
    /// Private hosts, `HOST:PORT`s or CIDR blocks that they may name.
    pub(crate) allow: Vec<Parsed<EgressRule>>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Agent {
    /// The name on its card.
    pub(crate) name: Option<String>,
    /// What it does.
    pub(crate) description: Option<String>,
    /// Its own version.
    pub(crate) version: Option<String>,
    /// Where people read about it.
    pub(crate) documentation_url: Option<Parsed<Address>>,
    /// Who runs it.
    pub(crate) provider: Option<Provider>,
    /// With an upstream: whether anonymous callers may use it.
    pub(crate) public: Option<bool>,
    /// With an upstream: a caller needs all of these.
    pub(crate) scopes: Vec<String>,
    /// With an upstream: a CEL rule that each call must meet.
    pub(crate) allow: Option<Parsed<Rule>>,
    /// With an upstream: `true`, or a CEL rule for when a person must agree first.
    pub(crate) approval: Option<Condition>,
    /// With an upstream: what a call counts against budgets, like "0.10 USD".
    #[schemars(with = "Option<Amount>")]
    pub(crate) cost: Option<Spanned<Amount>>,
    /// Selling within AP2 mandates.
    #[schemars(with = "Option<Checkout>")]
    pub(crate) checkout: Option<Spanned<Checkout>>,
    /// Where its skills come from.
    #[schemars(with = "Vec<Source>")]
    pub(crate) sources: Vec<Spanned<Source>>,
    /// Settings of single skills, by id. Naming one with effects publishes it.
    #[schemars(with = "BTreeMap<String, Skill>")]
    pub(crate) skills: BTreeMap<Spanned<String>, Skill>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Provider {
    /// The organisation's name.
    pub(crate) organization: String,
    /// Its website.
    pub(crate) url: Parsed<Address>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signing {
    /// The origin that serves the key directory.
    pub(crate) agent: String,
    /// A PEM file with an Ed25519 key.
    pub(crate) key: PathBuf,
}

/// It has one of `openapi`, `mcp`, `exec`, `upstream` and `echo`, and the keys that go with that.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Source {
    /// An OpenAPI document's file or URL.
    pub(crate) openapi: Option<String>,
    /// An MCP server's URL, or the command that starts it.
    pub(crate) mcp: Option<McpServer>,
    /// A command, which is run without a shell.
    pub(crate) exec: Option<Words>,
    /// An A2A agent's URL, or a contact's name.
    pub(crate) upstream: Option<Parsed<Partner>>,
    /// A skill that repeats what it is sent.
    pub(crate) echo: bool,

    /// Where the API is, in place of its document's servers.
    pub(crate) base_url: Option<Parsed<Address>>,
    /// Sent with each call. They count as credentials.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(crate) headers: BTreeMap<Spanned<String>, String>,
    /// Whether every operation or tool with effects is published.
    pub(crate) allow_writes: Option<bool>,
    /// Put before each skill's id.
    pub(crate) prefix: Option<String>,
    /// Whether each caller and context gets an MCP session of its own.
    pub(crate) stateful: Option<bool>,
    /// Whether an MCP server's next process is started before its caller is known. By default true.
    pub(crate) spare: Option<bool>,
    /// A PEM file of more CAs to trust.
    pub(crate) ca_cert: Option<PathBuf>,
    /// Signs each request to an upstream.
    pub(crate) signing: Option<Signing>,
    /// The thumbprint of the key that must have signed an upstream's card.
    pub(crate) card_key: Option<String>,
    /// Gets tokens for the calls.
    pub(crate) oauth: Option<oauth::OAuth>,

    /// The id of a command's or an echo's skill.
    pub(crate) skill: Option<String>,
    /// Whether a command or an upstream changes nothing.
    pub(crate) read_only: Option<bool>,
    /// More of a command's environment. It counts as credentials.
    pub(crate) env: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Skill {
    /// Whether it changes nothing, and so is safe to run again.
    pub(crate) read_only: Option<bool>,
    /// Whether anonymous callers may use it.
    pub(crate) public: Option<bool>,
    /// Whether it is offered at all.
    pub(crate) publish: Option<bool>,
    /// A caller needs all of these.
    pub(crate) scopes: Vec<String>,
    /// A CEL rule that each call must meet.
    pub(crate) allow: Option<Parsed<Rule>>,
    /// `true`, or a CEL rule for when a person must agree first.
    pub(crate) approval: Option<Condition>,
    /// What a call counts against budgets, like "0.10 USD".
    #[schemars(with = "Option<Amount>")]
    pub(crate) cost: Option<Spanned<Amount>>,
    /// What a call costs by x402, in the asset's smallest unit.
    #[schemars(with = "Option<Price>")]
    pub(crate) price: Option<Spanned<Price>>,
    /// Its name on the card.
    pub(crate) name: Option<String>,
    /// Its description on the card.
    pub(crate) description: Option<String>,
    /// The input that its examples show.
    #[schemars(with = "Option<serde_json::Value>")]
    pub(crate) example: Option<Spanned<serde_json::Value>>,
    /// A link for the end of each result. `{field}` is a value of the input.
    #[schemars(with = "Option<String>")]
    pub(crate) continue_url: Option<Spanned<String>>,
    /// How to follow the jobs that its operation starts.
    #[schemars(with = "Option<Job>")]
    pub(crate) job: Option<Spanned<Job>>,
}

impl Config {
    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        Self::parse(&text_of(path)?, path)
    }

    /// Reads `text` as the content of the file at `path`.
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self, Problem> {
        let origin = Origin::new(path, text);
        let table = DeTable::parse(origin.text()).map_err(|error| origin.invalid(&error))?;
        Self::from_table(table, origin.clone())
    }

    fn from_table(mut table: Spanned<DeTable<'_>>, origin: Origin) -> Result<Self, Problem> {
        let mut variables = Variables::new();
        variables::expand(table.get_mut(), &mut variables)
            .map_err(|(span, why)| origin.at(span, why))?;
        let config =
            Self::deserialize(Deserializer::from(table)).map_err(|error| origin.invalid(&error))?;
        let data_dir = origin.directory().join(config.data_dir());
        let config = Self { origin, variables, data_dir: Some(data_dir), ..config };
        terms::check_currencies(&config).map(|()| config)
    }

    /// The one that is set, or else the default.
    pub(crate) fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(".duta".as_ref())
    }

    /// These keys alone, so that an operator needs none of the file's other variables. With no
    /// path, it is `./duta.toml` if there is one.
    pub(crate) fn for_operator(keys: &[&str], path: Option<&Path>) -> Result<Self, Problem> {
        let path = match path {
            Some(path) => path,
            None if Path::new(FILE_NAME).exists() => default_file()?,
            None => return Ok(Self::default()),
        };
        let origin = Origin::new(path, &text_of(path)?);
        let mut table = DeTable::parse(origin.text()).map_err(|error| origin.invalid(&error))?;
        let others = table.get_ref().keys().filter(|key| !keys.contains(&&**key.get_ref()));
        for key in others.cloned().collect::<Vec<_>>() {
            table.get_mut().remove(&key);
        }
        Self::from_table(table, origin.clone())
    }
}

/// `./duta.toml`, for a command that names no file. It can run programs and read the environment,
/// so it must be the user's own.
pub(crate) fn default_file() -> Result<&'static Path, Problem> {
    let path = Path::new(FILE_NAME);
    crate::found::foreign(path).map_or(Ok(path), |why| {
        let fix = format!("if you trust it, name it with --config {FILE_NAME}");
        Err(format!("./{FILE_NAME} is not read unasked, since {why}; {fix}").into())
    })
}

fn text_of(path: &Path) -> Result<String, String> {
    if path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") {
        let path = path.display();
        return Err(format!(
            "{path} is not a TOML configuration; for an API, write `duta serve --openapi {path}`"
        ));
    }
    std::fs::read_to_string(path).map_err(|error| {
            let fix = match error.kind() {
                std::io::ErrorKind::NotFound => "write one with `duta init`, or name a source, as in `duta serve --openapi api.yaml`",
                _ => "it must be a TOML file, saved as UTF-8",
            };
            format!("cannot read {}: {error}; {fix}", path.display())
        })
}
