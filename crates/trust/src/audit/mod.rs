//! The audit trail's format, which `docs/reference/audit.md` describes. It is part of the stored format.
//!
//! Each writer has a chain. The [`Record`]s of one commit make a [`Link`], whose signed
//! [`Checkpoint`] holds their digest and the hash of the checkpoint before it.

mod erased;
mod export;
mod gap;
mod link;
mod record;
mod verify;
mod witness;

pub use erased::{caller_bytes, erase_records, is_erased};
pub use export::Export;
pub use gap::{Gap, LossReason};
pub use link::{Checkpoint, Hash, Link};
pub use record::{Filter, PURGE, Record, UNAUDITED};
pub use verify::{Flaw, Proof, Verifier};
pub use witness::{PeerCall, Recorder, Recording, Witness};
