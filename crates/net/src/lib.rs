//! Duta's one outbound connector.
//!
//! An address that the operator or the user typed is trusted. One that a caller or a remote document
//! supplied must be public or on the [`Egress`] list, and that is checked on the address dialled.

mod address;
mod connector;
mod egress;
mod error;
mod pool;
mod proxy;
mod redirect;
mod request;
mod response;

pub use address::{is_loopback, is_public_host};
pub use connector::{Connector, Trust};
pub use egress::{Egress, EgressRule, EgressRuleError};
pub use error::{NetError, NetErrorKind};
pub use pool::{Found, Lookup};
pub use redirect::remove_query_pairs;
pub use request::Request;
pub use response::{ByteStream, FrameStream, Response};
