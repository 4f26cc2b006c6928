//! What a configuration allows, but can hardly have meant.

use super::callers::Callers;
use super::publish::Report;
use crate::config::Config;

/// A warning for each.
pub(super) fn doubts(config: &Config, reports: &[(String, Report)]) -> Vec<String> {
    let mut doubts = config.auth.warnings();
    let sources = config.agents.values().flat_map(|agent| &agent.sources);
    for (name, value) in sources.flat_map(|source| &source.get_ref().headers) {
        if has_bare_variable(value) {
            let name = name.get_ref();
            doubts.push(format!(
                "the header {name:?} has a `$NAME`, which is sent as it is; write `${{NAME}}`"
            ));
        }
    }
    if config.database.is_some() && duta_store::awaits_migration(config.data_dir()) {
        doubts.push(format!(
            "the tasks in {} are not in the database; `duta migrate` copies them",
            config.data_dir().display()
        ));
    }
    let skills = reports.iter().flat_map(|(_, report)| &report.published);
    doubts.extend(Callers::of(config).dead_end(skills));
    doubts
}

fn has_bare_variable(value: &str) -> bool {
    let name = value.rsplit(' ').next().and_then(|word| word.strip_prefix('$'));
    name.is_some_and(|it| {
        it.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    })
}
