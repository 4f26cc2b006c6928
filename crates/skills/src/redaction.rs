//! The redactors of all sources in this process, for text that belongs to no single task.
//!
//! A line of the log may quote an address, an error or a child's stderr, so the log is redacted
//! where its lines are written and not where they are made.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use duta_trust::secrets::Redactor;
use parking_lot::RwLock;

use crate::SourceError;

static REDACTORS: RwLock<Vec<Weak<Redactor>>> = RwLock::new(Vec::new());

/// Has [`redact`] hide what `redactor` knows, including what it learns later, for as long as it lives.
pub fn register(redactor: Redactor) -> Arc<Redactor> {
    let (redactor, mut all) = (Arc::new(redactor), REDACTORS.write());
    if all.len() == all.capacity() {
        all.retain(|known| known.strong_count() > 0);
    }
    all.push(Arc::downgrade(&redactor));
    redactor
}

/// Returns `text` without the secrets of any source that this process serves.
///
/// Cards, tasks and errors are redacted already. Events for `tracing` are not, so pass each line
/// through this function in the writer of your log.
pub fn redact(text: impl Into<String>) -> String {
    let live = Vec::from_iter(REDACTORS.read().iter().filter_map(Weak::upgrade));
    live.iter().fold(text.into(), |text, redactor| match redactor.text(&text) {
        Cow::Owned(redacted) => redacted,
        Cow::Borrowed(_) => text,
    })
}

/// Redacts the error of a source that fails to load. The source must call this while it still holds
/// its redactor.
pub fn redact_error(error: SourceError) -> SourceError {
    error.redacted()
}
