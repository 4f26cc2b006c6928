//! Turns one `[[agents.NAME.sources]]` table into a source.
//!
//! A new kind of source gets its keys in [`SourceTable`], and its lines in the two functions
//! `build_source` and `check_keys`.

use std::ops::Range;
use std::path::Path;

use duta_discovery::enforce_ans;
use duta_openapi::DocumentReading;
use duta_pay::ap2::Shop;
use duta_skills::{Source, SourceError};
use duta_sources::echo::Echo;
use duta_sources::openapi::OpenApiExt;
use duta_sources::upstream::UpstreamExt;
use duta_sources::{CallerCredential, Exec, Mcp, OpenApi, Ucp, Upstream};
use duta_ucp::Operation;
use toml::Spanned;

use crate::ConfigError;
use crate::file::agent::{CallerTable, WimseTable};
use crate::file::{Config, ConfigText, McpAddress, SourceTable};
use crate::read::key_text;

/// Why `read_only` is refused on an API. It follows the name of the key or flag.
pub const NOT_FOR_OPENAPI: &str = "cannot be said of a whole API, whose GET and HEAD operations \
    are read-only already. Set `read_only = true` under [agents.NAME.skills.ID] for each other one that changes nothing";

/// Why `read_only` is refused on an MCP server. It follows the name of the key or flag.
pub const NOT_FOR_MCP: &str = "cannot be said of a whole MCP server, whose tools with \
    `readOnlyHint` are read-only already. Set `read_only = true` under [agents.NAME.skills.ID] for each other one that changes nothing";

/// Gives the builder of a source that is called over HTTP the table's keys for that.
macro_rules! with_http_keys {
    ($source:expr, $table:ident, $directory:ident) => {{
        let oauth = $table.oauth.as_ref().map(|oauth| oauth.build()).transpose()?;
        let headers = $table.headers.iter();
        let source = headers.fold($source, |it, (name, value)| it.header(name.get_ref(), value));
        let computed = $table.caller_headers.iter();
        let source = computed
            .fold(source, |it, (name, value)| it.caller_header(name.get_ref(), value.0.clone()));
        let source =
            $table.ca_cert.iter().fold(source, |it, file| it.ca_cert($directory.join(file)));
        let source = $table.wimse.iter().fold(source, |it, WimseTable { token, key, proof }| {
            let proof = proof.as_ref().map(|proof| proof.0).unwrap_or_default();
            it.workload_identity($directory.join(token), $directory.join(key), proof)
        });
        oauth.into_iter().fold(source, |it, oauth| it.oauth(oauth))
    }};
}

/// Gives the builder of a source the table's `include` and `exclude`.
macro_rules! with_filter_keys {
    ($source:expr, $table:ident) => {{
        let source = $source.exclude($table.exclude.iter().map(Spanned::get_ref));
        $table.include.iter().fold(source, |it, all| it.include(all.iter().map(Spanned::get_ref)))
    }};
}

/// Gives the builder of a source the table's `max_calls` and `timeout`.
macro_rules! with_call_limits {
    ($source:expr, $table:ident) => {{
        let source = $table.max_calls.iter().fold($source, |it, count| it.max_calls(count.0));
        $table.timeout.iter().fold(source, |it, time| it.timeout(time.0))
    }};
}

/// The source of skills that `table` describes. `reading` says how its document is read, if it has one.
pub(super) fn source(
    table: &Spanned<SourceTable>,
    config: &Config,
    reading: DocumentReading,
) -> Result<Box<dyn Source>, ConfigError> {
    let (text, skills) = (&config.text, [Operation::Get, Operation::Complete].map(Operation::name));
    let shop = table.get_ref().ap2.as_ref().map(|ap2| ap2.shop(skills, text)).transpose()?;
    let shop = shop.map(|shop| shop.retention(config.payments.retention()));
    build_source(table.get_ref(), directory(table, text), reading, shop)
        .map_err(|why| text.at(table.span(), why))
}

/// The upstream at `address`, which is the `upstream` key of `table`.
pub(super) fn upstream(
    address: &str,
    table: &Spanned<SourceTable>,
    text: &ConfigText,
) -> Result<Upstream, ConfigError> {
    let upstream = build_upstream(address, table.get_ref(), directory(table, text));
    upstream.map_err(|why| text.at(table.span(), why))
}

/// Points `error` at its place in `table`.
pub(super) fn locate(
    error: &SourceError,
    table: &Spanned<SourceTable>,
    text: &ConfigText,
) -> ConfigError {
    match error {
        SourceError::Header { caller, name, .. }
            if let Some(span) = header_span(table.get_ref(), caller.as_deref(), name) =>
        {
            text.at(span, error)
        }
        // The error names its own place, which is in the document.
        SourceError::Document(why) => why.as_str().into(),
        _ => text.at(table.span(), error),
    }
}

/// Where `table` has the header `name`, for this `caller` or else for all.
fn header_span(table: &SourceTable, caller: Option<&str>, name: &str) -> Option<Range<usize>> {
    let headers = match caller {
        Some(caller) => &table.callers.as_ref()?.get(caller)?.headers,
        None => &table.headers,
    };
    let mut names = headers.keys().chain(table.caller_headers.keys());
    names.find(|known| known.get_ref() == name).map(Spanned::span)
}

/// What the paths in `table` are relative to. For a flag, that is where it was typed.
fn directory<'a>(table: &Spanned<SourceTable>, text: &'a ConfigText) -> &'a Path {
    if table.span() == ConfigText::FLAG { Path::new("") } else { text.directory() }
}

fn build_source(
    table: &SourceTable,
    directory: &Path,
    reading: DocumentReading,
    shop: Option<Shop>,
) -> Result<Box<dyn Source>, String> {
    check_keys(table)?;
    let (prefix, allows_writes) =
        (table.prefix.clone().unwrap_or_default(), table.allow_writes == Some(true));
    if let Some(document) = &table.openapi {
        let api = OpenApi::in_directory(document, directory)
            .reading(reading)
            .prefix(prefix)
            .allow_writes(allows_writes);
        let api = table.base_url.iter().fold(api, |api, url| api.base_url(url.0.0.as_str()));
        let api = with_filter_keys!(callers(table).into_iter().fold(api, OpenApi::callers), table);
        return Ok(Box::new(with_http_keys!(with_call_limits!(api, table), table, directory)));
    }
    if let Some(address) = &table.mcp {
        let server = match address {
            McpAddress::Url(url) => with_http_keys!(Mcp::url(url.as_str()), table, directory),
            McpAddress::Command(words) => Mcp::command(&words.0).current_dir(directory),
        };
        let server = table.env.iter().fold(server, |it, (name, value)| it.env(name, value));
        let server = table.stateful.into_iter().fold(server, Mcp::stateful);
        let server = with_call_limits!(table.spare.into_iter().fold(server, Mcp::spare), table);
        let server =
            with_filter_keys!(callers(table).into_iter().fold(server, Mcp::callers), table);
        return Ok(Box::new(server.prefix(prefix).allow_writes(allows_writes)));
    }
    if let Some(url) = &table.ucp {
        let merchant = shop.into_iter().fold(Ucp::new(url.0.0.clone()), Ucp::mandates);
        let merchant = table.base_url.iter().fold(merchant, |it, url| it.base_url(url.0.0.clone()));
        let merchant =
            with_call_limits!(callers(table).into_iter().fold(merchant, Ucp::callers), table);
        return Ok(Box::new(with_http_keys!(merchant, table, directory)));
    }
    if let Some(words) = &table.exec {
        let command =
            table.skill.iter().fold(Exec::new(&words.0).current_dir(directory), Exec::skill);
        let command = table.env.iter().fold(command, |it, (name, value)| it.env(name, value));
        let command =
            with_call_limits!(callers(table).into_iter().fold(command, Exec::callers), table);
        return Ok(Box::new(command.read_only(table.read_only == Some(true))));
    }
    if !table.echo {
        return Err("this kind of source yields no skills".to_owned());
    }
    let id = table.skill.as_deref().unwrap_or("echo").to_owned();
    Ok(Box::new(Echo { id, is_read_only: table.read_only != Some(false) }))
}

fn build_upstream(
    address: &str,
    table: &SourceTable,
    directory: &Path,
) -> Result<Upstream, String> {
    check_keys(table)?;
    let upstream =
        with_http_keys!(with_call_limits!(Upstream::new(address), table), table, directory);
    let mut upstream = callers(table).into_iter().fold(upstream, Upstream::callers);
    if let Some(signing) = &table.signing {
        upstream = upstream.sign_requests(&signing.agent, directory.join(&signing.key));
    }
    if let Some(file) = &table.client_cert {
        upstream = upstream.client_cert(directory.join(file));
    }
    if let Some(key) = &table.card_key {
        if table.aip {
            return Err(
                "an AIP agent has no card, so `card_key` cannot be checked; remove it".to_owned()
            );
        }
        upstream =
            upstream.pin_key(key_text(key, directory).map_err(|why| format!("`card_key` {why}"))?);
    }
    Ok(upstream.ans(table.ans.as_ref().map(|ans| ans.requirement()), enforce_ans))
}

fn callers(table: &SourceTable) -> Option<Vec<(&str, CallerCredential)>> {
    let credential = |CallerTable { headers, env }: &CallerTable| {
        let own = headers
            .iter()
            .fold(CallerCredential::new(), |it, (name, value)| it.header(name.get_ref(), value));
        env.iter().fold(own, |it, (name, value)| it.env(name, value))
    };
    Some(
        table
            .callers
            .as_ref()?
            .iter()
            .map(|(name, it)| (&**name.get_ref(), credential(it)))
            .collect(),
    )
}

/// Refuses a key that would have no effect on this kind of source.
fn check_keys(source: &SourceTable) -> Result<(), String> {
    let (api, command, tools) =
        (source.openapi.is_some(), source.exec.is_some(), source.mcp.is_some());
    let (upstream, merchant) = (source.upstream.is_some(), source.ucp.is_some());
    let is_child = matches!(source.mcp, Some(McpAddress::Command(_)));
    let kinds = [
        ("an `openapi` source", api),
        ("an `mcp` source that is a command", is_child),
        ("an `mcp` source that is a URL", tools && !is_child),
        ("an `exec` source", command),
        ("an `upstream` source", upstream),
        ("a `ucp` source", merchant),
        ("an `echo` source", source.echo),
    ];
    let mut given = kinds.into_iter().filter(|(_, given)| *given);
    let (Some((kind, _)), None) = (given.next(), given.next()) else {
        return Err(
            "a source needs exactly one of `openapi`, `mcp`, `exec`, `upstream`, `ucp` and `echo = true`"
                .to_owned(),
        );
    };
    if tools && source.read_only == Some(true) {
        return Err(format!("`read_only` {NOT_FOR_MCP}"));
    }
    if api && source.read_only == Some(true) {
        return Err(format!("`read_only` {NOT_FOR_OPENAPI}"));
    }
    if source.skill.as_ref().is_some_and(|id| id.trim().is_empty()) {
        return Err("`skill` is empty; give an id, or leave it out".to_owned());
    }
    if source.include.as_ref().is_some_and(Vec::is_empty) {
        return Err("`include` is empty, so nothing would be published; list some ids or selectors, or leave it out".to_owned());
    }
    let is_http = api || upstream || merchant || (tools && !is_child);
    let keys = [
        ("base_url", source.base_url.is_some(), api || merchant),
        ("ap2", source.ap2.is_some(), merchant),
        ("read_only", source.read_only.is_some(), !merchant),
        ("headers", !source.headers.is_empty(), is_http),
        ("caller_headers", !source.caller_headers.is_empty(), is_http),
        ("callers", source.callers.is_some(), !source.echo),
        ("max_calls", source.max_calls.is_some(), !source.echo),
        ("timeout", source.timeout.is_some(), !source.echo),
        ("oauth", source.oauth.is_some(), is_http),
        ("ca_cert", source.ca_cert.is_some(), is_http),
        ("wimse", source.wimse.is_some(), is_http),
        ("aip", source.aip, upstream),
        ("client_cert", source.client_cert.is_some(), upstream),
        ("ans", source.ans.is_some(), upstream),
        ("signing", source.signing.is_some(), upstream),
        ("card_key", source.card_key.is_some(), upstream),
        ("allow_writes", source.allow_writes.is_some(), api || tools),
        ("include", source.include.is_some(), api || tools),
        ("exclude", !source.exclude.is_empty(), api || tools),
        ("prefix", source.prefix.is_some(), api || tools),
        ("stateful", source.stateful.is_some(), tools),
        ("spare", source.spare.is_some(), is_child),
        ("skill", source.skill.is_some(), command || source.echo),
        ("env", !source.env.is_empty(), command || is_child),
    ];
    match keys.into_iter().find(|(_, given, applies)| *given && !applies) {
        Some((key, ..)) => Err(format!("`{key}` does not apply to {kind}; remove it")),
        None => Ok(()),
    }
}
