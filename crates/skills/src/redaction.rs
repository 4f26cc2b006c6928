//! The redactors of all sources in this process, for text that belongs to no single task.
//!
//! A line of the log may quote an address, an error or a child's stderr, so the log is redacted
//! where its lines are written and not where they are made.

use std::sync::Arc;

use duta_trust::secrets::{Redactor, Secrets};
use parking_lot::RwLock;

static REDACTORS: RwLock<Vec<Arc<Redactor>>> = RwLock::new(Vec::new());

/// Makes the redactor of a source. [`redact`] hides what it knows, including what it learns later.
pub fn register(secrets: &Secrets) -> Arc<Redactor> {
    let redactor = Arc::new(secrets.redactor());
    REDACTORS.write().push(Arc::clone(&redactor));
    redactor
}

/// Returns `text` without the secrets of any source that this process has loaded.
///
/// Cards, tasks and errors are redacted already. Events for `tracing` are not, so pass each line
/// through this function in the writer of your log.
pub fn redact(text: impl Into<String>) -> String {
    REDACTORS.read().iter().fold(text.into(), |text, redactor| redactor.text(&text).into_owned())
}
