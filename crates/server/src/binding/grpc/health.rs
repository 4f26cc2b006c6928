//! `grpc.health.v1`, which says what `/ping` says.

use std::time::Duration;

use duta_engine::Engine;
use duta_types::grpc::{self, write_frame};
use duta_types::protobuf::messages::health::{HealthCheckRequest, HealthCheckResponse};
use duta_types::{Error, ErrorKind, Version};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::answer;
use super::incoming::{Incoming, NAMES};
use crate::binding::{Exchange, RequestBody, Upload};
use crate::reply::Reply;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const MAX_WATCHERS: usize = 1000;

/// A watcher has no caller whose streams it could count among.
static WATCHERS: Semaphore = Semaphore::const_new(MAX_WATCHERS);

pub(super) async fn check(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    match asks_for_known_service(exchange, upload).await? {
        true => response(status(exchange.engine)).map(answer::whole),
        false => Ok(answer::unknown("there is no such service")),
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
    let start = (exchange.engine.clone(), "", permit);
    let changes = stream::unfold(start, move |(engine, told, permit)| async move {
        loop {
            let now = if known { status(&engine) } else { "SERVICE_UNKNOWN" };
            if now != told {
                return Some((response(now), (engine, now, permit)));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    });
    Ok(answer::streamed(changes, Version::V1_0))
}

/// No name stands for the whole server.
async fn asks_for_known_service(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<bool, Error> {
    let incoming = Incoming::new(exchange.head, NAMES)?;
    let message = incoming.single(upload, exchange.state.limits.body_timeout).await?;
    let request: Value = HealthCheckRequest.decode(&message)?;
    let name = request["service"].as_str().unwrap_or_default();
    let mut served = exchange.state.versions.iter().copied().map(grpc::service);
    Ok(name.is_empty() || served.any(|file| file.serves(name)))
}

fn status(engine: &Engine) -> &'static str {
    if engine.is_ready() { "SERVING" } else { "NOT_SERVING" }
}

fn response(status: &str) -> Result<Vec<u8>, Error> {
    write_frame(&HealthCheckResponse, &json!({ "status": status }))
}
