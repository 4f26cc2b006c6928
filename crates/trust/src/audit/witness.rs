//! Where a client and a store meet, so that a task's calls to other agents are on record.

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;

use duta_types::{Error, Operation, Trace};

/// A task that calls are made for. It is made from a `&Turn`.
#[derive(Clone, Debug)]
pub struct Witness {
    /// The place that its calls belong under.
    pub trace: Trace,
    /// What writes them down.
    pub recorder: Arc<dyn Recorder>,
}

/// Puts the calls that are made for one task in the audit trail.
pub trait Recorder: Debug + Send + Sync {
    /// Resolves once the step is on disk.
    fn record(&self, step: PeerCall<'_>) -> Recording<'_>;
}

/// A record on its way to the disk.
pub type Recording<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// A step of a call to another agent.
#[derive(Clone, Copy, Debug)]
pub struct PeerCall<'a> {
    /// What is asked of it.
    pub operation: Operation,
    /// Its origin.
    pub peer: &'a str,
    /// The fingerprint of its card.
    pub card: &'a str,
    /// Its id for the task, if that is known.
    pub task_id: &'a str,
    /// What it is sent.
    pub trace: Option<&'a Trace>,
    /// How far the call has got.
    pub outcome: &'a str,
}
