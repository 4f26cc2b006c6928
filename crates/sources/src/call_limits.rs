//! The `max_calls` and `timeout` of a source.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::overload::{Bulkhead, SourceRoute};
use duta_skills::{LoadContext, SourceError, source_name};

/// What the operator has set for the calls of one source.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallLimits {
    pub(crate) max_calls: Option<usize>,
    pub(crate) timeout: Option<Duration>,
}

impl CallLimits {
    /// The bulkhead of a source of this `kind` at this `address`, which is being loaded.
    pub(crate) fn route(
        self,
        kind: &str,
        address: String,
        context: &LoadContext,
    ) -> Result<SourceRoute, SourceError> {
        if self.max_calls == Some(0) || self.timeout.is_some_and(|time| time.is_zero()) {
            return Err(SourceError::Setting(
                "`max_calls` and `timeout` must be above zero".to_owned(),
            ));
        }
        let commands = (kind == "exec").then(|| context.command_slots.clone());
        let bulkhead = Arc::new(Bulkhead::new(
            source_name(kind, context.position),
            address,
            self.max_calls,
            commands,
        ));
        Ok(SourceRoute { bulkhead, timeout: self.timeout, is_reserved: false })
    }
}
