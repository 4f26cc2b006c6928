//! Compares two versions of a file, as they are written.

use std::collections::BTreeSet;

use toml::{Table, Value};

use crate::file::ConfigText;

impl ConfigText {
    /// The table of each agent, by its name.
    pub(crate) fn agent_tables(&self) -> Table {
        let agents = self.as_str().parse::<Table>().ok().and_then(|mut all| all.remove("agents"));
        agents.and_then(|agents| agents.try_into().ok()).unwrap_or_default()
    }

    /// The names of the keys that differ, among those that are read only at start.
    pub(crate) fn fixed_keys_changed_from(&self, before: &Self) -> Vec<String> {
        let [old, new] =
            [before, self].map(|it| it.as_str().parse::<Table>().ok().map(Value::Table));
        let mut changed = Vec::new();
        compare(&mut Vec::new(), old.as_ref(), new.as_ref(), &mut changed);
        changed
    }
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
        ["auth" | "admin_token" | "metrics_token"] => return,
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
