//! The ways in which a configuration lets callers sign in.

use duta_engine::Policy;

use crate::file::{AuthTable, Config};

/// The ways in which a configuration lets callers sign in.
pub struct SignInSummary<'a> {
    auth: &'a AuthTable,
    descriptions: Vec<String>,
}

impl<'a> SignInSummary<'a> {
    /// Finds them in `[auth]` and `[tls]`.
    pub fn of(config: &'a Config) -> Self {
        let (auth, keys) = (&config.auth, config.auth.api_keys.len());
        let key = (keys > 0).then(|| format!("an API key ({keys} configured)"));
        let tokens = auth.issuers.iter().map(|issuer| format!("a token from {}", issuer.url));
        let client_ca = config.tls.as_ref().and_then(|tls| tls.get_ref().client_ca.as_ref());
        let certificate = client_ca.map(|_| "a client certificate".to_owned());
        let signed = (!auth.signers.is_empty()).then(|| "a signed request".to_owned());
        let workloads =
            auth.trust_domains.iter().map(|it| format!("a workload identity of {}", it.id));
        let mut descriptions = Vec::from_iter(
            key.into_iter().chain(tokens).chain(workloads).chain(signed).chain(certificate),
        );
        descriptions.dedup();
        Self { auth, descriptions }
    }

    /// Each credential that signs a caller in, in words for the operator.
    pub fn descriptions(&self) -> &[String] {
        &self.descriptions
    }

    /// Whether the server admits anyone other than this user's programs on this machine.
    pub fn admits_others(&self) -> bool {
        self.auth.public || self.auth.front || !self.descriptions.is_empty()
    }

    /// Whether a caller must sign in to start work under `policy`.
    pub fn is_needed_for(&self, policy: &Policy) -> bool {
        if self.auth.public { !policy.is_public() } else { !self.descriptions.is_empty() }
    }
}
