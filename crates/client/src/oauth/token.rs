//! A token as an issuer gives it out.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::OAuthError;

/// A token is renewed this long before its end, or halfway through a short life.
const MARGIN: Duration = Duration::from_secs(30);

/// A change here, or in [`Secret`], is a change of a saved login's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Token {
    pub(super) access: Secret,
    pub(super) refresh: Option<Secret>,
    /// Those that the reply lists, if it lists any.
    pub(super) scopes: Vec<String>,
    /// In milliseconds since 1970. With none, it is used until it is refused.
    renew_at: Option<u64>,
}

/// One that does not print, and yet can be saved.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct Secret(pub(super) SecretString);

impl Token {
    pub(super) fn read(reply: &Value) -> Result<Self, OAuthError> {
        let secret = |name: &str| Some(Secret::from(reply[name].as_str()?.to_owned()));
        let access = secret("access_token").filter(|token| !token.text().is_empty());
        let access = access.ok_or_else(|| unusable("holds no access token"))?;
        // Some issuers write the number as a string.
        let stated = &reply["expires_in"];
        let lifetime = stated.as_u64().or_else(|| stated.as_str()?.parse().ok());
        let lifetime = lifetime.map(Duration::from_secs).or_else(|| {
            Some(Duration::from_secs(access.claims()["exp"].as_u64()?).saturating_sub(now()))
        });
        let renew_at = lifetime.map(|life| now().saturating_add(life - MARGIN.min(life / 2)));
        Ok(Self {
            access,
            refresh: secret("refresh_token"),
            scopes: words(&reply["scope"]),
            renew_at: renew_at.and_then(|time| time.as_millis().try_into().ok()),
        })
    }

    /// The same, for a token that is to be sent to an agent.
    pub(super) fn read_bearer(reply: &Value) -> Result<Self, OAuthError> {
        match reply["token_type"].as_str() {
            Some(kind) if !kind.eq_ignore_ascii_case("bearer") => {
                Err(unusable("holds another kind of token than a bearer token"))
            }
            _ => Self::read(reply),
        }
    }

    pub(super) fn header(&self) -> Result<HeaderValue, OAuthError> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.access.text()))
            .map_err(|_| unusable("holds a token that no header can carry"))?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// Whether it is still to be sent, given the header that an agent has just `refused`.
    pub(super) fn serves(&self, refused: Option<&HeaderValue>) -> bool {
        self.renew_at.is_none_or(|time| now() < Duration::from_millis(time))
            && refused.is_none_or(|refused| self.header().is_ok_and(|own| own != refused))
    }

    /// Every scope that the reply or the token itself lists.
    pub(super) fn all_scopes(&self) -> Vec<String> {
        let claims = self.access.claims();
        [self.scopes.clone(), words(&claims["scope"]), words(&claims["scp"])].concat()
    }
}

impl Secret {
    pub(super) fn text(&self) -> &str {
        self.0.expose_secret()
    }

    /// What it says if it is a JWT, and else null. Unverified, so good only for refusing it.
    pub(super) fn claims(&self) -> Value {
        let payload = self.text().split('.').nth(1).unwrap_or_default();
        let json = BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.text())
    }
}

/// The items of a list, or the words of a string.
pub(super) fn words(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).flat_map(str::split_whitespace).map(Into::into).collect()
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn unusable(why: &str) -> OAuthError {
    OAuthError::Unusable(format!("the issuer's reply {why}"))
}
