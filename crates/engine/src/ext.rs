//! Extension traits: the methods of the public types that are for Duta's own crates.
//!
//! The `duta` crate exports types such as [`Turn`](crate::Turn) but not these traits, so the methods
//! are no part of its API. Import them with `use duta_engine::ext::*`.

pub use crate::agent::outcome::OutcomeExt;
pub use crate::agent::plan::{IncomingExt, SourcePlan};
pub use crate::agent::policy::PolicyExt;
pub use crate::agent::profile::{ProfileExt, SkillProfileExt};
pub use crate::agent::released::ReleasedExt;
pub use crate::agent::source::{RelayTurn, SourceTurn};
pub use crate::agent::wrapper::{WrapperPlan, WrapperTurn};
pub use crate::caller::CallerExt;
pub use crate::limits::TaskLimitsExt;
