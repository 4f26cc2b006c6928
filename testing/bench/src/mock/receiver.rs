//! A receiver of webhooks, which counts the tasks whose end it is told of.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use bytes::Bytes;
use memchr::memmem;

pub(crate) const PATH: &str = "/receiver";

static COMPLETED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn routes() -> Router {
    let receive = async |event: Bytes| {
        let is_end = memmem::find(&event, b"TASK_STATE_COMPLETED").is_some();
        COMPLETED.fetch_add(is_end.into(), Relaxed);
    };
    Router::new().route(PATH, post(receive).layer(DefaultBodyLimit::disable()))
}

pub(crate) fn completed() -> usize {
    COMPLETED.load(Relaxed)
}
