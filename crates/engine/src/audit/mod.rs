//! What goes into the audit trail. The store chains and signs it.

mod cause;
mod gaps;
mod page;
mod refusals;
mod scope;
mod skills;

pub(crate) use cause::AuditCause;
pub use page::AuditPage;
pub(crate) use refusals::RefusalLimiter;
pub use refusals::RefusedCall;
pub(crate) use scope::AuditScope;
pub(crate) use skills::AuditedSkills;
