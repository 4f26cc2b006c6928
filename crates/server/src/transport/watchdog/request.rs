//! Tells a connection's watchdog that a request is in progress, and how its reply is being read.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use http::HeaderValue;
use http::header::CONNECTION;
use http_body::{Frame, SizeHint};
use tokio::time::Instant;

use super::Watchdog;
use crate::Body;
use crate::body::Standing;
use crate::reply::Reply;

/// Suspends the timeouts while a request is being answered.
pub(in crate::transport) struct RequestGuard(pub(super) Arc<Watchdog>);

impl RequestGuard {
    pub(in crate::transport) fn during<B>(self, body: B) -> GuardedBody<B> {
        GuardedBody { body, _busy: self }
    }

    /// Notes what `reply` shows of its client, and watches how it is read.
    pub(in crate::transport) fn replying(self, mut reply: Reply) -> http::Response<WatchedReply> {
        let number = {
            let mut state = self.0.state.lock();
            let standing = *state.standing.insert(reply.body().standing());
            let gives_way = || {
                let one_less = |count: usize| count.checked_sub(1);
                standing != Standing::SignedIn
                    && self.0.turnover.fetch_update(Relaxed, Relaxed, one_less).is_ok()
            };
            if !state.multiplexed && (state.is_closing || gives_way()) {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            state.replies += 1;
            state.replies
        };
        reply.map(|body| WatchedReply { body, busy: self, number, is_large: false })
    }
}

/// The body of a reply, which tells its watchdog when the client takes some of it.
pub(in crate::transport) struct WatchedReply {
    body: Body,
    busy: RequestGuard,
    number: u64,
    is_large: bool,
}

impl WatchedReply {
    fn set_large(&mut self, is_large: bool) {
        if std::mem::replace(&mut self.is_large, is_large) || is_large {
            let replies = &mut self.busy.0.state.lock().large_replies;
            replies.retain(|(number, _)| *number != self.number);
            replies.extend(is_large.then(|| (self.number, Instant::now())));
        }
    }
}

impl http_body::Body for WatchedReply {
    type Data = <Body as http_body::Body>::Data;
    type Error = <Body as http_body::Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let is_large = self.body.is_mid_chunk();
        self.set_large(is_large);
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for WatchedReply {
    fn drop(&mut self) {
        self.set_large(false);
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.requests -= 1;
        state.since = Instant::now();
    }
}

pub(in crate::transport) struct GuardedBody<B> {
    body: B,
    _busy: RequestGuard,
}

impl<B: http_body::Body + Unpin> http_body::Body for GuardedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
