//! Reading the API key or the bearer token in a request's headers.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use secrecy::SecretString;
use sha2::{Digest, Sha256};

use super::{KEY_HEADER, LONG_KEY_BYTES};

/// The SHA-256 of a secret. The time that a look-up by it takes tells nothing about the secret.
pub(super) type SecretDigest = [u8; 32];

/// An API key or a bearer token, which has not been checked.
pub(crate) struct HeaderSecret {
    pub(super) digest: SecretDigest,
    /// The caller's name, if the secret came by Basic.
    pub(super) name: Option<Vec<u8>>,
    /// The secret itself, if it is a bearer token in the shape of a JWT.
    pub(super) jwt: Option<SecretString>,
    /// Whether it could be a key that is short enough to guess.
    pub(crate) is_short: bool,
}

/// `None` if no header has a secret. An error says why the headers cannot be used.
pub(crate) fn read(headers: &HeaderMap) -> Option<Result<HeaderSecret, &'static str>> {
    let keys =
        headers.get_all(KEY_HEADER).into_iter().map(|key| Ok(HeaderSecret::new(key.as_bytes())));
    let authorizations =
        headers.get_all(AUTHORIZATION).into_iter().map(|value| authorization(value.as_bytes()));
    let digest =
        |secret: &Result<HeaderSecret, _>| secret.as_ref().ok().map(|secret| secret.digest);
    keys.chain(authorizations).reduce(|first, next| match digest(&first) == digest(&next) {
        true => next,
        false => Err("the request has two different credentials; send one"),
    })
}

fn authorization(value: &[u8]) -> Result<HeaderSecret, &'static str> {
    match split(value, b' ').map(|(scheme, rest)| (scheme, rest.trim_ascii())) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer") => {
            let jwt = str::from_utf8(token).ok().filter(|text| text.matches('.').count() == 2);
            Ok(HeaderSecret { jwt: jwt.map(Into::into), ..HeaderSecret::new(token) })
        }
        Some((scheme, pair)) if scheme.eq_ignore_ascii_case(b"Basic") => {
            let pair = BASE64_STANDARD.decode(pair).unwrap_or_default();
            let (name, key) = split(&pair, b':').ok_or("Basic takes CALLER:KEY, in base64")?;
            Ok(HeaderSecret { name: Some(name.into()), ..HeaderSecret::new(key) })
        }
        _ => Err("the Authorization header must be Bearer or Basic, and a credential"),
    }
}

impl HeaderSecret {
    fn new(secret: &[u8]) -> Self {
        Self {
            digest: Sha256::digest(secret).into(),
            name: None,
            jwt: None,
            is_short: secret.len() < LONG_KEY_BYTES,
        }
    }
}

fn split(bytes: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    let index = bytes.iter().position(|byte| *byte == at)?;
    Some((&bytes[..index], &bytes[index + 1..]))
}
