//! The grants that need a person: a device code (RFC 8628), and a code with PKCE (RFC 7636).

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use duta_net::Connector;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use url::{Url, form_urlencoded};

use crate::endpoint::secure_url;
use crate::{
    ClientIdentity, DiscoveredIssuer, IssuedToken, OAuthError, SerializableSecret, TokenParams,
};

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The default time between polls, and what `slow_down` adds to it.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_WAIT_SECS: u64 = 3600;

/// A client that is about to have a person sign in at an issuer.
#[derive(Debug)]
pub struct InteractiveClient {
    /// Sends the requests to the issuer.
    pub connector: Connector,
    /// The issuer.
    pub issuer: DiscoveredIssuer,
    /// The client, as the issuer knows it.
    pub client: ClientIdentity,
    /// What the token is wanted for.
    pub params: TokenParams,
}

/// A sign-in that waits for its user on any device.
#[derive(Debug)]
pub struct DeviceCode {
    /// The page to open.
    pub page: Url,
    /// What to type or compare there.
    pub user_code: String,
    code: SerializableSecret,
    interval: Duration,
    deadline: Instant,
}

/// A sign-in that waits for a browser to come back.
#[derive(Debug, Serialize, Deserialize)]
pub struct CodeRequest {
    /// The page to open.
    pub page: String,
    redirect: String,
    state: SerializableSecret,
    verifier: SerializableSecret,
}

impl InteractiveClient {
    /// Asks for a device code.
    pub async fn device_code(&self) -> Result<DeviceCode, OAuthError> {
        self.issuer.token_endpoint()?;
        let stated = &self.issuer.metadata.device_authorization_endpoint;
        let endpoint = self.issuer.endpoint("device_authorization_endpoint", stated)?;
        let reply = endpoint.post(&self.connector, &self.client, self.params.form([])).await?;
        let text = |name: &str| {
            let missing = || OAuthError::Unusable(format!("the issuer's reply has no {name}"));
            reply[name].as_str().ok_or_else(missing)
        };
        let seconds = |name: &str| {
            Some(Duration::from_secs(reply[name].as_u64()?.clamp(1, LONGEST_WAIT_SECS)))
        };
        let page = text("verification_uri_complete")
            // Google spells the field this way.
            .or_else(|_| text("verification_url"))
            .or_else(|_| text("verification_uri"))?;
        Ok(DeviceCode {
            page: secure_url(page).map_err(OAuthError::Unusable)?,
            user_code: text("user_code")?.to_owned(),
            code: text("device_code")?.to_owned().into(),
            interval: seconds("interval").unwrap_or(POLL_INTERVAL),
            deadline: Instant::now() + seconds("expires_in").unwrap_or(POLL_INTERVAL * 120),
        })
    }

    /// Polls until the user has answered.
    pub async fn await_device(&self, mut device: DeviceCode) -> Result<IssuedToken, OAuthError> {
        let fields = [("grant_type", DEVICE_GRANT), ("device_code", device.code.expose())];
        let form = self.params.without_scopes().form(fields);
        let token_endpoint = self.issuer.token_endpoint()?;
        while Instant::now() < device.deadline {
            sleep(device.interval).await;
            match token_endpoint.token(&self.connector, &self.client, form.clone()).await {
                Err(OAuthError::Refused { code, .. }) if code == "authorization_pending" => {}
                Err(OAuthError::Refused { code, .. }) if code == "slow_down" => {
                    device.interval += POLL_INTERVAL;
                }
                Err(OAuthError::Net(_) | OAuthError::Unavailable(_)) => {
                    device.interval += POLL_INTERVAL;
                }
                outcome => return outcome,
            }
        }
        Err(OAuthError::Unusable("the code ran out before anybody signed in with it".to_owned()))
    }

    /// Makes the page that sends a browser back to `redirect`, with a `state` that starts with `label`.
    pub fn code_request(&self, redirect: String, label: &str) -> Result<CodeRequest, OAuthError> {
        self.issuer.token_endpoint()?;
        let stated = &self.issuer.metadata.authorization_endpoint;
        let endpoint = self.issuer.endpoint("authorization_endpoint", stated)?;
        let mut page = secure_url(&endpoint.url).map_err(OAuthError::Unusable)?;
        let random = || BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        let state = SerializableSecret::from(format!("{label}{}", random()));
        let verifier = SerializableSecret::from(random());
        page.query_pairs_mut().extend_pairs(self.params.form([
            ("response_type", "code"),
            ("client_id", &self.client.id),
            ("redirect_uri", &redirect),
            ("state", state.expose()),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose()))),
            ("code_challenge_method", "S256"),
        ]));
        Ok(CodeRequest { page: page.into(), redirect, state, verifier })
    }

    /// Redeems the `query` that the browser came back with.
    pub async fn redeem_code(
        &self,
        request: &CodeRequest,
        query: &str,
    ) -> Result<IssuedToken, OAuthError> {
        // RFC 9207: a code from one issuer must not be shown to another.
        let metadata = &self.issuer.metadata;
        let is_other = |name| !metadata.url.is_empty() && name != metadata.issuer;
        let by_another = query_value(query, "iss").map_or(metadata.sends_iss, is_other);
        if by_another || !request.is_answered_by(query) {
            let why = "the browser's answer is not from the issuer that was asked";
            return Err(OAuthError::Unusable(why.to_owned()));
        }
        let code = query_value(query, "code").ok_or_else(|| OAuthError::Refused {
            code: query_value(query, "error").unwrap_or_else(|| "no code".to_owned()),
            description: query_value(query, "error_description").unwrap_or_default(),
        })?;
        let form = self.params.without_scopes().form([
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &request.redirect),
            ("code_verifier", request.verifier.expose()),
        ]);
        self.issuer.token_endpoint()?.token(&self.connector, &self.client, form).await
    }
}

impl CodeRequest {
    /// Whether `query` has this request's `state`. Any page or program on this machine can call the
    /// redirect URL, but only the issuer knows the state.
    pub fn is_answered_by(&self, query: &str) -> bool {
        query_value(query, "state").map(Sha256::digest) == Some(Sha256::digest(self.state.expose()))
    }
}

/// The first value of the parameter `name` in `query`.
pub fn query_value(query: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes())
        .find(|(it, _)| it == name)
        .map(|(_, value)| value.into())
}
