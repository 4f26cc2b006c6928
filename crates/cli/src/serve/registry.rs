//! `duta registry-entry`: an agent's `/mcp`, as the MCP registry's `server.json`.

use clap::Args;
use duta::types::{AgentCard, Json};
use serde_json::{Value, json};
use url::{Host, Url};

use super::flags::ConfigFlags;
use super::load::preview;
use crate::error::CommandError;
use crate::output::{note, say};

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";
/// The registry's limit on a title and on a description.
const MAX_CHARS: usize = 100;
const MAX_NAME: usize = 200;

#[derive(Args)]
pub(crate) struct RegistryFlags {
    #[command(flatten)]
    config: ConfigFlags,
    /// The agent's name in that file [default: the agent at `/`]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Its name in the registry [default: public_url's host reversed, `/`, and the agent's name]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = registry_name)]
    name: Option<String>,
}

pub(crate) async fn run(flags: RegistryFlags) -> Result<(), CommandError> {
    let config = flags.config.read()?;
    let base = config.public_url.as_deref().ok_or(
        "the registry lists a server by its public address; set `public_url` in the configuration",
    )?;
    let cards = preview(&config).await?.cards;

    // The root's card is the first.
    let root = cards.first().filter(|_| cards.len() == 1 || config.root.is_some());
    let chosen = match &flags.agent {
        Some(wanted) => cards.iter().find(|(name, _)| name == wanted),
        None => root,
    };
    let (agent, card) = chosen.ok_or_else(|| {
        let names: Vec<_> = cards.iter().map(|(name, _)| name.as_str()).collect();
        format!("choose an agent with --agent: {}", names.join(" or "))
    })?;
    let name = match flags.name {
        Some(name) => name,
        None => default_name(base, agent)?,
    };
    // Under its name, which stays right if another agent becomes the root.
    let url = format!("{}/{agent}/mcp", base.trim_end_matches('/'));
    say(Json::from(entry(&name, &url, card)).pretty());
    Ok(())
}

fn entry(name: &str, url: &str, card: &AgentCard) -> Value {
    let mut remote = json!({ "type": "streamable-http", "url": url });
    if card.security_schemes.contains_key("apiKey") {
        remote["headers"] = json!([{
            "name": "X-API-Key",
            "description": "Your API key",
            "isRequired": !card.security_requirements.is_empty(),
            "isSecret": true,
        }]);
    }
    // Later paragraphs say how to write an A2A message.
    let about = card.description.split("\n\n").find(|text| !text.trim().is_empty());
    let mut entry = json!({
        "$schema": SCHEMA,
        "name": name,
        "title": fit("name", &card.name),
        "description": fit("description", about.unwrap_or(&card.name)),
        "version": card.version,
        "remotes": [remote],
    });
    if let Some(url) = &card.documentation_url {
        entry["websiteUrl"] = json!(url);
    }
    entry
}

/// `text` on one line, cut after a word if it is too long.
fn fit(what: &str, text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= MAX_CHARS {
        return line;
    }
    note(format_args!("the agent's {what} is cut to the registry's {MAX_CHARS} characters"));
    let start: String = line.chars().take(MAX_CHARS - 1).collect();
    format!("{}…", start.rsplit_once(' ').map_or(&*start, |(words, _)| words))
}

fn default_name(base: &str, agent: &str) -> Result<String, String> {
    let url = Url::parse(base).ok();
    let Some(Host::Domain(domain)) = url.as_ref().and_then(Url::host) else {
        return Err("`public_url` has no domain to name the entry after; give --name".to_owned());
    };
    let labels: Vec<_> = domain.rsplit('.').filter(|label| !label.is_empty()).collect();
    registry_name(&format!("{}/{agent}", labels.join(".")))
        .map_err(|why| format!("`public_url` gives no valid name, so give --name: {why}"))
}

fn registry_name(name: &str) -> Result<String, String> {
    let is_of = |text: &str, marks: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    match name.split_once('/') {
        Some((space, own)) if is_of(space, ".-") && is_of(own, "._-") && name.len() <= MAX_NAME => {
            Ok(name.to_owned())
        }
        _ => {
            Err(format!("it must look like com.example/freight, in at most {MAX_NAME} characters"))
        }
    }
}
