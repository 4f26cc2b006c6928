//! Which tasks a caller may see: its own, if its credential has the scopes that they need.

use std::sync::Arc;

use duta_types::{Error, ErrorKind, Message};
use sha2::{Digest, Sha256};

use super::{AgentCall, Engine};
use crate::ext::*;
use crate::store::TaskHead;
use crate::{CONTEXT_ALIAS_PREFIX, Scopes, TaskId};

/// The most references that are looked up, since each costs a read of the store. A message with
/// more makes its task need all of the caller's scopes.
const MAX_REFERENCES: usize = 100;

impl Engine {
    pub(super) fn may_see(&self, call: &AgentCall, head: &TaskHead) -> bool {
        // Whoever knows the id of an anonymous task could as well ask with no credential.
        let needs_nothing = head.scopes.is_empty() || head.owner.is_anonymous();
        head.agent == call.agent
            && call.caller.may_see(&head.owner)
            && (needs_nothing || self.granted(call).is_none_or(|it| it.covers(&head.scopes)))
    }

    /// The scopes that the caller holds, to compare with a task's. `None` if the caller has every
    /// scope.
    pub(super) fn granted(&self, call: &AgentCall) -> Option<Scopes> {
        let granted = call.caller.granted()?;
        Some(self.0.format_1_scopes.with_marks(&call.agent, granted))
    }

    /// The scopes of the tasks that `message` refers to. The agent may read those tasks and repeat
    /// what it finds, so the task that it works on needs their scopes too.
    pub(super) async fn referenced_scopes(
        &self,
        call: &AgentCall,
        message: &Message,
    ) -> Result<Scopes, Error> {
        let mut scopes = Scopes::default();
        let Some(granted) = call.caller.granted().filter(|it| !it.is_empty()) else {
            return Ok(scopes);
        };
        if message.reference_task_ids.len() > MAX_REFERENCES {
            return Ok(granted);
        }
        for id in &message.reference_task_ids {
            match self.find_head(call, id).await {
                Ok(head) if head.owner.is_anonymous() => {}
                Ok(head) if head.scopes == head.scopes.unmarked() => scopes.extend(&head.scopes),
                // The scopes of a task from format 1 are unknown, but this caller has them all.
                Ok(_) => return Ok(granted),
                Err(error) if error.kind() == ErrorKind::TaskNotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(scopes)
    }

    /// An id for the agent to keep state under in place of `context`, if that context has tasks
    /// which the caller may not see. What the agent remembers of those tasks is then out of this
    /// turn's reach.
    pub(super) async fn context_alias(
        &self,
        call: &AgentCall,
        context: &str,
    ) -> Result<Option<Arc<str>>, Error> {
        let Some(granted) = self.granted(call) else { return Ok(None) };
        let (agent, owner) = (call.agent.clone(), call.caller.owner().clone());
        let opener = TaskId::parse(context).map(|id| id.key);
        let needed = self.0.store.context_scopes(agent, owner, context.to_owned(), opener).await?;
        let sees_all = needed.iter().all(|needed| granted.covers(needed));
        if sees_all && !context.starts_with(CONTEXT_ALIAS_PREFIX) {
            return Ok(None);
        }
        let names = serde_json::json!(["context alias", context, granted.unmarked()]);
        let digest = hex::encode(&Sha256::digest(names.to_string())[..24]);
        Ok(Some(format!("{CONTEXT_ALIAS_PREFIX}{digest}").into()))
    }
}
