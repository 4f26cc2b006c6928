//! Telling a client how to sign in: `WWW-Authenticate` (RFC 6750), and resource metadata (RFC 9728).

use std::collections::BTreeSet;
use std::net::IpAddr;

use duta_trust::wimse;
use duta_types::{Error, ErrorExt, ErrorKind};
use http::HeaderValue;
use http::header::{CACHE_CONTROL, WWW_AUTHENTICATE};
use http::request::Parts;
use serde_json::json;

use super::sign_in::{AuthConfig, TrustedIssuer, header};
use crate::ServerState;
use crate::reply::{self, JSON, Reply};

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Adds a challenge to `reply`, if it refuses for want of a credential or of a scope.
pub(crate) fn challenge(
    state: &ServerState,
    head: &Parts,
    peer: Option<IpAddr>,
    reply: &mut Reply,
) {
    let Some(error) = reply.extensions_mut().remove::<Error>() else { return };
    let mut fields = vec![("realm", "duta".to_owned())];
    match (error.kind(), error.required_scopes()) {
        (ErrorKind::PermissionDenied, Some(_)) => {
            fields.push(("error", "insufficient_scope".into()))
        }
        (ErrorKind::Unauthenticated, _) if header::read(&head.headers).is_some() => {
            fields.push(("error", "invalid_token".into()));
            fields.push(("error_description", error.message().into()));
        }
        (ErrorKind::Unauthenticated, _) => {}
        _ => return,
    }
    fields.extend(error.required_scopes().map(|scopes| ("scope", scopes.to_owned())));
    let (config, url) = (state.authenticator.config(), state.url(head, peer).ok());
    let url = url.and_then(|base| metadata_url(&config, &base, head.uri.path()));
    fields.extend(url.map(|url| ("resource_metadata", url)));
    let unquotable = |c: char| !matches!(c, ' '..='~') || matches!(c, '"' | '\\');
    let field =
        |(name, value): &(_, String)| format!("{name}=\"{}\"", value.replace(unquotable, ""));
    let takes_bearer = config.has_keys() || !config.issuers().is_empty();
    let fields = fields.iter().map(field).collect::<Vec<_>>().join(", ");
    let has_others = config.has_signers() || config.takes_workloads();
    let schemes = [
        ("Bearer", takes_bearer || !has_others),
        ("Signature", config.has_signers() && !takes_bearer),
        (wimse::PROOF_SCHEME, config.takes_workloads()),
    ];
    for (scheme, _) in schemes.into_iter().filter(|(_, is_taken)| *is_taken) {
        let value = HeaderValue::try_from(format!("{scheme} {fields}"));
        reply.headers_mut().append(WWW_AUTHENTICATE, value.expect("it is printable ASCII"));
    }
}

/// Where a client that was refused at `path` finds the resource to ask a token for. That resource is
/// the part of this server that an audience names, if `path` is within one, and otherwise all of it.
fn metadata_url(config: &AuthConfig, base: &str, path: &str) -> Option<String> {
    oauth_issuers(config).next()?;
    let base = base.trim_end_matches('/');
    let holds_path = |part: &&str| {
        path.strip_prefix(part).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let audiences = oauth_issuers(config).flat_map(|issuer| &issuer.audiences);
    let part = audiences.filter_map(|it| it.strip_prefix(base)).filter(holds_path).max();
    Some(format!("{base}{METADATA_PATH}{}", part.unwrap_or_default().trim_end_matches('/')))
}

/// The metadata of the resource at `url`. There is none where no OAuth server issues tokens for it.
///
/// A part of the server has metadata only if an audience names it, since a client would otherwise ask
/// for a token that is then refused. A client that finds none reads the whole server's.
pub(crate) fn resource_metadata(
    config: &AuthConfig,
    url: &str,
    is_part: bool,
    scopes: BTreeSet<&str>,
) -> Option<Reply> {
    let issuers: Vec<_> = oauth_issuers(config).map(|issuer| &issuer.provider.url).collect();
    issuers.first()?;
    // An issuer compares the resource exactly, a trailing slash included.
    let mut audiences = oauth_issuers(config).flat_map(|issuer| &issuer.audiences);
    let named = audiences.find(|it| it.trim_end_matches('/') == url).map(String::as_str);
    let resource = named.or((!is_part).then_some(url))?;
    let mut document = json!({
        "resource": resource,
        "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    });
    if !scopes.is_empty() {
        document["scopes_supported"] = json!(scopes);
    }
    let mut reply = reply::whole(JSON, document.to_string());
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("max-age=300"));
    Some(reply)
}

fn oauth_issuers(config: &AuthConfig) -> impl Iterator<Item = &TrustedIssuer> {
    config.issuers().iter().filter(|issuer| !issuer.provider.is_trust_domain())
}
