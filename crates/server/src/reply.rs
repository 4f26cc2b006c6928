//! HTTP responses and their body.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use duta_types::{Error, ErrorJson, ErrorKind};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::header::{CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};

pub(crate) const JSON: &str = "application/json";

pub(crate) type Reply = http::Response<Body>;

/// The body of a response: whole, or a stream of events.
pub struct Body(BodyContent);

enum BodyContent {
    Whole(Bytes),
    Streamed(BoxStream<'static, Frame<Bytes>>),
}

pub(crate) fn whole(media_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    typed(media_type, BodyContent::Whole(bytes.into()))
}

pub(crate) fn json(status: StatusCode, bytes: impl Into<Bytes>) -> Reply {
    let mut reply = whole(JSON, bytes);
    *reply.status_mut() = status;
    reply
}

/// Chunks of data, and perhaps trailers after them.
pub(crate) fn framed(media_type: &'static str, frames: BoxStream<'static, Frame<Bytes>>) -> Reply {
    typed(media_type, BodyContent::Streamed(frames))
}

fn typed(media_type: &'static str, content: BodyContent) -> Reply {
    let mut reply = Reply::new(Body(content));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}

/// An error in the shape of HTTP+JSON, which also serves where a request has no binding.
pub(crate) fn error(media_type: &'static str, error: &Error) -> Reply {
    refusing(whole(media_type, error.to_http_json().to_string()), error)
}

/// Gives `reply` the status and headers that HTTP has for `error`.
pub(crate) fn refusing(mut reply: Reply, error: &Error) -> Reply {
    let status = StatusCode::from_u16(error.kind().http_status());
    *reply.status_mut() = status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if let Some(wait) = error.retry_after() {
        reply.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
    }
    // The challenge depends on the request, so the service adds it.
    if matches!(error.kind(), ErrorKind::Unauthenticated | ErrorKind::PermissionDenied) {
        reply.extensions_mut().insert(error.clone());
    }
    reply
}

impl Body {
    /// Its bytes, unless it streams.
    pub(crate) fn whole_mut(&mut self) -> Option<&mut Bytes> {
        match &mut self.0 {
            BodyContent::Whole(bytes) => Some(bytes),
            BodyContent::Streamed(_) => None,
        }
    }

    /// Keeps `guard` alive for as long as the body streams.
    pub(crate) fn hold(&mut self, guard: impl Send + 'static) {
        if let BodyContent::Streamed(frames) = &mut self.0 {
            let rest = std::mem::replace(frames, stream::empty().boxed());
            *frames = rest
                .inspect(move |_| {
                    let _held = &guard;
                })
                .boxed();
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match &mut self.0 {
            BodyContent::Whole(bytes) => Poll::Ready(
                Some(std::mem::take(bytes)).filter(|all| !all.is_empty()).map(Frame::data),
            ),
            BodyContent::Streamed(frames) => frames.poll_next_unpin(context),
        };
        next.map(|frame| frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, BodyContent::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            BodyContent::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            BodyContent::Streamed(_) => SizeHint::new(),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
