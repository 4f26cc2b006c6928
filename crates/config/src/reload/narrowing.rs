//! Revokes the credentials that a file no longer lists, when that file cannot be used as a whole.
//!
//! Such a file grants nothing, since the rules that were to go with a grant are not in force. But
//! what it no longer lists must stop working. So it is read as plain TOML, value by value, and a
//! value that cannot be read counts as missing.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use toml::{Spanned, Table, Value};

use crate::file::auth::{ApiKeyTable, IssuerTable, SignerTable, TrustDomainTable, WorkloadTable};
use crate::file::operators::OperatorTable;
use crate::file::{AuthTable, Config, expand_text};

/// All that a configuration says of who may sign in.
#[derive(Clone)]
pub(crate) struct CredentialSet {
    pub(crate) auth: AuthTable,
    pub(crate) admin_token: Option<String>,
    pub(crate) metrics_token: Option<String>,
    pub(crate) operators: Vec<OperatorTable>,
    pub(crate) client_ca: Option<PathBuf>,
}

/// A file that is TOML, whatever else is wrong with it.
pub(crate) struct UncheckedFile(Value);

impl CredentialSet {
    pub(crate) fn of(config: &Config) -> Self {
        Self {
            auth: config.auth.clone(),
            admin_token: config.admin_token.clone(),
            metrics_token: config.metrics_token.clone(),
            operators: config.operators.clone(),
            client_ca: config.tls.as_ref().and_then(|tls| tls.get_ref().client_ca.clone()),
        }
    }

    /// The credentials that `file` lists too, each with the scopes that both give it. `is_public`
    /// says whether anonymous callers are admitted when the file is silent on that.
    pub(crate) fn narrowed_by(&self, UncheckedFile(file): &UncheckedFile, is_public: bool) -> Self {
        let kept =
            |token: &Option<String>, key| text(file, key).filter(|it| token.as_ref() == Some(it));
        let client_ca = file.get("tls").and_then(|tls| text(tls, "client_ca")).map(PathBuf::from);
        let none = Value::Table(Table::new());
        let (mut auth, listed) = (self.auth.clone(), file.get("auth").unwrap_or(&none));
        let is_on = |value: &Value| value.as_bool() == Some(true);
        auth.public &= listed.get("public").map_or(is_public, is_on);
        auth.front &= listed.get("front").is_some_and(is_on);
        auth.api_keys.retain_mut(|key| {
            let entry = entries(listed, "api_keys").find(|entry| is_key(entry, key));
            narrow(&mut key.scopes, entry)
        });
        auth.issuers.retain(|it| entries(listed, "issuers").any(|entry| is_issuer(entry, it)));
        auth.signers.retain_mut(|SignerTable { url, key, scopes }| {
            let is_it = |it: &&Value| has(it, "url", Some(url)) && has(it, "key", key.as_ref());
            narrow(scopes, entries(listed, "signers").find(is_it))
        });
        auth.trust_domains
            .retain(|it| entries(listed, "trust_domains").any(|entry| is_domain(entry, it)));
        auth.workloads.retain_mut(|WorkloadTable { id, scopes }| {
            // The server would refuse a workload that has no way left to sign in, and with it the
            // whole change.
            let mut domains = auth
                .issuers
                .iter()
                .map(|it| &it.url)
                .chain(auth.trust_domains.iter().map(|it| &it.id));
            let can_sign_in =
                self.client_ca.is_some() || domains.any(|it| id.starts_with(&format!("{it}/")));
            let entry = entries(listed, "workloads").find(|entry| has(entry, "id", Some(id)));
            can_sign_in && narrow(scopes, entry)
        });
        let mut operators = self.operators.clone();
        operators.retain(|it| entries(file, "operators").any(|entry| is_operator(entry, it)));
        Self {
            auth,
            operators,
            admin_token: kept(&self.admin_token, "admin_token"),
            metrics_token: kept(&self.metrics_token, "metrics_token"),
            client_ca: client_ca.filter(|path| self.client_ca.as_ref() == Some(path)),
        }
    }
}

impl UncheckedFile {
    /// Paths in `text` are relative to `directory`. An empty file is one that is being written, so it
    /// says nothing of who may sign in.
    pub(crate) fn parse(text: &str, directory: &Path) -> Option<Self> {
        let mut file = Value::Table(text.parse().ok().filter(|it: &Table| !it.is_empty())?);
        expand(&mut file, directory);
        Some(Self(file))
    }

    /// Whether the source at `index` of the agent's `count` sources still lists `caller`, with values
    /// that can all be read. If the number of sources has changed, any of them counts.
    pub(crate) fn lists_caller(
        &self,
        agent: &str,
        index: usize,
        count: usize,
        caller: &str,
    ) -> bool {
        let Some(agent) = self.0.get("agents").and_then(|all| all.get(agent)) else { return false };
        let has_moved = entries(agent, "sources").count() != count;
        let sources = entries(agent, "sources").enumerate().filter(|it| has_moved || it.0 == index);
        sources.filter_map(|(_, source)| source.get("callers")?.get(caller)).any(has_only_text)
    }
}

/// A string that cannot be expanded becomes `false`, which is no credential and opens nothing.
fn expand(value: &mut Value, directory: &Path) {
    match value {
        Value::String(text) => {
            let expanded = expand_text(text, directory, &mut Default::default());
            *value = expanded.map_or(Value::Boolean(false), Value::String);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| expand(item, directory)),
        Value::Table(table) => table.iter_mut().for_each(|(_, item)| expand(item, directory)),
        _ => {}
    }
}

fn has_only_text(value: &Value) -> bool {
    value.is_str() || value.as_table().is_some_and(|table| table.values().all(has_only_text))
}

/// Keeps the scopes that `entry` still gives, and returns whether there is such an entry.
fn narrow(scopes: &mut Vec<String>, entry: Option<&Value>) -> bool {
    let Some(entry) = entry else { return false };
    scopes.retain(|scope| entries(entry, "scopes").any(|it| it.as_str() == Some(scope)));
    true
}

fn is_key(entry: &Value, ApiKeyTable { caller, key, sha256, .. }: &ApiKeyTable) -> bool {
    let digest = |key: Option<String>, sha256: Option<String>| {
        let of_key = key.map(|key| hex::encode(Sha256::digest(key)));
        of_key.xor(sha256.map(|digest| digest.to_ascii_lowercase()))
    };
    has(entry, "caller", Some(caller.get_ref()))
        && digest(text(entry, "key"), text(entry, "sha256"))
            == digest(key.clone(), sha256.clone().map(Spanned::into_inner))
}

fn is_operator(entry: &Value, OperatorTable { name, sha256 }: &OperatorTable) -> bool {
    has(entry, "name", Some(name.get_ref()))
        && text(entry, "sha256").is_some_and(|it| it.eq_ignore_ascii_case(sha256.get_ref()))
}

fn is_issuer(entry: &Value, IssuerTable { url, audience, jwks_url }: &IssuerTable) -> bool {
    has(entry, "url", Some(url.get_ref()))
        && has(entry, "audience", Some(audience.get_ref()))
        && has(entry, "jwks_url", jwks_url.as_ref().map(Spanned::get_ref))
}

fn is_domain(entry: &Value, TrustDomainTable { id, keys, jwks_url }: &TrustDomainTable) -> bool {
    has(entry, "id", Some(id.get_ref()))
        && has(entry, "keys", keys.as_ref())
        && has(entry, "jwks_url", jwks_url.as_ref())
}

/// Whether `key` has just this value, or with none, is absent.
fn has(table: &Value, key: &str, wanted: Option<&String>) -> bool {
    wanted.map_or(table.get(key).is_none(), |wanted| text(table, key).as_ref() == Some(wanted))
}

fn entries<'a>(table: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    table.get(key).and_then(Value::as_array).into_iter().flatten()
}

fn text(table: &Value, key: &str) -> Option<String> {
    table.get(key)?.as_str().map(str::to_owned)
}
