//! The extension by which a gRPC stream resumes. gRPC has no place for an event's id, so the number
//! goes in the event's own metadata.

use serde_json::Value;

use crate::{Metadata, StreamResponse};

/// The extension's URI, which is also the key of the number.
pub const URI: &str = "urn:duta:ext:resume:v1";

/// Gives `event` its number.
pub fn set_number(event: &mut StreamResponse, number: u64) {
    metadata(event).insert(URI.to_owned(), Value::from(number).into());
}

/// Takes the number out of `event`, which is then as any other binding would have brought it.
pub fn take_number(event: &mut StreamResponse) -> Option<u64> {
    metadata(event).remove(URI)?.to().ok()
}

fn metadata(event: &mut StreamResponse) -> &mut Metadata {
    match event {
        StreamResponse::Task(task) => &mut task.metadata,
        StreamResponse::Message(message) => &mut message.metadata,
        StreamResponse::StatusUpdate(update) => &mut update.metadata,
        StreamResponse::ArtifactUpdate(update) => &mut update.metadata,
        StreamResponse::MessageUpdate(update) => &mut update.metadata,
        StreamResponse::Error(error) => &mut error.metadata,
    }
}
