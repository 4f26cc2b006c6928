//! Ending a stream when its credential expires or is removed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use duta_engine::Caller;
use duta_types::{Error, ErrorKind};
use http::request::Parts;

use super::sign_in::{Credential, covers};
use super::{AccessMode, Authenticator};

/// Expiry is by the wall clock, which a timer does not follow when it is set or the machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Authenticator {
    /// Resolves once the request that signed `caller` in would no longer do so.
    pub(crate) fn when_credential_ends(
        self: &Arc<Self>,
        head: &Parts,
        caller: Caller,
    ) -> impl Future<Output = Error> + Send + Sync + 'static {
        let (authenticator, credential) = (Arc::clone(self), self.config().credential(head));
        let mut changes = self.shared.revision.0.subscribe();
        async move {
            loop {
                match authenticator.still_admits(credential.as_ref(), &caller) {
                    Ok(None) => drop(changes.changed().await),
                    Ok(Some(expires)) => {
                        let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
                        let _ =
                            tokio::time::timeout(left.min(LONGEST_WAIT), changes.changed()).await;
                    }
                    Err(why) => {
                        tracing::info!(caller = caller.name(), "a stream was ended: {why}");
                        let message = format!("the stream has ended, and its task goes on: {why}");
                        return Error::new(why.kind(), message);
                    }
                }
            }
        }
    }

    /// Checks that `credential` still signs `caller` in, and returns when it expires, if it does.
    fn still_admits(
        &self,
        credential: Option<&Credential>,
        caller: &Caller,
    ) -> Result<Option<SystemTime>, Error> {
        let config = self.config();
        let (now, expires) = match (&config.mode, credential) {
            (AccessMode::Local(one), _) => (one.clone(), None),
            (AccessMode::Front(front), _) if front.accepts(caller) => return Ok(None),
            (AccessMode::Public, None) if caller.is_anonymous() => return Ok(None),
            (_, None) => return Err(config.needs_sign_in()),
            (_, Some(credential)) => {
                let signed_in = config.verify(credential, || self.client_ca())?;
                (signed_in.caller, signed_in.expires)
            }
        };
        if covers(&now, caller) {
            return Ok(expires);
        }
        Err(Error::new(ErrorKind::Unauthenticated, "the credential no longer grants what it did"))
    }
}
