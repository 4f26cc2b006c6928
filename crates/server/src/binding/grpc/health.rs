//! The service `grpc.health.v1.Health`, which reports what `/ping` reports.

use std::time::Duration;

use duta_engine::Engine;
use duta_types::grpc::health::{ServingStatus, read_request, write_response};
use duta_types::{Error, ErrorKind, Version, VersionExt};
use futures_util::stream;
use tokio::sync::Semaphore;

use super::reader::{MessageReader, UNAUTHENTICATED_LIMIT};
use super::{response, version_of};
use crate::binding::{Exchange, RequestBody, Upload};
use crate::reply::Reply;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_WATCHERS: usize = 1000;

/// Watchers are not authenticated, so the limit on each caller's streams cannot bound them.
static WATCHERS: Semaphore = Semaphore::const_new(MAX_WATCHERS);

pub(super) async fn check(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    match asks_for_known_service(exchange, upload).await? {
        true => write_response(status(exchange.engine)).map(response::unary),
        false => Ok(response::not_found("there is no such service")),
    }
}

pub(super) async fn watch(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    let known = asks_for_known_service(exchange, upload).await?;
    let permit = WATCHERS.try_acquire().map_err(|_| {
        let message = format!("{MAX_WATCHERS} callers are watching already; use Check");
        Error::new(ErrorKind::LimitExceeded, message)
    })?;
    let start = (exchange.engine.clone(), None, permit);
    let changes = stream::unfold(start, move |(engine, last_sent, permit)| async move {
        loop {
            let current = if known { status(&engine) } else { ServingStatus::ServiceUnknown };
            if Some(current) != last_sent {
                return Some((write_response(current), (engine, Some(current), permit)));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    });
    Ok(response::streaming(changes, Version::V1_0))
}

/// An empty name asks about the whole server.
async fn asks_for_known_service(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<bool, Error> {
    let reader = MessageReader::new(exchange.head, UNAUTHENTICATED_LIMIT)?;
    let name = read_request(&reader.single(upload, exchange.state.limits.body_timeout).await?)?;
    let mut served = exchange.state.versions.iter();
    Ok(name.is_empty() || served.any(|version| Some(version.base()) == version_of(&name)))
}

fn status(engine: &Engine) -> ServingStatus {
    if engine.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing }
}
