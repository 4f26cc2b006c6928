//! Finds what a configuration allows, but can hardly have meant.

use std::collections::HashSet;

use duta_engine::caller_name;
use duta_skills::did_you_mean;
use duta_skills::publish::PublishReport;

use super::sign_in::SignInSummary;
use crate::file::agent::CallerTable;
use crate::file::{Config, SourceTable};

/// A warning for each likely mistake in `config`. `reports` are those of its agents.
pub fn warnings(config: &Config, reports: &[(String, PublishReport)]) -> Vec<String> {
    let mut warnings = config.auth.warnings();
    let sources = config.agents.values().flat_map(|agent| &agent.sources);
    let callers = sources.clone().flat_map(|source| source.get_ref().callers.iter().flatten());
    warnings.extend(unknown_callers(config, callers.clone().map(|(name, _)| name.get_ref())));
    warnings.extend(sources.clone().filter_map(|source| shared_secret(source.get_ref())));
    let callers_own = callers.flat_map(|(_, caller)| &caller.headers);
    for (name, value) in sources.flat_map(|source| &source.get_ref().headers).chain(callers_own) {
        if has_bare_variable(value) {
            let name = name.get_ref();
            warnings.push(format!(
                "the header {name:?} has a `$NAME`, which is sent as it is; write `${{NAME}}`"
            ));
        }
    }
    if config.database.is_some() && duta_store::awaits_migration(config.data_dir()) {
        warnings.push(format!(
            "the tasks in {} are not in the database; `duta migrate` copies them",
            config.data_dir().display()
        ));
    }
    let mut skills = reports.iter().flat_map(|(_, report)| &report.published);
    let sign_in = SignInSummary::of(config);
    let is_impossible = sign_in.descriptions().is_empty() && !config.auth.front;
    if let Some((id, _)) = skills.find(|(_, policy)| is_impossible && sign_in.is_needed_for(policy))
    {
        warnings.push(format!(
            "nobody can call `{id}`, since it needs sign-in. Add a key with `duta key create`, or \
             open it to anyone: with --read-only for a command that changes nothing, or `public = true`"
        ));
    }
    warnings
}

/// A warning for the `names` in `callers` tables that stand for API keys which there are not.
fn unknown_callers<'a>(config: &Config, names: impl Iterator<Item = &'a String>) -> Option<String> {
    let keys: HashSet<_> = config.auth.api_keys.iter().map(|key| &**key.caller.get_ref()).collect();
    let names = names.map(|name| caller_name(name));
    let mut unknown = names
        .filter_map(|name| Some(name.strip_prefix("key:")?.to_owned()))
        .filter(|name| !keys.contains(&**name));
    let first = unknown.next()?;
    let others =
        Some(unknown.count()).filter(|more| *more > 0).map(|more| format!(" (and {more} more)"));
    Some(format!(
        "`callers` has `{first}`{}, but no API key has that name; a caller with a token is \"ISSUER#SUBJECT\"{}",
        others.unwrap_or_default(),
        did_you_mean(&first, keys.iter().copied())
    ))
}

/// A warning if a caller has headers or variables of its own, but none in place of one of the
/// source's that other callers do replace, or of its `Authorization`.
fn shared_secret(source: &SourceTable) -> Option<String> {
    let callers = source.callers.as_ref()?;
    let has = |caller: &CallerTable, name: &str| {
        let mut own = caller.headers.keys().map(|it| it.get_ref()).chain(caller.env.keys());
        own.any(|own| own.eq_ignore_ascii_case(name))
    };
    let shared = source.headers.keys().map(|it| it.get_ref()).chain(source.env.keys());
    let shared = Vec::from_iter(shared.filter(|name| {
        name.eq_ignore_ascii_case("authorization") || callers.values().any(|it| has(it, name))
    }));
    let first = shared.first()?;
    let (name, _) = callers.iter().find(|(_, caller)| {
        let is_empty = caller.headers.is_empty() && caller.env.is_empty();
        !is_empty && !shared.iter().any(|name| has(caller, name))
    })?;
    Some(format!(
        "the caller `{}` has no `{first}` of its own, and so uses the source's; if that is meant, \
         repeat it in that caller's table",
        name.get_ref()
    ))
}

fn has_bare_variable(value: &str) -> bool {
    let name = value.rsplit(' ').next().and_then(|word| word.strip_prefix('$'));
    name.is_some_and(|it| {
        it.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    })
}
