//! Who gets in with no credential.

use duta_engine::Caller;
use duta_engine::ext::CallerExt;

use super::Auth;
use super::front::FrontPlatform;
use crate::SettingsError;

/// How a request that has no credential is treated.
#[derive(Clone, Debug)]
pub(crate) enum AccessMode {
    /// Nothing is configured, so this user's programs on this machine get in, as this one caller.
    Local(Caller),
    /// Whoever the platform in front has let through gets in.
    Front(FrontPlatform),
    /// Anyone gets in, as an anonymous caller.
    Public,
    /// The request is refused.
    Closed,
}

impl AccessMode {
    /// The mode that `auth` asks for. On a reload, `before` is the mode that was in force.
    pub(super) fn new(
        auth: &Auth,
        has_sign_in: bool,
        before: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        // Removing the last key must not open a running server to all of this machine.
        let was_local = before.is_none_or(|before| matches!(before, Self::Local(_)));
        Ok(match auth {
            Auth { front: true, .. } if has_sign_in || auth.public => {
                let why = "`auth.front` leaves sign-in to the platform in front, so it cannot go \
                           with `public`, API keys, issuers, signers, host callers or \
                           `tls.client_ca`";
                return Err(SettingsError::Auth(why.to_owned()));
            }
            Auth { front: true, .. } => {
                Self::Front(FrontPlatform::new(auth.front_user_header.as_deref())?)
            }
            Auth { front_user_header: Some(_), .. } => {
                let why = "`auth.front_user_header` needs `auth.front = true`, since anyone who \
                           reaches the port can send that header";
                return Err(SettingsError::Auth(why.to_owned()));
            }
            Auth { public: true, .. } => Self::Public,
            _ if was_local && !has_sign_in => Self::Local(Caller::local()),
            _ => Self::Closed,
        })
    }
}
