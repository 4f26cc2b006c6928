//! The end of a stream whose credential has expired, or has been removed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_types::{Error, ErrorKind};
use http::request::Parts;

use super::credential::Credential;
use super::{Gate, Mode};

/// Expiry is by the wall clock, which a timer does not follow when it is set or the machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Gate {
    /// Resolves once the request that signed `caller` in would no longer do so.
    pub(crate) fn lapse(
        self: &Arc<Self>,
        head: &Parts,
        caller: Caller,
    ) -> impl Future<Output = Error> + Send + Sync + 'static {
        let (gate, credential) = (Arc::clone(self), Credential::of(head, &self.roster()));
        let mut changes = self.revision.0.subscribe();
        async move {
            loop {
                match gate.still_admits(credential.as_ref(), &caller) {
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

    /// Until when, if that is known.
    fn still_admits(
        &self,
        credential: Option<&Credential>,
        caller: &Caller,
    ) -> Result<Option<SystemTime>, Error> {
        let roster = self.roster();
        let (now, expires) = match (&roster.mode, credential) {
            (Mode::Local(one), _) => (one.clone(), None),
            (Mode::Front(front), _) if front.lists(caller) => return Ok(None),
            (Mode::Public, None) if caller.is_anonymous() => return Ok(None),
            (_, None) => return Err(roster.needs_sign_in()),
            (_, Some(credential)) => {
                let identity = roster.identify(credential, || self.authorities())?;
                (identity.caller, identity.expires)
            }
        };
        if now.owner() == caller.owner() && caller.scopes().iter().all(|it| now.has_scope(it)) {
            return Ok(expires);
        }
        Err(Error::new(ErrorKind::Unauthenticated, "the credential no longer grants what it did"))
    }
}
