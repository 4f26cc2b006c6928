//! Gathering the secrets that the configuration gives one source.

use std::path::Path;
use std::sync::Arc;

use duta_oauth::TokenSource;
use duta_trust::secrets::{Redactor, Secrets};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::{McpServer, Source, Variables};
use crate::telemetry::redaction;

/// A shorter value is in a source's settings by chance.
const SHORTEST_VARIABLE: usize = 4;

/// The secrets of `source`. `variables` are those that the file has read, and `directory` is where
/// its command runs.
pub(super) fn of(source: &Source, variables: &Variables, directory: &Path) -> Secrets {
    let (mcp_url, mcp_command) = match &source.mcp {
        Some(McpServer::Url(url)) => (Some(url.to_string()), None),
        Some(McpServer::Command(words)) => (None, Some(words)),
        None => (None, None),
    };
    let base_url = source.base_url.as_ref().map(|url| url.0.0.to_string());
    let upstream = source.upstream.as_ref().map(|partner| partner.0.0.clone());
    let addresses = [source.openapi.clone(), base_url, mcp_url, upstream].into_iter().flatten();
    let urls = Vec::from_iter(addresses.filter_map(|address| address.parse::<Url>().ok()));
    let arguments = source.exec.iter().chain(mcp_command).flat_map(|words| &words.arguments);
    // The name of a script may look like a key, and a path never does.
    let arguments = Vec::from_iter(arguments.map(|argument| {
        let is_file = directory.join(argument).is_file();
        if is_file { format!("./{argument}") } else { argument.clone() }
    }));
    let headers = source.headers.iter().map(|(name, value)| (name.get_ref(), value));
    let named = Vec::from_iter(headers.chain(&source.env));

    // A variable's name tells of a secret that stands in a path, or in a longer value. They come
    // first, since a plain name also says that a value is no secret.
    let mut secrets = Secrets::default();
    for (name, value) in variables.iter().filter(|(_, value)| value.len() >= SHORTEST_VARIABLE) {
        let is_in = |text: &str| {
            text.contains(value) || percent_decode_str(text).decode_utf8_lossy().contains(value)
        };
        if urls.iter().map(Url::path).chain(arguments.iter().map(String::as_str)).any(is_in) {
            secrets.add_variable(name, value);
        } else if urls.iter().map(Url::as_str).chain(named.iter().map(|it| &**it.1)).any(is_in) {
            secrets.add_named(name, value);
        }
    }
    named.iter().for_each(|(name, value)| secrets.add_named(name, value));
    urls.iter().for_each(|url| secrets.add_url(url));
    secrets.add_arguments(&arguments);
    source.oauth.iter().flat_map(|oauth| oauth.secrets()).for_each(|secret| secrets.add(secret));
    secrets
}

/// Hides `secrets` in what their source says, and in the log.
pub(super) fn redactor(secrets: &Secrets) -> Arc<Redactor> {
    let redactor = secrets.redactor().into();
    redaction::register(&redactor);
    redactor
}

/// Has `redactor` hide each token that a source is issued.
pub(super) fn hide_tokens(tokens: &TokenSource, redactor: &Arc<Redactor>) {
    let redactor = Arc::clone(redactor);
    tokens.on_issue(move |token| redactor.add_token(token));
}
