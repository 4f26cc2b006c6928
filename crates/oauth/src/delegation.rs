//! Trading a caller's token for one that is good at the next agent: RFC 8693, and ID-JAG.

use std::sync::Arc;

use async_trait::async_trait;
use duta_net::Connector;
use http::HeaderValue;
use secrecy::SecretString;

use crate::metadata::is_same_issuer;
use crate::{
    IssuedToken, IssuerAccount, OAuthError, SerializableSecret, TokenGrant, TokenParams,
    TokenSource,
};

const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";

/// How an agent gets tokens in its callers' names.
#[derive(Debug)]
pub struct Delegation {
    /// This agent's account at its callers' issuer.
    pub account: IssuerAccount,
    /// For ID-JAG, this agent's account at the next agent's issuer.
    pub target: Option<IssuerAccount>,
    /// What to ask for. If it lists scopes, no others are passed on.
    pub params: TokenParams,
}

/// The exchange of one caller's token.
#[derive(Debug)]
struct ExchangeGrant {
    delegation: Arc<Delegation>,
    subject: SubjectToken,
}

/// A caller's token, and those of its scopes that are passed on.
#[derive(Debug)]
struct SubjectToken {
    token: SerializableSecret,
    scopes: Vec<String>,
}

impl Delegation {
    /// Whether tokens are exchanged at `issuer`. A token from another issuer must not be sent there.
    pub fn trades_with(&self, issuer: &str) -> bool {
        is_same_issuer(self.account.url(), issuer)
    }

    /// What the agent is called in an `act` claim.
    pub fn actor(&self) -> &str {
        &self.account.client.id
    }

    /// Tokens for the holder of `token`. `None` if scopes are required and it has none of them.
    pub fn tokens(
        self: &Arc<Self>,
        token: &SecretString,
        scopes: &[String],
    ) -> Option<Arc<TokenSource>> {
        let allowed = &self.params.scopes;
        let scopes = scopes.iter().filter(|scope| allowed.is_empty() || allowed.contains(scope));
        let subject = SubjectToken {
            token: SerializableSecret(token.clone()),
            scopes: scopes.cloned().collect(),
        };
        (allowed.is_empty() || !subject.scopes.is_empty())
            .then(|| TokenSource::new(ExchangeGrant { delegation: Arc::clone(self), subject }))
    }
}

#[async_trait]
impl TokenGrant for ExchangeGrant {
    async fn fetch(
        &self,
        connector: &Connector,
        _: Option<&HeaderValue>,
    ) -> Result<IssuedToken, OAuthError> {
        let Self { delegation, subject } = self;
        let params = TokenParams { scopes: subject.scopes.clone(), ..delegation.params.clone() };
        let exchange = |params: &TokenParams, wanted| {
            params.form([
                ("grant_type", EXCHANGE),
                ("subject_token", subject.token.expose()),
                ("subject_token_type", ACCESS_TOKEN),
                ("requested_token_type", wanted),
            ])
        };
        let (own, client) =
            (delegation.account.endpoint(connector).await?, &delegation.account.client);
        let reply = match &delegation.target {
            None => own.post(connector, client, exchange(&params, ACCESS_TOKEN)).await?,
            Some(target) => {
                let for_target =
                    TokenParams { audience: Some(target.url().to_owned()), ..params.clone() };
                let reply = own.post(connector, client, exchange(&for_target, ID_JAG)).await?;
                if reply["issued_token_type"] != ID_JAG {
                    return Err(OAuthError::Unusable("the issuer gave no ID-JAG".to_owned()));
                }
                let grant = subject.check(IssuedToken::read(&reply)?, delegation.actor())?;
                let form =
                    params.form([("grant_type", JWT_BEARER), ("assertion", grant.access.expose())]);
                target.endpoint(connector).await?.post(connector, &target.client, form).await?
            }
        };
        subject.check(IssuedToken::read_bearer(&reply)?, delegation.actor())
    }
}

impl SubjectToken {
    /// Refuses an exchanged token that loses the caller, or grants more than the caller had.
    fn check(&self, token: IssuedToken, actor: &str) -> Result<IssuedToken, OAuthError> {
        let unusable =
            |why| Err(OAuthError::Unusable(format!("the issuer {why}, so it was not used")));
        if token.access.expose() == self.token.expose() {
            return unusable("gave the caller's own token back");
        }
        // Subjects may differ from one audience to the next, so only this much can be told.
        if token.access.unverified_claims()["sub"] == actor
            && self.token.unverified_claims()["sub"] != actor
        {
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
        let subject = SubjectToken { token: own.clone().into(), scopes: vec!["read".to_owned()] };
        let passes = |token: &str| {
            subject
                .check(IssuedToken::read(&json!({ "access_token": token })).unwrap(), "agent")
                .is_ok()
        };
        assert!(passes("opaque") && passes(&jwt(json!({ "sub": "user", "scp": ["read"] }))));
        assert!(!passes(&own));
        assert!(!passes(&jwt(json!({ "sub": "agent" }))));
        assert!(!passes(&jwt(json!({ "sub": "user", "scp": ["read", "write"] }))));
    }
}
