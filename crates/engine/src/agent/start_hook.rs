//! Work that an agent does with the store before it is served.

use std::sync::Arc;

use async_trait::async_trait;

use super::Profile;
use crate::Store;
use crate::ext::*;

/// Runs once the store is open, and before any task is recovered or any message is taken.
///
/// An agent [attaches](ProfileExt::attach) it to its profile as an `Arc<dyn StartHook>`.
#[async_trait]
pub trait StartHook: Send + Sync {
    /// An error stops the server's start.
    async fn start(&self, context: &StartContext) -> Result<(), String>;
}

/// Where an agent is served.
#[derive(Clone)]
pub struct StartContext {
    /// The server's store.
    pub store: Arc<dyn Store>,
    /// The name that the agent is served under.
    pub agent: Arc<str>,
    /// The URL of the server's `/`, if that is known without a request.
    pub public_url: Option<String>,
    /// Whether there is an audit trail.
    pub is_audited: bool,
}

impl StartContext {
    /// Runs each hook of `profile` in turn, and stops at the first error.
    pub async fn run_hooks(&self, profile: &Profile) -> Result<(), String> {
        for hook in Vec::from_iter(profile.attached::<Arc<dyn StartHook>>()) {
            hook.start(self).await?;
        }
        Ok(())
    }
}
