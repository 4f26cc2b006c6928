//! How a client writes a task's calls to other agents into the server's audit trail.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;

use duta_types::{Error, Operation, Trace};

/// Traces and audits the calls that are made for one task. It is made from a `&Turn`.
#[derive(Clone, Debug)]
pub struct OutboundAuditor {
    /// The trace context that the task's calls carry.
    pub trace: Trace,
    /// What writes the calls to the audit trail.
    pub recorder: Arc<dyn CallRecorder>,
}

/// Puts the calls that are made for one task in the audit trail.
pub trait CallRecorder: Debug + Send + Sync {
    /// Resolves once the step is on disk.
    fn record(&self, step: PeerCall<'_>) -> RecordFuture<'_>;
}

/// A record on its way to the disk.
pub type RecordFuture<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// A step of a call to another agent.
#[derive(Clone, Copy, Debug)]
pub struct PeerCall<'a> {
    /// The operation that is called.
    pub operation: Operation,
    /// The agent's origin.
    pub peer: &'a str,
    /// The fingerprint of its card.
    pub card: &'a str,
    /// Its id for the task, if that is known.
    pub task_id: &'a str,
    /// The trace context that the agent is sent.
    pub trace: Option<&'a Trace>,
    /// How far the call has got.
    pub outcome: &'a str,
}
