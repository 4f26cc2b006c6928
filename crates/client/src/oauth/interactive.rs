//! The grants that need a person: a device code (RFC 8628), and a code with PKCE (RFC 7636).

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use url::{Url, form_urlencoded};

use super::endpoint::{Form, secure};
use super::token::{Secret, Token};
use super::{Login, OAuthError};

const DEVICE_ENDPOINT: &str = "device_authorization_endpoint";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The default between polls, and what `slow_down` adds.
const STEP: Duration = Duration::from_secs(5);
const LONGEST_WAIT_SECS: u64 = 3600;

/// A sign-in that waits for its user on any device.
#[derive(Debug)]
pub struct DeviceCode {
    /// The page to open.
    pub page: Url,
    /// What to type or compare there.
    pub user_code: String,
    code: Secret,
    interval: Duration,
    deadline: Instant,
}

/// A sign-in that waits for a browser to come back.
#[derive(Debug)]
pub struct CodeRequest {
    /// The page to open.
    pub page: Url,
    redirect: String,
    state: Secret,
    verifier: Secret,
}

impl Login {
    /// Whether the issuer gives out device codes.
    pub fn offers_device_code(&self) -> bool {
        self.issuer.offers(DEVICE_ENDPOINT)
    }

    /// Asks for a device code.
    pub async fn device_code(&self) -> Result<DeviceCode, OAuthError> {
        self.issuer.endpoint("token_endpoint")?;
        let endpoint = self.issuer.endpoint(DEVICE_ENDPOINT)?;
        let reply = endpoint.post(&self.connector, &self.client, self.ask.form([])).await?;
        let text = |name: &str| {
            let missing = || OAuthError::Unusable(format!("the issuer's reply has no {name}"));
            reply[name].as_str().ok_or_else(missing)
        };
        let seconds = |name: &str| {
            Some(Duration::from_secs(reply[name].as_u64()?.clamp(1, LONGEST_WAIT_SECS)))
        };
        let page = text("verification_uri_complete")
            // Google's spelling.
            .or_else(|_| text("verification_url"))
            .or_else(|_| text("verification_uri"))?;
        Ok(DeviceCode {
            page: secure(page).map_err(OAuthError::Unusable)?,
            user_code: text("user_code")?.to_owned(),
            code: text("device_code")?.to_owned().into(),
            interval: seconds("interval").unwrap_or(STEP),
            deadline: Instant::now() + seconds("expires_in").unwrap_or(STEP * 120),
        })
    }

    /// Polls until the user has answered, and returns the scopes that were granted.
    pub async fn await_device(&self, mut device: DeviceCode) -> Result<Vec<String>, OAuthError> {
        let fields = [("grant_type", DEVICE_GRANT), ("device_code", device.code.text())];
        let form = self.ask.without_scopes().form(fields);
        while Instant::now() < device.deadline {
            sleep(device.interval).await;
            match self.redeem(form.clone()).await {
                Err(OAuthError::Refused { code, .. }) if code == "authorization_pending" => {}
                Err(OAuthError::Refused { code, .. }) if code == "slow_down" => {
                    device.interval += STEP
                }
                Err(OAuthError::Net(_) | OAuthError::Unavailable(_)) => device.interval += STEP,
                outcome => return outcome,
            }
        }
        Err(OAuthError::Unusable("the code ran out before anybody signed in with it".to_owned()))
    }

    /// Makes the page that sends a browser back to `redirect`.
    pub fn code_request(&self, redirect: String) -> Result<CodeRequest, OAuthError> {
        self.issuer.endpoint("token_endpoint")?;
        let endpoint = self.issuer.endpoint("authorization_endpoint")?;
        let mut page = secure(&endpoint.url).map_err(OAuthError::Unusable)?;
        let random = || Secret::from(BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
        let (state, verifier) = (random(), random());
        page.query_pairs_mut().extend_pairs(self.ask.form([
            ("response_type", "code"),
            ("client_id", &self.client.id),
            ("redirect_uri", &redirect),
            ("state", state.text()),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.text()))),
            ("code_challenge_method", "S256"),
        ]));
        Ok(CodeRequest { page, redirect, state, verifier })
    }

    /// Redeems the `query` that the browser came back with, and returns the scopes that were granted.
    pub async fn redeem_code(
        &self,
        request: &CodeRequest,
        query: &str,
    ) -> Result<Vec<String>, OAuthError> {
        // RFC 9207: a code from one issuer must not be shown to another.
        let promised =
            self.issuer.metadata["authorization_response_iss_parameter_supported"] == true;
        let by_another = field(query, "iss").map_or(promised, |name| name != self.issuer.name);
        if by_another || !request.is_answered_by(query) {
            let why = "the browser's answer is not from the issuer that was asked";
            return Err(OAuthError::Unusable(why.to_owned()));
        }
        let code = field(query, "code").ok_or_else(|| OAuthError::Refused {
            code: field(query, "error").unwrap_or_else(|| "no code".to_owned()),
            description: field(query, "error_description").unwrap_or_default(),
        })?;
        let form = self.ask.without_scopes().form([
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &request.redirect),
            ("code_verifier", request.verifier.text()),
        ]);
        self.redeem(form).await
    }

    async fn redeem(&self, form: Form) -> Result<Vec<String>, OAuthError> {
        let endpoint = self.issuer.endpoint("token_endpoint")?;
        let reply = endpoint.post(&self.connector, &self.client, form).await?;
        self.save(Token::read_bearer(&reply)?, false).await
    }
}

impl CodeRequest {
    /// Any page or program on this machine can call the redirect, but only the issuer knows the state.
    pub fn is_answered_by(&self, query: &str) -> bool {
        field(query, "state").map(Sha256::digest) == Some(Sha256::digest(self.state.text()))
    }
}

fn field(query: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes())
        .find(|(it, _)| it == name)
        .map(|(_, value)| value.into())
}
