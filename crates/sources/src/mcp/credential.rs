//! Whose credential the requests of one connection carry.

use std::sync::Arc;

use duta_engine::Caller;
use parking_lot::Mutex;

use super::error::McpError;
use crate::credentials::{CallCredential, CredentialError, SourceCredentials};

pub(super) struct ConnectionCredential {
    source: Arc<SourceCredentials>,
    /// `None` for a connection that is no single caller's.
    caller: Option<Mutex<Caller>>,
}

impl ConnectionCredential {
    pub(super) fn new(source: &Arc<SourceCredentials>, caller: Option<Caller>) -> Self {
        Self { source: Arc::clone(source), caller: caller.map(Mutex::new) }
    }

    /// The credential for the next request. It is looked up each time, since it may have been renewed.
    pub(super) fn current(&self) -> Result<Arc<CallCredential>, McpError> {
        match &self.caller {
            Some(caller) => Ok(self.source.of(Some(&caller.lock()))?),
            None => Ok(self.source.shared()),
        }
    }

    /// Whether each caller has a credential of its own at the server.
    pub(super) fn is_per_caller(&self) -> bool {
        self.source.is_per_caller()
    }

    /// Notes the token that the connection's `caller` has now, since an earlier one may have expired.
    pub(super) fn refresh(&self, caller: &Caller) {
        self.caller.iter().for_each(|known| known.lock().clone_from(caller));
    }
}

impl From<CredentialError> for McpError {
    fn from(error: CredentialError) -> Self {
        Self::NoCredential(error.to_string())
    }
}
