//! Who may call, in words for the operator.

use duta::Policy;

use crate::config::{Auth, Config};

pub(super) struct Callers<'a> {
    auth: &'a Auth,
    /// Each credential that signs a caller in.
    ways: Vec<String>,
}

impl<'a> Callers<'a> {
    pub(super) fn of(config: &'a Config) -> Self {
        let (auth, keys) = (&config.auth, config.auth.api_keys.len());
        let key = (keys > 0).then(|| format!("an API key ({keys} configured)"));
        let tokens = auth.issuers.iter().map(|issuer| format!("a token from {}", issuer.url));
        let client_ca = config.tls.as_ref().and_then(|tls| tls.get_ref().client_ca.as_ref());
        let certificate = client_ca.map(|_| "a client certificate".to_owned());
        let signed = (!auth.signers.is_empty()).then(|| "a signed request".to_owned());
        let mut ways: Vec<_> =
            key.into_iter().chain(tokens).chain(signed).chain(certificate).collect();
        ways.dedup();
        Self { auth, ways }
    }

    pub(super) fn are_configured(&self) -> bool {
        self.auth.public || self.auth.front || !self.ways.is_empty()
    }

    pub(super) fn summary(&self) -> String {
        const PUBLIC: &str = "Anyone may call the public skills.";
        match (self.auth.public, &*self.ways.join(", or ")) {
            _ if self.auth.front => format!(
                "Whoever reaches this port may call every skill, since `auth.front` leaves sign-in \
                 to the platform in front. {}",
                match &self.auth.front_user_header {
                    Some(header) => format!("Its users are told apart by {header}."),
                    None => "Its users have no task lists and no safe repeats until \
                             `auth.front_user_header` names them."
                        .to_owned(),
                }
            ),
            (false, "") => {
                "Only programs on this machine may call, as this user, since no `auth` is configured.".to_owned()
            }
            (true, "") => format!("{PUBLIC} There is no API key or issuer, so nobody can sign in."),
            (true, ways) => format!("{PUBLIC} The others need {ways}."),
            (false, ways) => format!("Every call needs {ways}."),
        }
    }

    pub(super) fn who(&self, policy: &Policy) -> String {
        match policy.required_scopes() {
            _ if self.auth.front => "the platform's callers".to_owned(),
            _ if !self.are_configured() => "this machine".to_owned(),
            _ if !self.need_sign_in(policy) => "anyone".to_owned(),
            [] => "signed-in callers".to_owned(),
            scopes => format!("signed-in callers with the scope {}", scopes.join(" and ")),
        }
    }

    pub(super) fn need_sign_in(&self, policy: &Policy) -> bool {
        if self.auth.public { !policy.is_public() } else { !self.ways.is_empty() }
    }

    /// A warning, if a skill with one of these policies needs a sign-in that nobody can have.
    pub(super) fn dead_end<'p>(
        &self,
        mut skills: impl Iterator<Item = &'p (String, Policy)>,
    ) -> Option<String> {
        let has_no_way = self.ways.is_empty() && !self.auth.front;
        let (id, _) = skills.find(|(_, policy)| has_no_way && self.need_sign_in(policy))?;
        Some(format!(
            "nobody can call `{id}`, since it needs sign-in. Add a key with `duta key create`, or \
             open it to anyone: with --read-only for a command that changes nothing, or `public = true`"
        ))
    }

    /// How `duta send` signs in, if it is by a key or a token.
    pub(super) fn flag(&self) -> Option<&'static str> {
        if !self.auth.api_keys.is_empty() || self.ways.is_empty() {
            return Some(" --api-key \"$KEY\"");
        }
        (!self.auth.issuers.is_empty()).then_some(" --bearer \"$TOKEN\"")
    }
}
