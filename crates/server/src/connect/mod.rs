//! The routes by which a person connects an account in a browser. `duta-accounts` has the steps.

mod page;

use duta_accounts::{CALLBACK_PATH, LINK_PATH, SignIn, SignInError};
use duta_engine::{Engine, state_key};
use duta_oauth::query_value;
use http::header::{COOKIE, LOCATION, SET_COOKIE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};

use crate::ServerState;
use crate::reply::Reply;

/// The form's proof that it came from the first page, and not from another site.
const CHECK: &str = "check";

/// A step of a sign-in. A link's steps have its secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ConnectStep<'a> {
    /// Only shows the page, since chat programs open links to preview them.
    Show(&'a str),
    Begin(&'a str),
    Finish,
}

impl<'a> ConnectStep<'a> {
    /// The step that a request asks for, if it is for one of these routes.
    pub(crate) fn of(method: &Method, path: &'a str) -> Option<Self> {
        match (method, path.strip_prefix(LINK_PATH)) {
            (&Method::GET | &Method::HEAD, Some(secret)) => Some(Self::Show(secret)),
            (&Method::POST, Some(secret)) => Some(Self::Begin(secret)),
            (&Method::GET, None) if path == CALLBACK_PATH => Some(Self::Finish),
            _ => None,
        }
    }

    pub(crate) async fn serve(self, state: &ServerState, engine: &Engine, head: &Parts) -> Reply {
        self.take(state, engine, head).await.unwrap_or_else(|error| {
            if let SignInError::Failed(cause) = &error {
                tracing::warn!(error = ?cause.to_string(), "an account was not connected");
            }
            page::refused(&error)
        })
    }

    async fn take(
        self,
        state: &ServerState,
        engine: &Engine,
        head: &Parts,
    ) -> Result<Reply, SignInError> {
        let (cookie, query) = (BrowserCookie::of(state), head.uri.query().unwrap_or_default());
        let (browser, profile_of) = (cookie.read(head), |agent: &str| state.profile(agent));
        match self {
            Self::Show(secret) => {
                let sign_in = SignIn::of_link(engine, secret, profile_of).await?;
                let new = || hex::encode(rand::random::<[u8; 16]>());
                let browser = browser.map_or_else(new, str::to_owned);
                let query = format!("{CHECK}={}", state_key(&[secret, &browser]));
                let mut reply = page::consent(&sign_in.request, &query);
                reply.headers_mut().insert(SET_COOKIE, cookie.header(&browser));
                Ok(reply)
            }
            Self::Begin(secret) => {
                let sign_in = SignIn::of_link(engine, secret, profile_of).await?;
                let saw_page =
                    |it: &&str| query_value(query, CHECK) == Some(state_key(&[secret, it]));
                let browser = browser.filter(saw_page).ok_or(SignInError::OtherBrowser)?;
                let issuer = HeaderValue::try_from(sign_in.begin(browser).await?);
                let mut reply = page::page(StatusCode::SEE_OTHER, "");
                reply.headers_mut().insert(LOCATION, issuer.expect("a URL is valid in a header"));
                Ok(reply)
            }
            Self::Finish => {
                let sign_in = SignIn::of_callback(engine, query, profile_of).await?;
                let connected = page::connected(&sign_in.request);
                let (query, may_call) = (query.to_owned(), state.credential_check());
                let browser = browser.ok_or(SignInError::OtherBrowser)?.to_owned();
                // A code can be redeemed only once, so a browser that hangs up must not cut that short.
                let finished =
                    tokio::spawn(async move { sign_in.finish(&query, &browser, may_call).await });
                finished.await.map_err(|_| SignInError::Gone)?.map(|()| connected)
            }
        }
    }
}

/// The cookie that tells one browser from another.
struct BrowserCookie {
    name: &'static str,
    attributes: &'static str,
}

impl BrowserCookie {
    /// Over HTTPS, the name's prefix keeps a neighbouring host from setting the cookie.
    fn of(state: &ServerState) -> Self {
        match state.stated_url().is_some_and(|url| url.starts_with("https:")) {
            true => Self { name: "__Host-duta-connect", attributes: "; Secure" },
            false => Self { name: "duta-connect", attributes: "" },
        }
    }

    fn read<'a>(&self, head: &'a Parts) -> Option<&'a str> {
        let headers = head.headers.get_all(COOKIE).into_iter();
        let pairs = headers
            .filter_map(|it| str::from_utf8(it.as_bytes()).ok())
            .flat_map(|it| it.split(';'));
        let value =
            pairs.filter_map(|it| it.trim().split_once('=')).find(|(it, _)| *it == self.name);
        value
            .map(|(_, value)| value)
            .filter(|value| value.len() == 32 && hex::decode(value).is_ok())
    }

    fn header(&self, value: &str) -> HeaderValue {
        let Self { name, attributes } = self;
        let header =
            format!("{name}={value}; Path=/; Max-Age=1800; HttpOnly; SameSite=Lax{attributes}");
        HeaderValue::try_from(header).expect("hex digits are valid in a header")
    }
}
