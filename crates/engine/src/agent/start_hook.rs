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
    /// `agent` is the name that the agent is served under. An error stops the server's start.
    async fn start(&self, store: &Arc<dyn Store>, agent: &str) -> Result<(), String>;
}

/// Runs each hook of `profile` in turn, and stops at the first error.
pub async fn run_start_hooks(
    profile: &Profile,
    store: &Arc<dyn Store>,
    agent: &str,
) -> Result<(), String> {
    for hook in Vec::from_iter(profile.attached::<Arc<dyn StartHook>>()) {
        hook.start(store, agent).await?;
    }
    Ok(())
}
