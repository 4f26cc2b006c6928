//! The users of a platform in front, which has signed them in.

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_types::{Error, ErrorKind};
use http::{HeaderMap, HeaderName};

use crate::SettingsError;

/// OpenID Connect allows a subject of 255 characters, and an email address is shorter.
const MAX_NAME_BYTES: usize = 512;

/// The header in which the platform names its user, if the operator has said.
#[derive(Clone, Debug)]
pub(crate) struct FrontPlatform(Option<HeaderName>);

impl FrontPlatform {
    pub(super) fn new(header: Option<&str>) -> Result<Self, SettingsError> {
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
