//! The tokens and host names of the admin listener.

use std::net::IpAddr;

use duta_types::{Error, ErrorKind};
use http::header::{HOST, ORIGIN};
use http::uri::{Authority, Uri};
use http::{HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::SettingsError;

const MIN_TOKEN_BYTES: usize = crate::LONG_KEY_BYTES;

/// Who may use an admin listener, beside the holder of the token in `admin.json`.
#[derive(Clone, Debug, Default)]
pub struct AdminSettings {
    /// A token for every route.
    pub token: Option<SecretString>,
    /// A token for `/metrics` alone.
    pub metrics_token: Option<SecretString>,
    /// The host names that the listener is reached by. IP addresses and `localhost` need not be
    /// listed.
    pub hosts: Vec<String>,
}

impl AdminSettings {
    /// The part of [`Self::check`] that does not depend on who the callers are.
    pub fn check_form(&self) -> Result<(), SettingsError> {
        let refuse = |why: String| Err(SettingsError::Auth(why));
        for (key, token) in self.tokens() {
            if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|it| it.is_ascii_graphic()) {
                return refuse(format!(
                    "`{key}` must be at least {MIN_TOKEN_BYTES} characters of ASCII, with no space; \
                     `openssl rand -hex 32` makes one"
                ));
            }
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        match self.hosts.iter().find(|host| host.is_empty() || !host.chars().all(plain)) {
            Some(host) => refuse(format!(
                "{host:?} in `admin_hosts` must be a name like \"ops.example.com\", with no port"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn tokens(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("admin_token", &self.token), ("metrics_token", &self.metrics_token)];
        all.into_iter().filter_map(|(key, token)| Some((key, token.as_ref()?.expose_secret())))
    }

    fn lists_host(&self, host: &str) -> bool {
        self.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host))
    }

    /// Guards against DNS rebinding: a web page can point a name of its own at this listener, but
    /// it cannot do so with an IP address.
    pub(super) fn check_host_and_origin(&self, headers: &HeaderMap) -> Result<(), Error> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.filter(|host| {
            let name = host.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || name.eq_ignore_ascii_case("localhost")
                || self.lists_host(name)
        });
        let is_own = |origin: &HeaderValue| {
            Uri::try_from(origin.as_bytes()).is_ok_and(|origin| {
                origin.authority() == host.as_ref()
                    || origin.host().is_some_and(|it| self.lists_host(it))
            })
        };
        let foreign = match host {
            None => "Host",
            Some(_) if !headers.get_all(ORIGIN).iter().all(is_own) => "Origin",
            Some(_) => return Ok(()),
        };
        let message = format!(
            "this request's {foreign} is foreign; if the name is this listener's, list it in `admin_hosts`"
        );
        Err(Error::new(ErrorKind::PermissionDenied, message))
    }
}
