//! Gathering the secrets that the configuration gives one source.

use std::sync::Arc;

use duta_client::oauth::Tokens;
use duta_trust::secrets::{Redactor, Secrets};

use crate::config::{McpServer, Source, Variables, Words};

/// Hides the secrets of `source`. `variables` are those that the file has read.
pub(super) fn redactor(source: &Source, variables: &Variables) -> Arc<Redactor> {
    let (mut secrets, mut texts) = (Secrets::default(), Vec::new());
    let headers = source.headers.iter().map(|(name, value)| (name.get_ref(), value));
    for (name, value) in headers.chain(&source.env) {
        secrets.add_named(name, value);
        texts.push(value.clone());
    }
    let (mcp_url, mcp_command) = match &source.mcp {
        Some(McpServer::Url(url)) => (Some(url.to_string()), None),
        Some(McpServer::Command(words)) => (None, Some(words)),
        None => (None, None),
    };
    let base_url = source.base_url.as_ref().map(|url| url.0.0.to_string());
    let upstream = source.upstream.as_ref().map(|partner| partner.0.0.clone());
    for address in [source.openapi.clone(), base_url, mcp_url, upstream].into_iter().flatten() {
        address.parse().iter().for_each(|url| secrets.add_url(url));
        texts.push(address);
    }
    for Words { arguments, .. } in source.exec.iter().chain(mcp_command) {
        add_flags(&mut secrets, arguments);
        texts.extend_from_slice(arguments);
    }
    // A variable's name tells of a secret that stands in a path, or in a longer value.
    let is_used = |value: &str| texts.iter().any(|text| text.contains(value));
    for (name, value) in variables.iter().filter(|(_, value)| is_used(value)) {
        secrets.add_named(name, value);
    }
    source.oauth.iter().flat_map(|oauth| oauth.secrets()).for_each(|secret| secrets.add(secret));
    secrets.redactor().into()
}

/// Has `redactor` hide each token that a source is issued.
pub(super) fn hide_tokens(tokens: &Tokens, redactor: &Arc<Redactor>) {
    let redactor = Arc::clone(redactor);
    tokens.on_issue(move |token| redactor.add_token(token));
}

/// Adds each `--name=value` and `--name value`, each URL, and what `curl` takes as `-H` or `-u`.
fn add_flags(secrets: &mut Secrets, arguments: &[String]) {
    for (index, argument) in arguments.iter().enumerate() {
        let next = arguments.get(index + 1).filter(|next| !next.starts_with('-'));
        secrets.add_embedded(argument);
        if let ("-u" | "--user", Some((user, password))) =
            (&**argument, next.and_then(|it| it.split_once(':')))
        {
            secrets.add_login(user, password);
        }
        match (argument.strip_prefix("--").map(|flag| (flag, flag.split_once('='))), next) {
            (Some((_, Some((name, value)))), _) => secrets.add_named(name, value),
            (Some((name, None)), Some(value)) => secrets.add_named(name, value),
            _ => argument.parse().iter().for_each(|url| secrets.add_url(url)),
        }
    }
}
