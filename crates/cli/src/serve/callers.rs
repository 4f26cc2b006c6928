//! Who may call, in words for the operator.

use duta::Policy;
use duta_config::SignInSummary;
use duta_config::file::{AuthTable, Config};

pub(super) struct Callers<'a> {
    auth: &'a AuthTable,
    pub(super) sign_in: SignInSummary<'a>,
}

impl<'a> Callers<'a> {
    pub(super) fn of(config: &'a Config) -> Self {
        Self { auth: &config.auth, sign_in: SignInSummary::of(config) }
    }

    pub(super) fn summary(&self) -> String {
        const PUBLIC: &str = "Anyone may call the public skills.";
        match (self.auth.public, &*self.sign_in.descriptions().join(", or ")) {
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
            _ if !self.sign_in.admits_others() => "this machine".to_owned(),
            _ if !self.sign_in.is_needed_for(policy) => "anyone".to_owned(),
            [] => "signed-in callers".to_owned(),
            scopes => format!("signed-in callers with the scope {}", scopes.join(" and ")),
        }
    }

    /// How `duta send` signs in, if it is by a key or a token.
    pub(super) fn flag(&self) -> Option<&'static str> {
        if self.auth.has_api_keys() || self.sign_in.descriptions().is_empty() {
            return Some(" --api-key \"$KEY\"");
        }
        self.auth.has_issuers().then_some(" --bearer \"$TOKEN\"")
    }
}
