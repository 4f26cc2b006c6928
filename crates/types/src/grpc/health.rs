//! The messages of `grpc.health.v1`.
//!
//! They are `tonic-health`'s, but its service is not used. That service answers a `Watch` of an
//! unknown name with `NOT_FOUND`, where the protocol asks for a stream that says `SERVICE_UNKNOWN`.

use prost::Message;
pub use tonic_health::pb::health_check_response::ServingStatus;
pub use tonic_health::pb::health_server::SERVICE_NAME;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::framing::write_frame;
use crate::Error;
use crate::protobuf::undecodable;

/// Returns the name of the service that a request asks about. An empty name means the whole server.
pub fn read_request(message: &[u8]) -> Result<String, Error> {
    Ok(HealthCheckRequest::decode(message).map_err(undecodable)?.service)
}

/// Returns the frame of a response.
pub fn write_response(status: ServingStatus) -> Result<Vec<u8>, Error> {
    let mut frame = Vec::new();
    write_frame(&mut frame, &HealthCheckResponse { status: status.into() }).map(|()| frame)
}
