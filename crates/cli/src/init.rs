//! `duta init`: a commented `duta.toml` to start from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::time::Duration;

use duta::{OpenApi, PublishError, SourceLimits};
use duta_config::file::{Config, McpAddress};
use duta_skills::publish::{AgentSettings, LoadedSources, Selector};
use duta_skills::{LoadContext, Source};
use tokio::time::timeout;

use crate::config_file::FILE_NAME;
use crate::error::CommandError;
use crate::output::{counted, note, say};
use crate::serve::{AGENT, SourceFlags};
use crate::terminal::one_line;

const TEMPLATE: &str = include_str!("init.toml");
/// The file is useful without the tags, so a slow server does not hold it up for longer than this.
const DOCUMENT_WAIT: Duration = Duration::from_secs(30);

pub(crate) async fn run(flags: &SourceFlags) -> Result<(), CommandError> {
    flags.apply(&mut Config::default())?;
    let file = flags.openapi.as_ref().filter(|document| !document.contains("://"));
    if let Some((file, Err(error))) = file.map(|file| (file, File::open(file))) {
        return Err(format!("cannot read {file}: {error}; give --openapi a file or a URL").into());
    }
    let keys = source(flags) + &filter(flags, &tags(flags).await?);
    let text = TEMPLATE.replace("AGENT", AGENT).replace("echo = true\n", &keys);
    File::create_new(FILE_NAME).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| match error.kind() {
            ErrorKind::AlreadyExists => {
                format!("{FILE_NAME} already exists; edit it, or move it away first")
            }
            _ => format!("cannot write {FILE_NAME}: {error}"),
        },
    )?;
    say(format_args!(
        "Wrote {FILE_NAME}. Check it with `duta serve --dry-run`, and run it with `duta serve`."
    ));
    Ok(())
}

/// The keys of the source that `flags` name.
fn source(flags: &SourceFlags) -> String {
    if let Some(document) = &flags.openapi {
        let base_url = match &flags.base_url {
            Some(url) => format!("base_url = {}", string(url.0.as_str())),
            None => "# base_url = \"http://127.0.0.1:8080\"".to_owned(),
        };
        return format!(
            "openapi = {}\n\
             # Where the API is, if not where its document says.\n\
             {base_url}\n\
             # Sent with each call. Skills of a source with credentials need sign-in, unless `public`.\n\
             # headers = {{ Authorization = \"Bearer ${{API_TOKEN}}\" }}\n\
             # Whether operations with effects are published without a table of their own.\n\
             allow_writes = {}\n",
            string(document),
            flags.allow_writes,
        );
    }
    if let Some(url) = &flags.upstream {
        return format!(
            "upstream = {}\n\
             # Whether the agent changes nothing, and so is safe to ask again.\n\
             read_only = {}\n\
             # headers = {{ Authorization = \"Bearer ${{API_TOKEN}}\" }}\n",
            string(url.0.as_str()),
            flags.read_only,
        );
    }
    if let Some(server) = &flags.mcp {
        let (place, credentials) = match server {
            McpAddress::Url(url) => {
                (string(url.as_str()), "headers = { Authorization = \"Bearer ${API_TOKEN}\" }")
            }
            McpAddress::Command(words) => {
                (list(&words.0), "env = { API_TOKEN = \"${API_TOKEN}\" }")
            }
        };
        return format!(
            "mcp = {place}\n\
             # Skills of a source with credentials need sign-in, unless `public`.\n\
             # {credentials}\n\
             # Whether tools with effects are published without a table of their own.\n\
             allow_writes = {}\n",
            flags.allow_writes,
        );
    }
    let Some(words) = &flags.exec else { return "echo = true\n".to_owned() };
    format!(
        "exec = {}\n\
         skill = \"run\"\n\
         # Whether the command changes nothing, and so is safe to run again.\n\
         read_only = {}\n\
         # env = {{ API_TOKEN = \"${{API_TOKEN}}\" }}\n",
        list(&words.0),
        flags.read_only,
    )
}

/// How many operations of the document have each tag. This also checks `--include` against it.
async fn tags(flags: &SourceFlags) -> Result<BTreeMap<String, u64>, CommandError> {
    let mut counts = BTreeMap::new();
    let Some(document) = &flags.openapi else { return Ok(counts) };
    // The API is not called, so any address will do for a document that names none.
    let base_url = flags.base_url.as_ref().map_or("http://127.0.0.1", |url| url.0.as_str());
    let api = OpenApi::new(document).base_url(base_url).exclude(&flags.exclude);
    let api = if flags.include.is_empty() { api } else { api.include(&flags.include) };
    let sources: [Box<dyn Source>; 1] = [Box::new(api)];
    let context =
        LoadContext::new(SourceLimits::default(), Vec::new()).map_err(|it| it.to_string())?;
    let loaded = match timeout(DOCUMENT_WAIT, LoadedSources::load(&sources, &context)).await {
        Ok(loaded) => loaded.map_err(|error| error.to_string()),
        Err(_) => Err("it did not arrive in time".to_owned()),
    };
    match loaded {
        Ok(loaded) => {
            if let Err(error @ PublishError::Filter { .. }) =
                loaded.select(AgentSettings::default())
            {
                return Err(error.to_string().into());
            }
            loaded.tags().flatten().for_each(|tag| *counts.entry(tag.clone()).or_default() += 1);
        }
        Err(why) => note(format_args!("warning: the document's tags are not listed: {why}")),
    }
    Ok(counts)
}

/// The `include` and `exclude` of an API or an MCP server. What the flags do not set is a comment.
fn filter(flags: &SourceFlags, tags: &BTreeMap<String, u64>) -> String {
    if flags.openapi.is_none() && flags.mcp.is_none() {
        return String::new();
    }
    let choices = tags.iter().map(|(tag, count)| {
        let selector = string(&Selector::for_tag(&one_line(tag)));
        format!("#   {selector},  # {}\n", counted(*count, "operation"))
    });
    let choices = String::from_iter(choices);
    let chosen = String::from_iter(flags.include.iter().map(|it| format!("  {},\n", string(it))));
    let include = match (chosen.is_empty(), choices.is_empty()) {
        (true, true) => "# include = [\"get*\"]\n".to_owned(),
        (true, false) => format!("# include = [\n{choices}# ]\n"),
        (false, _) => format!("include = [\n{chosen}{choices}]\n"),
    };
    let exclude = match flags.exclude.is_empty() {
        true => "# exclude = [\"*admin*\"]".to_owned(),
        false => format!("exclude = {}", list(&flags.exclude)),
    };
    format!("# Ids or selectors. With `include`, nothing else is published.\n{include}{exclude}\n")
}

fn list(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| string(word)).collect();
    format!("[{}]", words.join(", "))
}

/// `text` as a TOML string that reads back as it is.
fn string(text: &str) -> String {
    toml::Value::from(text.replace("${", "$${")).to_string()
}
