//! Who gets in with no credential, such as the users whom a platform in front has signed in.

use duta_engine::Caller;
use duta_engine::ext::CallerExt;
use duta_types::{Error, ErrorKind};
use http::{HeaderMap, HeaderName};

use super::Auth;
use crate::SettingsError;

/// OpenID Connect allows a subject of 255 characters, and an email address is shorter.
const MAX_NAME_BYTES: usize = 512;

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

/// The header in which the platform names its user, if the operator has said.
#[derive(Clone, Debug)]
pub(crate) struct FrontPlatform(Option<HeaderName>);

impl FrontPlatform {
    fn new(header: Option<&str>) -> Result<Self, SettingsError> {
        let why = "`auth.front_user_header` must be a header's name, like \"X-Forwarded-User\"";
        let header = header.map(HeaderName::try_from).transpose();
        header.map(Self).map_err(|_| SettingsError::Auth(why.to_owned()))
    }

    /// The user that the platform names, or else the one caller that stands for all the others.
    pub(super) fn caller(&self, headers: &HeaderMap) -> Result<Caller, Error> {
        let Some(header) = &self.0 else { return Ok(Caller::front()) };
        let mut values = headers.get_all(header).iter();
        let name = values.next().map_or(Ok(""), |value| str::from_utf8(value.as_bytes()));
        let is_fit = |name: &&str| name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control);
        // A second header may be the user's own, which the platform has failed to remove.
        match name.ok().filter(is_fit).filter(|_| values.next().is_none()) {
            Some("") => Ok(Caller::front()),
            Some(name) => Ok(Caller::front_user(name)),
            None => Err(Error::new(
                ErrorKind::Unauthenticated,
                format!("{header} must come once, with text of at most {MAX_NAME_BYTES} bytes"),
            )),
        }
    }

    /// Whether the platform could let `caller` in.
    pub(super) fn accepts(&self, caller: &Caller) -> bool {
        caller.is_behind_front() && (self.0.is_some() || caller.is_shared())
    }
}
