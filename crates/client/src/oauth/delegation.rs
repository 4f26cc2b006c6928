//! Trading a caller's token for one that is good at the next agent: RFC 8693, and ID-JAG.

use std::sync::Arc;

use duta_net::Connector;
use secrecy::SecretString;

use super::token::{Secret, Token};
use super::tokens::Source;
use super::{Account, Ask, OAuthError, Tokens};

const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";

/// How an agent gets tokens in its callers' names.
#[derive(Debug)]
pub struct Delegation {
    /// The agent, at its callers' issuer.
    pub account: Account,
    /// For ID-JAG: the agent, at the next agent's issuer.
    pub target: Option<Account>,
    /// Its scopes, if it has any, are the most that is passed on.
    pub ask: Ask,
}

/// A caller's token, and those of its scopes that go on.
#[derive(Debug)]
pub(super) struct Subject {
    token: Secret,
    scopes: Vec<String>,
}

impl Delegation {
    /// Whether `issuer` is the one that it trades with. No other's token may be shown there.
    pub fn trades_with(&self, issuer: &str) -> bool {
        self.account.url().trim_end_matches('/') == issuer.trim_end_matches('/')
    }

    /// What the agent is called in an `act` claim.
    pub fn actor(&self) -> &str {
        &self.account.client.id
    }

    /// Tokens for the holder of `token`. `None` if none of its `scopes` may go on, and some must.
    pub fn tokens(
        self: &Arc<Self>,
        token: &SecretString,
        scopes: &[String],
    ) -> Option<Arc<Tokens>> {
        let most = &self.ask.scopes;
        let scopes = scopes.iter().filter(|scope| most.is_empty() || most.contains(scope));
        let subject = Subject { token: Secret(token.clone()), scopes: scopes.cloned().collect() };
        (most.is_empty() || !subject.scopes.is_empty())
            .then(|| Tokens::new(Source::Delegated(Arc::clone(self), subject)))
    }

    pub(super) async fn token(
        &self,
        connector: &Connector,
        subject: &Subject,
    ) -> Result<Token, OAuthError> {
        let ask = Ask { scopes: subject.scopes.clone(), ..self.ask.clone() };
        let exchange = |ask: &Ask, wanted| {
            ask.form([
                ("grant_type", EXCHANGE),
                ("subject_token", subject.token.text()),
                ("subject_token_type", ACCESS_TOKEN),
                ("requested_token_type", wanted),
            ])
        };
        let (own, client) = (self.account.endpoint(connector).await?, &self.account.client);
        let reply = match &self.target {
            None => own.post(connector, client, exchange(&ask, ACCESS_TOKEN)).await?,
            Some(target) => {
                let for_target = Ask { audience: Some(target.url().to_owned()), ..ask.clone() };
                let reply = own.post(connector, client, exchange(&for_target, ID_JAG)).await?;
                if reply["issued_token_type"] != ID_JAG {
                    return Err(OAuthError::Unusable("the issuer gave no ID-JAG".to_owned()));
                }
                let grant = subject.check(Token::read(&reply)?, self.actor())?;
                let form =
                    ask.form([("grant_type", JWT_BEARER), ("assertion", grant.access.text())]);
                target.endpoint(connector).await?.post(connector, &target.client, form).await?
            }
        };
        subject.check(Token::read_bearer(&reply)?, self.actor())
    }
}

impl Subject {
    fn check(&self, token: Token, actor: &str) -> Result<Token, OAuthError> {
        let unusable =
            |why| Err(OAuthError::Unusable(format!("the issuer {why}, so it was not used")));
        if token.access.text() == self.token.text() {
            return unusable("gave the caller's own token back");
        }
        // Subjects may differ from one audience to the next, so only this much can be told.
        if token.access.claims()["sub"] == actor && self.token.claims()["sub"] != actor {
            return unusable("gave a token that names this agent in place of the caller");
        }
        match token.all_scopes().into_iter().find(|scope| !self.scopes.contains(scope)) {
            Some(scope) => Err(OAuthError::Widened(scope.chars().take(100).collect())),
            None => Ok(token),
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_URL_SAFE_NO_PAD;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_token_that_is_the_caller_s_own_or_loses_the_caller_or_is_wider_is_refused() {
        let jwt =
            |claims: Value| format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let own = jwt(json!({ "sub": "user" }));
        let subject = Subject { token: own.clone().into(), scopes: vec!["read".to_owned()] };
        let passes = |token: &str| {
            subject.check(Token::read(&json!({ "access_token": token })).unwrap(), "agent").is_ok()
        };
        assert!(passes("opaque") && passes(&jwt(json!({ "sub": "user", "scp": ["read"] }))));
        assert!(!passes(&own));
        assert!(!passes(&jwt(json!({ "sub": "agent" }))));
        assert!(!passes(&jwt(json!({ "sub": "user", "scp": ["read", "write"] }))));
    }
}
