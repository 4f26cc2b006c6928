//! Compares two versions of a configuration.

use std::collections::{BTreeSet, HashMap};

use toml::{Table, Value};

use super::narrowing::UncheckedFile;
use crate::file::Config;
use crate::serving::AgentChanges;

const KINDS: [&str; 4] = ["openapi", "mcp", "exec", "upstream"];
/// The keys of a source that a running source can take new values of.
const CREDENTIAL_KEYS: [&str; 4] = ["headers", "caller_headers", "callers", "oauth"];

/// One version of a configuration, in the form in which versions are compared.
#[derive(Clone)]
pub(super) struct ConfigVersion {
    /// The whole file, with only the kinds of each agent's `sources`.
    outline: Value,
    pub(super) agents: HashMap<String, AgentVersion>,
}

#[derive(Clone)]
pub(super) struct AgentVersion {
    /// The keys beside `sources`.
    settings: Table,
    skill_order: Vec<String>,
    sources: Vec<Value>,
}

impl ConfigVersion {
    pub(super) fn of(config: &Config) -> Self {
        let (mut outline, mut agents) = (Value::Table(config.expanded.clone()), HashMap::new());
        for (name, agent) in
            outline.get_mut("agents").and_then(Value::as_table_mut).into_iter().flatten()
        {
            let Some(table) = agent.as_table_mut() else { continue };
            let sources =
                table.remove("sources").and_then(|it| it.try_into().ok()).unwrap_or_default();
            let version = AgentVersion {
                settings: table.clone(),
                skill_order: skill_order(config, name),
                sources,
            };
            table.insert("sources".to_owned(), version.kinds().into());
            agents.insert(name.clone(), version);
        }
        Self { outline, agents }
    }

    /// The names of the keys that differ, among those that are read only at start.
    pub(super) fn fixed_keys_changed_from(&self, before: &Self) -> Vec<String> {
        let mut changed = Vec::new();
        compare(&mut Vec::new(), Some(&before.outline), Some(&self.outline), &mut changed);
        changed
    }
}

impl AgentVersion {
    /// The kind of each source, in order. A change here needs a restart.
    pub(super) fn kinds(&self) -> Vec<&'static str> {
        let kind = |source: &Value| KINDS.into_iter().find(|kind| source.get(kind).is_some());
        self.sources.iter().map(|source| kind(source).unwrap_or("echo")).collect()
    }

    /// Removes the `callers` that `file` no longer lists for `agent`, and returns them for each source.
    pub(super) fn take_unlisted_callers(
        &mut self,
        agent: &str,
        file: &UncheckedFile,
    ) -> Vec<Vec<String>> {
        let count = self.sources.len();
        let take = |(index, source): (usize, &mut Value)| {
            let callers = source.get_mut("callers").and_then(Value::as_table_mut)?;
            let gone = callers.keys().filter(|it| !file.lists_caller(agent, index, count, it));
            let gone = Vec::from_iter(gone.cloned());
            gone.iter().for_each(|name| drop(callers.remove(name)));
            Some(gone)
        };
        self.sources.iter_mut().enumerate().map(take).map(Option::unwrap_or_default).collect()
    }

    /// The position of a source at which each caller had its own credential `before`, and now all
    /// would share one.
    pub(super) fn newly_shared_source(&self, before: &Self) -> Option<usize> {
        let is_per_caller = |source: &Value| {
            let grant = source.get("oauth").and_then(|oauth| oauth.get("grant")?.as_str());
            let computed = source.get("caller_headers").and_then(Value::as_table);
            source.get("callers").is_some()
                || computed.is_some_and(|headers| !headers.is_empty())
                || grant.is_some_and(|grant| grant != "client_credentials")
        };
        let mut pairs = before.sources.iter().zip(&self.sources);
        pairs.position(|(old, new)| is_per_caller(old) && !is_per_caller(new))
    }

    pub(super) fn changes_from(&self, before: &Self) -> AgentChanges {
        let pairs = before.sources.iter().zip(&self.sources).enumerate();
        let sources = pairs.filter(|(_, (old, new))| old != new).map(|(index, (old, new))| {
            (index, beside_credentials(old).eq(beside_credentials(new)))
        });
        // The order of the `skills` tables counts, and a table does not keep it.
        let has_new_settings =
            self.settings != before.settings || self.skill_order != before.skill_order;
        AgentChanges { has_new_settings, sources: sources.collect() }
    }
}

fn skill_order(config: &Config, agent: &str) -> Vec<String> {
    let mut keys =
        Vec::from_iter(config.agents.get(agent).into_iter().flat_map(|it| it.skills.keys()));
    keys.sort_by_key(|key| key.span().start);
    keys.into_iter().map(|key| key.get_ref().clone()).collect()
}

fn beside_credentials(source: &Value) -> impl Iterator<Item = (&String, &Value)> {
    source
        .as_table()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !CREDENTIAL_KEYS.contains(&key.as_str()))
}

fn compare<'a>(
    path: &mut Vec<&'a str>,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
    changed: &mut Vec<String>,
) {
    let tables = [old, new].map(|value| value.and_then(Value::as_table));
    let look_inside = match path[..] {
        _ if old == new => return,
        ["auth" | "admin_token" | "metrics_token" | "operators"] => return,
        ["agents", _, key] if key != "sources" => return,
        ["agents", _] => old.is_some() && new.is_some(),
        _ => tables.iter().any(Option::is_some),
    };
    if !look_inside {
        return changed.push(path.join("."));
    }
    for key in tables.into_iter().flatten().flat_map(Table::keys).collect::<BTreeSet<_>>() {
        let [old, new] = tables.map(|table| table?.get(key));
        path.push(key);
        compare(path, old, new, changed);
        path.pop();
    }
}
