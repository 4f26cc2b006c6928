//! The audit trail's format, which `docs/reference/audit.md` describes. It is part of the stored format.
//!
//! Each writer has a chain. The [`AuditRecord`]s of one commit make an [`AuditLink`], whose signed
//! [`Checkpoint`] holds their digest and the hash of the checkpoint before it.

mod erased;
mod export;
mod gap;
mod link;
mod outbound;
mod record;
mod verify;

pub use erased::{caller_bytes, erase_records, is_erased};
pub use export::ExportWriter;
pub use gap::{Gap, LossReason};
pub use link::{AuditLink, Checkpoint, Hash};
pub use outbound::{CallRecorder, OutboundAuditor, PeerCall, RecordFuture};
pub use record::{AuditFilter, AuditRecord, PURGE, UNAUDITED, short_id};
pub use verify::{AuditError, ExportVerifier, VerifiedExport};
