//! Keeps one caller, or one source, from taking what the others need.
//!
//! Each scarce thing is a [`FairQueue`]: the bytes in memory, the calls to a source, the commands
//! that run, and the file descriptors. The server keeps its connections and its time in two more.
//! A turn takes them in one order, so nothing waits in a circle: a source's slot, then a command's,
//! then descriptors. Memory is taken at any time, and has [its own way](MemoryBudget) to make sure
//! that somebody can always go on.

mod bulkhead;
mod capacity;
mod fair_queue;
mod health;
mod memory;
mod meter;
mod offload;
mod source_call;

pub(crate) use bulkhead::Bulkheads;
pub use bulkhead::{Bulkhead, SourceLoad, SourceName, SourceRoute};
pub(crate) use capacity::{DescriptorUser, descriptors};
pub use capacity::{admin_connections, default_max_connections, descriptor_load};
pub use fair_queue::{Backlog, FairQueue, QueueLoad, Share, Ticket};
pub use health::SourceSignal;
pub(crate) use memory::{FIRST_READ, weight_of};
pub use memory::{MemoryBudget, Reservation, UnsentChunks};
pub(crate) use meter::TurnMeter;
pub use offload::{Offload, offload_if_large};
pub use source_call::Slot;
pub(crate) use source_call::SourceCall;
