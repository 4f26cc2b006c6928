//! The checkout capability of the Universal Commerce Protocol (UCP), as of 2026-08-25. Nothing here
//! does I/O.
//!
//! The `ucp` source calls a merchant's REST service. It attaches a [`BusinessProfile`] to its agent's
//! profile, by which the server knows to serve that profile and to read UCP's A2A messages.

mod a2a;
mod business;
mod negotiation;
mod operation;

pub use a2a::{AGENT_HEADER, CHECKOUT_KEY, agent_header, read_action};
pub use business::{BusinessProfile, Endpoints, MerchantProfile};
pub use negotiation::{Negotiated, NegotiationError};
pub use operation::Operation;

/// The path of a business's profile, under its origin.
pub const PROFILE_PATH: &str = ".well-known/ucp";
/// The largest profile that is read. The specification wants at least 128 KiB to be accepted.
pub const MAX_PROFILE_BYTES: usize = 256 << 10;

const SERVICE: &str = "dev.ucp.shopping";
const CHECKOUT: &str = "dev.ucp.shopping.checkout";
