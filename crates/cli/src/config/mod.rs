//! `duta.toml`: its keys, and reading it.

mod auth;
mod changes;
mod limits;
pub(crate) mod oauth;
mod origin;
mod payments;
mod terms;
mod values;
pub(crate) mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use duta::types::Version;
use duta::{DatabaseUrl, Rule};
use duta_net::EgressRule;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

pub(crate) use auth::Auth;
pub(crate) use limits::Limits;
pub(crate) use origin::Origin;
use payments::{Checkout, Payments, Price};
pub(crate) use terms::{Amount, Condition, with_terms};
pub(crate) use values::{Address, Listen, McpServer, Parsed, Partner, Words};

use crate::problem::Problem;

pub(crate) const FILE_NAME: &str = "duta.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(skip)]
    pub(crate) origin: Origin,
    pub(crate) listen: Option<Parsed<Listen>>,
    pub(crate) admin: Option<Parsed<Listen>>,
    pub(crate) admin_hosts: Vec<String>,
    pub(crate) admin_token: Option<String>,
    pub(crate) metrics_token: Option<String>,
    pub(crate) public_url: Option<String>,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) database: Option<Parsed<DatabaseUrl>>,
    pub(crate) versions: Option<Vec<Parsed<Version>>>,
    pub(crate) root: Option<Spanned<String>>,
    pub(crate) webhooks: Option<bool>,
    pub(crate) audit: Option<bool>,
    pub(crate) trusted_proxies: Vec<Spanned<String>>,
    pub(crate) tls: Option<Spanned<Tls>>,
    pub(crate) cors: Cors,
    pub(crate) auth: Auth,
    pub(crate) limits: Limits,
    pub(crate) egress: Egress,
    pub(crate) payments: Payments,
    pub(crate) agents: BTreeMap<Spanned<String>, Agent>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) client_ca: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cors {
    pub(crate) origins: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Egress {
    pub(crate) allow: Vec<Parsed<EgressRule>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Agent {
    pub(crate) name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) documentation_url: Option<Parsed<Address>>,
    pub(crate) provider: Option<Provider>,
    pub(crate) public: Option<bool>,
    pub(crate) scopes: Vec<String>,
    pub(crate) allow: Option<Parsed<Rule>>,
    pub(crate) approval: Option<Condition>,
    pub(crate) cost: Option<Spanned<Amount>>,
    pub(crate) checkout: Option<Spanned<Checkout>>,
    pub(crate) sources: Vec<Spanned<Source>>,
    pub(crate) skills: BTreeMap<Spanned<String>, Skill>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Provider {
    pub(crate) organization: String,
    pub(crate) url: Parsed<Address>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signing {
    pub(crate) agent: String,
    pub(crate) key: PathBuf,
}

/// The keys of every kind of source. Which go together is checked when it is loaded.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Source {
    pub(crate) openapi: Option<String>,
    pub(crate) mcp: Option<McpServer>,
    pub(crate) exec: Option<Words>,
    pub(crate) upstream: Option<Parsed<Partner>>,
    pub(crate) echo: bool,

    pub(crate) base_url: Option<Parsed<Address>>,
    pub(crate) headers: BTreeMap<Spanned<String>, String>,
    pub(crate) allow_writes: Option<bool>,
    pub(crate) prefix: Option<String>,
    pub(crate) stateful: Option<bool>,
    pub(crate) ca_cert: Option<PathBuf>,
    pub(crate) signing: Option<Signing>,
    pub(crate) card_key: Option<String>,
    pub(crate) oauth: Option<oauth::OAuth>,

    pub(crate) skill: Option<String>,
    pub(crate) read_only: Option<bool>,
    pub(crate) env: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Skill {
    pub(crate) read_only: Option<bool>,
    pub(crate) public: Option<bool>,
    pub(crate) publish: Option<bool>,
    pub(crate) scopes: Vec<String>,
    pub(crate) allow: Option<Parsed<Rule>>,
    pub(crate) approval: Option<Condition>,
    pub(crate) cost: Option<Spanned<Amount>>,
    pub(crate) price: Option<Spanned<Price>>,
    pub(crate) name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) example: Option<Spanned<serde_json::Value>>,
    pub(crate) continue_url: Option<Spanned<String>>,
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
        variables::expand(table.get_mut()).map_err(|(span, why)| origin.at(span, why))?;
        let config =
            Self::deserialize(Deserializer::from(table)).map_err(|error| origin.invalid(&error))?;
        let data_dir =
            origin.directory().join(config.data_dir.as_deref().unwrap_or(".duta".as_ref()));
        let config = Self { origin, data_dir: Some(data_dir), ..config };
        terms::check_currencies(&config).map(|()| config)
    }

    /// These keys alone, so that an operator needs none of the file's other variables.
    pub(crate) fn only(keys: &[&str], path: &Path) -> Result<Self, Problem> {
        let origin = Origin::new(path, &text_of(path)?);
        let mut table = DeTable::parse(origin.text()).map_err(|error| origin.invalid(&error))?;
        let others = table.get_ref().keys().filter(|key| !keys.contains(&&**key.get_ref()));
        for key in others.cloned().collect::<Vec<_>>() {
            table.get_mut().remove(&key);
        }
        Self::from_table(table, origin.clone())
    }
}

fn text_of(path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path).map_err(|error| {
            let fix = match error.kind() {
                std::io::ErrorKind::NotFound => "write one with `duta init`, or name a source, as in `duta serve --openapi api.yaml`",
                _ => "it must be a TOML file, saved as UTF-8",
            };
            format!("cannot read {}: {error}; {fix}", path.display())
        })
}
