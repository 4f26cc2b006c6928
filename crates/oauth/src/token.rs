//! A token as an issuer gives it out.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::OAuthError;

/// A token is renewed this long before its end, or halfway through a short life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// An access token, and what came with it. Its fields are part of a saved login's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssuedToken {
    /// The access token.
    pub access: SerializableSecret,
    /// The refresh token, if the issuer gave one.
    pub refresh: Option<SerializableSecret>,
    /// The scopes that the reply lists, if it lists any.
    pub scopes: Vec<String>,
    /// When to renew it, in milliseconds since 1970. With no time, it is used until it is refused.
    renew_at: Option<u64>,
}

/// A secret that does not print, and yet can be saved.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct SerializableSecret(pub SecretString);

impl IssuedToken {
    pub(crate) fn read(reply: &Value) -> Result<Self, OAuthError> {
        let secret = |name: &str| Some(SerializableSecret::from(reply[name].as_str()?.to_owned()));
        let access = secret("access_token").filter(|token| !token.expose().is_empty());
        let access = access.ok_or_else(|| unusable("holds no access token"))?;
        // Some issuers write the number as a string.
        let stated = &reply["expires_in"];
        let lifetime = stated.as_u64().or_else(|| stated.as_str()?.parse().ok());
        let lifetime = lifetime.map(Duration::from_secs).or_else(|| {
            let expiry = Duration::from_secs(access.unverified_claims()["exp"].as_u64()?);
            Some(expiry.saturating_sub(now()))
        });
        let renew_at =
            lifetime.map(|life| now().saturating_add(life - RENEWAL_MARGIN.min(life / 2)));
        Ok(Self {
            access,
            refresh: secret("refresh_token"),
            scopes: string_list(&reply["scope"]),
            renew_at: renew_at.and_then(|time| time.as_millis().try_into().ok()),
        })
    }

    /// Reads a token that is to be sent in an `Authorization` header.
    pub(crate) fn read_bearer(reply: &Value) -> Result<Self, OAuthError> {
        match reply["token_type"].as_str() {
            Some(kind) if !kind.eq_ignore_ascii_case("bearer") => {
                Err(unusable("holds another kind of token than a bearer token"))
            }
            _ => Self::read(reply),
        }
    }

    /// The `Authorization` header that carries it.
    pub fn header(&self) -> Result<HeaderValue, OAuthError> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.access.expose()))
            .map_err(|_| unusable("holds a token that no header can carry"))?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// Whether it is fresh, and is not the token in the header that was just `refused`.
    pub fn is_usable(&self, refused: Option<&HeaderValue>) -> bool {
        self.renew_at.is_none_or(|time| now() < Duration::from_millis(time))
            && refused.is_none_or(|refused| self.header().is_ok_and(|own| own != refused))
    }

    /// The audiences that it names, if it is a JWT. They are unverified, so use them only to refuse it.
    pub fn audiences(&self) -> Vec<String> {
        string_list(&self.access.unverified_claims()["aud"])
    }

    /// Every scope that the reply or the token itself lists.
    pub(crate) fn all_scopes(&self) -> Vec<String> {
        let claims = self.access.unverified_claims();
        [self.scopes.clone(), string_list(&claims["scope"]), string_list(&claims["scp"])].concat()
    }
}

impl SerializableSecret {
    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Its claims if it is a JWT, and otherwise null. Use them only to refuse it.
    pub(crate) fn unverified_claims(&self) -> Value {
        let payload = self.expose().split('.').nth(1).unwrap_or_default();
        let json = BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }
}

impl From<String> for SerializableSecret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for SerializableSecret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

/// The items of a list, or the words of a string.
pub(crate) fn string_list(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).flat_map(str::split_whitespace).map(Into::into).collect()
}

pub(crate) fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn unusable(why: &str) -> OAuthError {
    OAuthError::Unusable(format!("the issuer's reply {why}"))
}
