//! gRPC, in each version of A2A, with the health and reflection services.

mod call;
mod health;
mod reader;
mod reflection;
mod response;

use duta_types::grpc::{self, Rpc};
use duta_types::{Error, ErrorKind, Version};
use http::header::CONTENT_TYPE;

use super::{Exchange, RequestBody, Upload, header};
use crate::reply::{self, JSON, Reply};

pub(super) async fn serve(
    exchange: Exchange<'_>,
    service: &str,
    method: &str,
    upload: Upload<impl RequestBody>,
) -> Reply {
    let version = version_of(service);
    if let Err(error) = check_transport(exchange, version.is_some()) {
        return reply::error(JSON, &error);
    }
    let answered = match version.and_then(|version| Rpc::named(method, version)) {
        Some(rpc) => {
            exchange.report.lock().operation = Some(rpc.operation);
            call::serve(exchange, rpc, upload).await.inspect_err(|error| exchange.refused(error))
        }
        None => serve_unauthenticated(exchange, service, method, upload).await,
    };
    answered
        .unwrap_or_else(|error| response::trailers_only(&error, version.unwrap_or(Version::V1_0)))
}

/// The version whose service this is.
pub(super) fn version_of(service: &str) -> Option<Version> {
    [Version::V1_0, Version::V0_3].into_iter().find(|it| grpc::service(*it).name == service)
}

/// Serves health and reflection, which need no credentials, like `/ping` and the card.
async fn serve_unauthenticated(
    exchange: Exchange<'_>,
    service: &str,
    method: &str,
    upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    exchange.state.authenticator.guard(exchange.head, exchange.peer)?;
    let is_health = service == grpc::health::SERVICE_NAME;
    let is_reflection = grpc::reflection::SERVICE_NAMES.contains(&service);
    match method {
        "Check" if is_health => health::check(exchange, upload).await,
        "Watch" if is_health => health::watch(exchange, upload).await,
        "ServerReflectionInfo" if is_reflection => reflection::serve(exchange, upload),
        _ => Err(Error::new(ErrorKind::MethodNotFound, format!("there is no {service}/{method}"))),
    }
}

/// A request that fails this check is not from a gRPC client, and its sender would take the 200 of
/// a gRPC error for success. So it gets an HTTP error.
fn check_transport(exchange: Exchange<'_>, is_a2a: bool) -> Result<(), Error> {
    let stated = header(exchange.head, CONTENT_TYPE).unwrap_or_default();
    let essence = duta_types::essence(&stated).to_ascii_lowercase();
    let (kind, why) = match essence.strip_prefix(grpc::MEDIA_TYPE) {
        Some("" | "+proto") if exchange.head.version == http::Version::HTTP_2 => return Ok(()),
        Some("" | "+proto") => (ErrorKind::InvalidRequest, "gRPC needs HTTP/2, all the way here"),
        None if !is_a2a => (ErrorKind::MethodNotFound, "nothing is at this path"),
        _ => (ErrorKind::UnsupportedMediaType, "this path takes only application/grpc"),
    };
    Err(Error::new(kind, why))
}
