//! What an agent and each of its sources were made from, in a form in which two versions can be compared.

use std::path::PathBuf;

use duta_trust::FileStamp;
use toml::{Spanned, Table, Value};

use crate::digest::KeyDigests;
use crate::file::{AgentTable, Config, ConfigText, McpAddress, SourceTable};

/// The keys of a source that a running source can take new values of.
const CREDENTIAL_KEYS: [&str; 4] = ["headers", "caller_headers", "callers", "oauth"];
/// The keys of a source that say who may do what. Its earlier form must not outlast a change of these.
const ACCESS_KEYS: [&str; 10] = [
    "include",
    "exclude",
    "allow_writes",
    "read_only",
    "callers",
    "caller_headers",
    "oauth",
    "card_key",
    "ans",
    "ap2",
];

/// All that an agent depends on beside its sources.
#[derive(Clone, PartialEq)]
pub(super) struct SettingsVersion {
    table: Table,
    /// The order of the `skills` tables counts, and a table does not keep it.
    skill_order: Vec<String>,
    payments: Option<Value>,
    files: Vec<FileStamp>,
}

/// All that a source depends on beside its document.
#[derive(Clone, PartialEq)]
pub(super) struct SourceVersion {
    pub(super) kind: &'static str,
    /// It is empty for a source that flags have made, which cannot change.
    table: Table,
    /// The limits that sources of its kind are loaded with, and `[egress]`.
    environment: Vec<Option<Value>>,
    files: Vec<FileStamp>,
}

impl SettingsVersion {
    pub(super) fn of(config: &Config, name: &str, agent: &AgentTable) -> Self {
        let mut table = agent_table(config, name).cloned().unwrap_or_default();
        table.remove("sources");
        let mut keys = Vec::from_iter(agent.skills.keys());
        keys.sort_by_key(|key| key.span().start);
        let sells = agent.checkout.is_some() || agent.skills.values().any(|it| it.price.is_some());
        Self {
            skill_order: keys.into_iter().map(|key| key.get_ref().clone()).collect(),
            payments: config.expanded.get("payments").filter(|_| sells).cloned(),
            files: files_in(config, &table).map(|path| FileStamp::of(&path)).collect(),
            table,
        }
    }

    /// What the table of this id or selector says of `key`.
    pub(super) fn skill_setting(&self, table: &str, key: &str) -> Option<&Value> {
        self.table.get("skills")?.get(table)?.get(key)
    }
}

impl SourceVersion {
    pub(super) fn of(
        config: &Config,
        agent: &str,
        index: usize,
        source: &Spanned<SourceTable>,
    ) -> Self {
        let written = || agent_table(config, agent)?.get("sources")?.get(index)?.as_table();
        let table =
            written().filter(|_| source.span() != ConfigText::FLAG).cloned().unwrap_or_default();
        let (kind, limits): (_, &[&str]) = match source.get_ref() {
            SourceTable { openapi: Some(_), .. } => {
                ("openapi", &["max_reply", "max_document", "job_timeout"])
            }
            SourceTable { mcp: Some(_), .. } => {
                ("mcp", &["max_reply", "max_sessions", "session_timeout"])
            }
            SourceTable { upstream: Some(_), .. } => {
                ("upstream", &["max_reply", "reconnect_timeout", "max_delegation_depth"])
            }
            SourceTable { ucp: Some(_), .. } => ("ucp", &["max_reply"]),
            SourceTable { exec: Some(_), .. } => ("exec", &[]),
            _ => ("echo", &[]),
        };
        let is_child =
            kind == "exec" || matches!(source.get_ref().mcp, Some(McpAddress::Command(_)));
        let egress = config.expanded.get("egress").filter(|_| !is_child);
        let limits = limits.iter().map(|key| config.expanded.get("limits")?.get(key));
        Self {
            kind,
            environment: limits.chain([egress]).map(Option::<&Value>::cloned).collect(),
            files: files_in(config, &table).map(|path| FileStamp::of(&path)).collect(),
            table,
        }
    }

    /// For each of the `new` sources, the index of the `old` one that it is a later form of.
    pub(super) fn predecessors(old: &[&Self], new: &[Self]) -> Vec<Option<usize>> {
        let likenesses: [fn(&Self, &Self) -> bool; 4] = [
            Self::eq,
            Self::differs_only_in_credentials,
            |one, other| one.table.get(one.kind) == other.table.get(other.kind),
            |_, _| true,
        ];
        let mut found = vec![None; new.len()];
        for is_like in likenesses {
            for (index, source) in new.iter().enumerate() {
                let fits = |at: &usize| {
                    !found.contains(&Some(*at))
                        && old[*at].kind == source.kind
                        && is_like(old[*at], source)
                };
                found[index] = found[index].or_else(|| (0..old.len()).find(fits));
            }
        }
        found
    }

    pub(super) fn differs_only_in_credentials(&self, other: &Self) -> bool {
        let is_other = |(key, _): &(&String, _)| !CREDENTIAL_KEYS.contains(&key.as_str());
        self.table.iter().filter(is_other).eq(other.table.iter().filter(is_other))
            && (&self.environment, &self.files) == (&other.environment, &other.files)
    }

    pub(super) fn key_digests(&self) -> KeyDigests {
        KeyDigests::of(&self.table)
    }

    pub(super) fn has_same_access(&self, other: &Self) -> bool {
        ACCESS_KEYS.iter().all(|key| self.table.get(*key) == other.table.get(*key))
    }

    /// Whether each caller has a credential of its own.
    pub(super) fn is_per_caller(&self) -> bool {
        let grant = self.table.get("oauth").and_then(|oauth| oauth.get("grant")?.as_str());
        let computed = self.table.get("caller_headers").and_then(Value::as_table);
        self.table.contains_key("callers")
            || computed.is_some_and(|headers| !headers.is_empty())
            || grant.is_some_and(|grant| grant != "client_credentials")
    }

    /// Removes the `callers` that `is_listed` is not true of, and returns them.
    pub(super) fn take_callers(&mut self, is_listed: impl Fn(&str) -> bool) -> Vec<String> {
        let Some(Value::Table(callers)) = self.table.get_mut("callers") else { return Vec::new() };
        let gone = Vec::from_iter(callers.keys().filter(|name| !is_listed(name)).cloned());
        callers.retain(|name, _| is_listed(name));
        gone
    }
}

/// The keys and certificates that the agents of `config` name by their paths.
pub(crate) fn key_files(config: &Config) -> Vec<PathBuf> {
    let agents = config.agents.keys().filter_map(|name| agent_table(config, name.get_ref()));
    let tables = agents.flat_map(|agent| {
        let sources = agent.get("sources").and_then(Value::as_array).into_iter().flatten();
        sources.filter_map(Value::as_table).chain([agent])
    });
    tables.flat_map(|table| files_in(config, table)).collect()
}

/// The files that the table of an agent, or of a source, names by their paths.
fn files_in<'a>(config: &'a Config, table: &'a Table) -> impl Iterator<Item = PathBuf> + 'a {
    let inner = |outer, key| table.get(outer).and_then(|it: &Value| it.get(key));
    let trusted = [inner("checkout", "trusted"), inner("ap2", "trusted")];
    let trusted = trusted.into_iter().flatten().filter_map(Value::as_array).flatten();
    let single = [
        table.get("ca_cert"),
        table.get("card_key"),
        table.get("client_cert"),
        inner("signing", "key"),
        inner("checkout", "key"),
        inner("ap2", "key"),
    ];
    let names = single.into_iter().flatten().chain(trusted).filter_map(Value::as_str);
    names.map(|name| config.text.directory().join(name))
}

fn agent_table<'a>(config: &'a Config, name: &str) -> Option<&'a Table> {
    config.expanded.get("agents")?.get(name)?.as_table()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(sources: &str) -> Vec<SourceVersion> {
        let config =
            Config::parse(&format!("agents.a.sources = [{sources}]"), "duta.toml".as_ref())
                .unwrap();
        let sources = config.agents["a"].sources.iter().enumerate();
        sources.map(|(index, source)| SourceVersion::of(&config, "a", index, source)).collect()
    }

    #[test]
    fn a_source_is_followed_through_a_change_of_its_place_its_keys_or_its_address() {
        let old =
            versions("{ openapi = 'a' }, { openapi = 'b' }, { openapi = 'c' }, { exec = ['x'] }");
        let new = "{ mcp = ['x'] }, { openapi = 'd' }, { openapi = 'b', prefix = 'p' }, { openapi = 'a' }, { openapi = 'e' }";
        assert_eq!(
            SourceVersion::predecessors(&Vec::from_iter(&old), &versions(new)),
            [None, Some(2), Some(1), Some(0), None]
        );
    }
}
