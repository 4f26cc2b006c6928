//! What may stop a turn whose work must not be left half done.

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
