//! What goes into the audit trail. The store chains and signs it.

mod browse;
mod cause;
mod gaps;
mod refusals;
mod skills;
mod witness;

pub use browse::AuditPage;
pub(crate) use cause::Cause;
pub use refusals::Refusal;
pub(crate) use refusals::Refusals;
pub(crate) use skills::AuditedSkills;
pub(crate) use witness::Errand;
