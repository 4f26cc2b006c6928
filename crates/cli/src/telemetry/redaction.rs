//! Keeping every source's secrets out of what the process writes to stderr. A line may quote an
//! address, an error or a child's own stderr, so this is done where lines are written.

use std::sync::Arc;

use duta_trust::secrets::Redactor;
use parking_lot::RwLock;

static REDACTORS: RwLock<Vec<Arc<Redactor>>> = RwLock::new(Vec::new());

/// Hides what `redactor` knows, now or later, in all further lines.
pub(crate) fn register(redactor: &Arc<Redactor>) {
    REDACTORS.write().push(Arc::clone(redactor));
}

/// `text` with no source's secret in it.
pub(crate) fn redacted(text: String) -> String {
    REDACTORS.read().iter().fold(text, |text, redactor| redactor.text(&text).into_owned())
}
