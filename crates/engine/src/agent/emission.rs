//! What a running agent sends to the writer of its task.

use duta_types::{Artifact, Json, Metadata, Money, Part};

/// Something that an agent shows while it works.
#[derive(Clone, Debug)]
pub(crate) enum Emission {
    Progress(StatusContent),
    AwaitingAuthorization(StatusContent),
    Artifact {
        artifact: Artifact,
        append: bool,
        last_chunk: bool,
    },
    Bookmark(Json),
    /// What is needed to follow the job that the turn has started elsewhere.
    Job(Json),
    /// What the agents that were called have cost so far.
    Delegated(Money),
    Protection(Protection),
    /// The turn has done nothing yet and waits for its source, or that wait is over.
    Queued(bool),
}

/// The content of a status message. With no parts, there is no message.
#[derive(Clone, Debug, Default)]
pub(crate) struct StatusContent {
    pub(crate) parts: Vec<Part>,
    pub(crate) metadata: Metadata,
}

impl From<Vec<Part>> for StatusContent {
    fn from(parts: Vec<Part>) -> Self {
        Self { parts, metadata: Metadata::default() }
    }
}

/// How far a turn is kept from being stopped. With any value but `None`, no replica cancels the
/// task, and that holds through pauses and restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protection {
    /// A cancel, the caller's deadline and `turn_timeout` all stop the turn.
    #[default]
    None,
    /// Only `turn_timeout` stops the turn, and it counts from now.
    FromCaller,
    /// Nothing stops the turn, so it must end by itself.
    Full,
    /// Like `Full`, for a turn that only waits, however long that takes. A server that shuts down
    /// leaves the turn at once, and no number of restarts fails it.
    Waiting,
}
