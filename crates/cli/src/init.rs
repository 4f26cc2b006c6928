//! `duta init`: a commented `duta.toml` to start from.

use std::fs::File;
use std::io::{ErrorKind, Write};

use duta_config::file::{CommandWords, Config, McpAddress};

use crate::config_file::FILE_NAME;
use crate::error::CommandError;
use crate::output::say;
use crate::serve::{AGENT, SourceFlags};

const TEMPLATE: &str = include_str!("init.toml");

pub(crate) fn run(flags: &SourceFlags) -> Result<(), CommandError> {
    flags.apply(&mut Config::default())?;
    let file = flags.openapi.as_ref().filter(|document| !document.contains("://"));
    if let Some((file, Err(error))) = file.map(|file| (file, File::open(file))) {
        return Err(format!("cannot read {file}: {error}; give --openapi a file or a URL").into());
    }
    let text = TEMPLATE.replace("AGENT", AGENT).replace("echo = true\n", &source(flags));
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
            McpAddress::Command(words) => (list(words), "env = { API_TOKEN = \"${API_TOKEN}\" }"),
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
        list(words),
        flags.read_only,
    )
}

fn list(CommandWords(words): &CommandWords) -> String {
    let words: Vec<_> = words.iter().map(|word| string(word)).collect();
    format!("[{}]", words.join(", "))
}

/// `text` as a TOML string that reads back as it is.
fn string(text: &str) -> String {
    toml::Value::from(text.replace("${", "$${")).to_string()
}
