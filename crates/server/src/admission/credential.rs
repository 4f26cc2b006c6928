//! Recognising the credential of a request. Whether it is any good is the roster's to say.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use duta_trust::web_bot_auth::{self, Claimant};
use http::header::AUTHORIZATION;
use http::request::Parts;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest as _, Sha256};

use super::{ApiKey, ClientCertificate, KEY_HEADER, Roster};

/// The SHA-256 of a secret. The time of a look-up by it tells nothing about the secret.
pub(super) type Digest = [u8; 32];

/// What a request offers as proof of who sent it. A stream keeps it, to be checked again.
pub(super) enum Credential {
    /// An API key, with the caller's name if it came by Basic.
    Key {
        digest: Digest,
        name: Option<Vec<u8>>,
        length: usize,
    },
    /// A bearer token in the shape of a JWT. An API key may have that shape too.
    Token {
        digest: Digest,
        text: SecretString,
    },
    /// A signature, which only `Gate::sign_in` verifies. Later checks ask whether its key still counts.
    Signature(Claimant),
    Certificate(Arc<ClientCertificate>),
    /// Something that was meant as a credential, and why it is none.
    Unusable(&'static str),
}

impl Credential {
    /// A header speaks for one request and a certificate for a whole connection, which may be a
    /// gateway's. So the header decides, even if it is wrong.
    ///
    /// Some agents sign all that they send, so a signature means nothing where no signer is listed.
    pub(super) fn of(head: &Parts, roster: &Roster) -> Option<Self> {
        let signature = || {
            let claimant =
                roster.has_signers().then(|| web_bot_auth::claimant(&head.headers))??;
            let why = "the signature is malformed, or does not cover Signature-Agent";
            Some(claimant.map_or(Self::Unusable(why), Self::Signature))
        };
        let certificate = || head.extensions.get().cloned().map(Self::Certificate);
        Self::in_headers(head).or_else(signature).or_else(certificate)
    }

    pub(super) fn in_headers(head: &Parts) -> Option<Self> {
        let keys = head.headers.get_all(KEY_HEADER).into_iter();
        let authorizations = head.headers.get_all(AUTHORIZATION).into_iter();
        let all = (keys.map(|key| Self::key(key.as_bytes(), None)))
            .chain(authorizations.map(|value| Self::authorization(value.as_bytes())));
        all.reduce(|first, next| match first.digest() == next.digest() {
            true => next,
            false => Self::Unusable("the request has two different credentials; send one"),
        })
    }

    fn authorization(value: &[u8]) -> Self {
        match split(value, b' ').map(|(scheme, rest)| (scheme, rest.trim_ascii())) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer") => Self::bearer(token),
            Some((scheme, pair)) if scheme.eq_ignore_ascii_case(b"Basic") => {
                let pair = BASE64_STANDARD.decode(pair).unwrap_or_default();
                let malformed = Self::Unusable("Basic takes CALLER:KEY, in base64");
                split(&pair, b':').map_or(malformed, |(name, key)| Self::key(key, Some(name)))
            }
            _ => {
                Self::Unusable("the Authorization header must be Bearer or Basic, and a credential")
            }
        }
    }

    fn bearer(token: &[u8]) -> Self {
        match str::from_utf8(token) {
            Ok(text) if text.matches('.').count() == 2 => {
                Self::Token { digest: Sha256::digest(token).into(), text: text.into() }
            }
            _ => Self::key(token, None),
        }
    }

    fn key(key: &[u8], name: Option<&[u8]>) -> Self {
        Self::Key {
            digest: Sha256::digest(key).into(),
            name: name.map(Vec::from),
            length: key.len(),
        }
    }

    /// Whether it could be a key that is short enough to guess.
    pub(super) fn is_short(&self) -> bool {
        match self {
            Self::Key { length, .. } => *length < ApiKey::LONG,
            Self::Token { text, .. } => text.expose_secret().len() < ApiKey::LONG,
            Self::Signature(_) | Self::Certificate(_) | Self::Unusable(_) => false,
        }
    }

    fn digest(&self) -> Option<&Digest> {
        match self {
            Self::Key { digest, .. } | Self::Token { digest, .. } => Some(digest),
            Self::Signature(_) | Self::Certificate(_) | Self::Unusable(_) => None,
        }
    }
}

fn split(bytes: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    let index = bytes.iter().position(|byte| *byte == at)?;
    Some((&bytes[..index], &bytes[index + 1..]))
}
