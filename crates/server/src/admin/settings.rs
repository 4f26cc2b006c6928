//! The tokens and host names of the admin listener.

use std::net::IpAddr;
use std::sync::Arc;

use duta_types::{Error, ErrorKind};
use http::header::{HOST, ORIGIN};
use http::uri::{Authority, Uri};
use http::{HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::SettingsError;
use crate::name::is_plain_name;

pub(super) const MIN_TOKEN_BYTES: usize = crate::LONG_KEY_BYTES;
/// What the audit trail calls whoever has the token in `admin.json`.
pub(super) const FILE_OPERATOR: &str = "admin.json";
/// What the audit trail calls whoever has [`AdminSettings::token`].
pub(super) const TOKEN_OPERATOR: &str = "admin_token";

/// A person whose admin token names them in the audit trail.
#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    /// The person's name. One name may have several tokens.
    pub name: Arc<str>,
    /// The digest of the token.
    pub sha256: [u8; 32],
}

impl Operator {
    /// Refuses a name that could be taken for another in the audit trail.
    pub fn check_name(name: &str) -> Result<(), SettingsError> {
        let why = if !is_plain_name(name) {
            "an operator's name is up to 128 letters, digits and `.@+-_`"
        } else if [FILE_OPERATOR, TOKEN_OPERATOR].contains(&name) {
            "that name stands for a token which names nobody"
        } else {
            return Ok(());
        };
        Err(SettingsError::Auth(format!("the operator {name:?} cannot be used: {why}")))
    }
}

/// Who may use an admin listener, beside the holder of the token in `admin.json`.
#[derive(Clone, Debug, Default)]
pub struct AdminSettings {
    /// A token for every route.
    pub token: Option<SecretString>,
    /// More tokens for every route, each of which names its holder.
    pub operators: Vec<Operator>,
    /// A token for `/metrics` alone.
    pub metrics_token: Option<SecretString>,
    /// The host names that the listener is reached by. IP addresses and `localhost` need not be
    /// listed.
    pub hosts: Vec<String>,
}

impl AdminSettings {
    /// Refuses a token that is weak or listed twice, and a host that is not a plain name.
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
        for (index, Operator { name, sha256 }) in self.operators.iter().enumerate() {
            Operator::check_name(name)?;
            let earlier = self.operators[..index].iter().map(|it| (&*it.name, it.sha256));
            let mut others = earlier.chain(self.tokens().map(|(key, token)| (key, digest(token))));
            if let Some((other, _)) = others.find(|(_, digest)| digest == sha256) {
                return refuse(format!(
                    "the operator `{name}` has the same token as `{other}`; give each one of its own"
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

/// Tokens are compared by digest, so that the time of a comparison reveals nothing about them.
pub(super) fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
