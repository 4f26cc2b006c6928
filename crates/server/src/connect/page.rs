//! The pages that a person sees while connecting an account.

use duta_accounts::{ConsentRequest, SignInError};
use html_escape::encode_text;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use http::{HeaderValue, StatusCode};
use url::Url;

use crate::reply::{self, Reply};

/// No other site may frame a page, since it could then hide who is to get access.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

/// Asks whether the caller may use the person's account. The form is posted with `query`.
pub(super) fn consent(request: &ConsentRequest, query: &str) -> Reply {
    let ConsentRequest { agent, issuer, scopes, .. } = request;
    let issuer = Url::parse(issuer).map(|url| url.authority().to_owned()).unwrap_or_default();
    let scopes = if scopes.is_empty() { "The issuer's default".into() } else { scopes.join(", ") };
    let facts = [
        ("Who gets access", describe_caller(&request.caller)),
        ("Through the agent", agent.clone()),
        ("To your account at", issuer),
        ("With the scopes", scopes),
    ];
    let facts = facts.map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", isolated(&value)));
    let content = format!(
        "<h1>Let {} use your account?</h1><dl>{}</dl>\
         <p>Its calls will be made as you, until the access is revoked. Continue only if this caller \
         is you, or acts for you. If you did not expect this link, close the page.</p>\
         <form method=\"post\" action=\"?{query}\"><button>Continue to sign in</button></form>",
        isolated(short_name(&request.caller)),
        facts.concat()
    );
    page(StatusCode::OK, &content)
}

pub(super) fn connected(request: &ConsentRequest) -> Reply {
    let content = format!(
        "<h1>Your account is connected</h1>\
         <p>The call of {} now goes on by itself. You can close this page.</p>",
        isolated(short_name(&request.caller))
    );
    page(StatusCode::OK, &content)
}

pub(super) fn refused(error: &SignInError) -> Reply {
    let status = match error {
        SignInError::Gone => StatusCode::GONE,
        SignInError::OtherBrowser | SignInError::Denied => StatusCode::FORBIDDEN,
        SignInError::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    page(status, &format!("<h1>Your account is not connected</h1><p>{error}</p>"))
}

/// A reply that is never cached, and whose address, which holds a secret, is told to no other site.
pub(super) fn page(status: StatusCode, content: &str) -> Reply {
    let html = include_str!("page.html").replace("<!-- content -->", content);
    let mut reply = reply::whole("text/html; charset=utf-8", html);
    *reply.status_mut() = status;
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
    ];
    reply.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    reply
}

/// `text` as HTML that cannot change the direction of the words around it.
fn isolated(text: &str) -> String {
    format!("<bdi>{}</bdi>", encode_text(text))
}

fn short_name(caller: &str) -> &str {
    caller
        .split_once('#')
        .map(|(_, subject)| subject)
        .or(caller.strip_prefix("key:"))
        .unwrap_or(caller)
}

fn describe_caller(caller: &str) -> String {
    match (caller.split_once('#'), caller.strip_prefix("key:")) {
        (Some((issuer, subject)), _) => format!("{subject}, who signed in through {issuer}"),
        (None, Some(name)) => format!("The holder of the API key {name}"),
        (None, None) => caller.to_owned(),
    }
}
