//! The gRPC binding, in either version: its methods, frames and statuses, and its standard services.

pub(crate) mod framing;
#[cfg(feature = "server")]
pub mod health;
#[cfg(feature = "server")]
pub mod reflection;
pub mod resume;
mod rpc;
mod status;

pub use framing::{FrameDecoder, GrpcFrame};
pub use rpc::{Rpc, service};
pub use status::{NOT_FOUND, error_trailers, read_status, status_json};

pub use crate::protobuf::{MessageType, RpcMethod, RpcService};

/// The media type of requests and replies.
pub const MEDIA_TYPE: &str = "application/grpc";
