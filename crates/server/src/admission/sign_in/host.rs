//! Callers whom the host application has authenticated, and hands in with their requests.

use duta_engine::Caller;
use duta_engine::ext::CallerExt;

use super::{SignInError, SignInMethod};

/// Stands for the issuer in such a caller's name. It is no URL, so no issuer of tokens has this name.
const ISSUER: &str = "host";
const MAX_NAME_BYTES: usize = 512;

/// A caller whom the application that mounts the [`Service`](crate::Service) has authenticated.
///
/// The application's middleware puts it in the request's extensions, where no client can put
/// anything. It counts only if [`Auth::host_callers`](crate::Auth::host_callers) is set, and then any
/// other credential of the request is ignored. If the application signs users in by cookies, it must
/// guard against cross-site requests itself.
#[derive(Clone, Debug)]
pub struct HostCaller {
    name: String,
    scopes: Vec<String>,
}

impl HostCaller {
    /// The caller `host#NAME`, with no scopes. Tasks belong to the name, so it must stay the same for
    /// one user and never pass to another.
    ///
    /// A request is refused unless the name has 1 to 512 bytes, no control character, and no space at
    /// either end.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), scopes: Vec::new() }
    }

    /// Grants these scopes.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }
}

pub(super) struct HostCallers {
    pub(super) is_enabled: bool,
}

impl HostCallers {
    pub(super) fn caller(&self, given: &HostCaller) -> Result<Caller, SignInError> {
        let HostCaller { name, scopes } = given;
        // A stream may outlast the option.
        if !self.is_enabled {
            let why = "the host application's callers are no longer accepted";
            return Err(SignInError::Invalid(why));
        }
        // The name goes into a header and an environment variable, and must come out of both the same.
        if !(1..=MAX_NAME_BYTES).contains(&name.len())
            || name.trim() != name
            || name.contains(char::is_control)
        {
            return Err(SignInError::Invalid(
                "the host application's name for the caller must have 1 to 512 bytes, no control \
                 character, and no space at either end",
            ));
        }
        Ok(Caller::issued(ISSUER, name, scopes.clone()))
    }
}

impl SignInMethod for HostCallers {
    fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    fn hint(&self) -> String {
        "the credential that its host application asks for".to_owned()
    }

    /// Only the host knows its users, so none of them counts as removed.
    fn still_accepts(&self, caller: &Caller) -> bool {
        caller.name().split_once('#').is_some_and(|(issuer, _)| issuer == ISSUER)
    }
}
