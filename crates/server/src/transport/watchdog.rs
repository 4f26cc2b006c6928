//! The clocks of a connection that has no request in progress.
//!
//! hyper's own header timeout also runs while a connection is idle. Ten seconds of that would close
//! connections under load balancers, which expect to keep them for a minute or more.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use duta_engine::Span;
use duta_types::{Error, ErrorKind};
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep};

use crate::Body;

const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// An HTTP/2 ping in a TLS record. Pings do not keep a connection from being idle.
const PING_BYTES: usize = 64;

pub(super) struct Watchdog {
    header_timeout: Duration,
    state: Mutex<State>,
}

struct State {
    requests: usize,
    /// When the present wait began.
    since: Instant,
    wait: Wait,
    /// In HTTP/2, bytes that arrive need not be the start of a request.
    multiplexed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    FirstByte,
    RestOfHeaders,
    NextRequest,
    /// The headers did not come in time.
    Overdue,
}

impl Watchdog {
    pub(super) fn new(header_timeout: Duration) -> Arc<Self> {
        let state =
            State { requests: 0, since: Instant::now(), wait: Wait::FirstByte, multiplexed: false };
        Arc::new(Self { header_timeout, state: Mutex::new(state) })
    }

    pub(super) fn watch<S: Socket>(self: &Arc<Self>, stream: S) -> Watched<S> {
        Watched { stream, watchdog: Arc::clone(self) }
    }

    /// A request's headers have arrived.
    pub(super) fn begin(self: &Arc<Self>, multiplexed: bool) -> Busy {
        let mut state = self.state.lock();
        state.requests += 1;
        (state.wait, state.multiplexed) = (Wait::NextRequest, multiplexed);
        Busy(Arc::clone(self))
    }

    /// Resolves when the connection has waited too long.
    pub(super) async fn expired(&self) {
        while let Some(left) = self.time_left() {
            // A wait for headers may begin at any moment, and must not be overslept.
            sleep(left.min(self.header_timeout)).await;
        }
    }

    fn time_left(&self) -> Option<Duration> {
        let mut state = self.state.lock();
        let limit = match state.wait {
            _ if state.requests > 0 => return Some(Duration::MAX),
            Wait::NextRequest => IDLE_TIMEOUT,
            _ => self.header_timeout,
        };
        let left = limit.checked_sub(state.since.elapsed());
        if left.is_none() && state.wait == Wait::RestOfHeaders {
            state.wait = Wait::Overdue;
        }
        left
    }

    fn received(&self) {
        let mut state = self.state.lock();
        if state.requests == 0
            && !state.multiplexed
            && matches!(state.wait, Wait::FirstByte | Wait::NextRequest)
        {
            (state.wait, state.since) = (Wait::RestOfHeaders, Instant::now());
        }
    }

    /// A reply's last bytes may leave long after its body was dropped.
    fn sent(&self, bytes: usize) {
        let mut state = self.state.lock();
        let is_ping = state.multiplexed && bytes <= PING_BYTES;
        if state.requests == 0 && state.wait == Wait::NextRequest && !is_ping {
            state.since = Instant::now();
        }
    }
}

/// Keeps the clocks stopped while a request is being answered.
pub(super) struct Busy(Arc<Watchdog>);

impl Busy {
    pub(super) fn until_sent(self, body: Body) -> BusyBody {
        BusyBody { body, _busy: self }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.requests -= 1;
        state.since = Instant::now();
    }
}

pub(super) struct BusyBody {
    body: Body,
    _busy: Busy,
}

impl http_body::Body for BusyBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A connection, with or without TLS.
pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for S {}

/// A socket that tells its watchdog when bytes pass.
pub(super) struct Watched<S: Socket> {
    stream: S,
    watchdog: Arc<Watchdog>,
}

impl<S: Socket> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer).map_ok(|()| self.watchdog.received())
    }
}

impl<S: Socket> AsyncWrite for Watched<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        written.map(|written| written.inspect(|bytes| self.watchdog.sent(*bytes)))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl<S: Socket> Drop for Watched<S> {
    /// Says why the connection closes. With no headers there is no binding, nor a request for hyper to answer.
    fn drop(&mut self) {
        if self.watchdog.state.lock().wait != Wait::Overdue {
            return;
        }
        let limit = Span(self.watchdog.header_timeout);
        let message = format!("the headers did not arrive within {limit} (limits.header_timeout)");
        let body = Error::new(ErrorKind::RequestTimeout, message).to_http_json().to_string();
        let head =
            "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json";
        let reply = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let once = &mut Context::from_waker(Waker::noop());
        let _ = Pin::new(&mut self.stream).poll_write(once, reply.as_bytes());
    }
}
