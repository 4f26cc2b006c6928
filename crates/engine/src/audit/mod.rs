//! What goes into the audit trail. The store chains and signs it.

mod cause;
mod context;
mod gaps;
mod page;
mod refusals;
mod skills;

pub(crate) use cause::AuditCause;
pub(crate) use context::AuditContext;
pub use page::AuditPage;
pub(crate) use refusals::RefusalLimiter;
pub use refusals::RefusedCall;
pub(crate) use skills::AuditedSkills;
