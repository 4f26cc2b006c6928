//! Duta's one outbound connector.
//!
//! A URL that the operator or the user gave may lead anywhere. An untrusted URL, which a caller or a
//! remote document supplied, must lead to an address that is public or on the [`Egress`] list. That
//! is checked on the address that is dialled.

mod address;
mod connector;
mod dial;
mod egress;
mod error;
mod gzip;
mod hooks;
mod lookup;
mod meter;
mod pool;
mod proxy;
mod redirect;
mod request;
mod resolver;
mod response;
mod tls;

pub use address::{display_url, is_loopback, is_public_host};
pub use connector::{Connector, UrlSource};
pub use egress::{Egress, EgressRule, EgressRuleError};
pub use error::{NetError, NetErrorKind};
pub use hooks::ServerCheck;
pub use meter::{Meter, ReadMeter};
pub use pool::descriptor_limit;
pub use redirect::remove_query_pairs;
pub use request::Request;
pub use resolver::{HostAddresses, HostLookup};
pub use response::{ByteStream, FrameStream, Response};
