//! The timeouts of a connection that has no request in progress or whose reply is not being read, and
//! how much it would be missed.
//!
//! hyper's own header timeout also runs while a connection is idle. Ten seconds of that would close
//! connections under load balancers, which expect to keep them for a minute or more.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use duta_engine::HumanDuration;
use duta_types::{Error, ErrorJson, ErrorKind};
use futures_util::task::AtomicWaker;
use http::HeaderValue;
use http::header::CONNECTION;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use crate::Body;
use crate::body::Standing;
use crate::reply::Reply;

const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a full listener gives a connection for its first request, or its next after a refusal.
const NEW_FOR: Duration = Duration::from_millis(100);
/// A connection that was used more recently may well have its next request on the way.
const IN_USE_FOR: Duration = Duration::from_secs(2);
/// The largest size of an HTTP/2 ping in a TLS record. Pings do not keep a connection from being
/// idle.
const PING_BYTES: usize = 64;
/// The start of HTTP/2's preface, with which no HTTP/1 request begins.
const PREFACE: &[u8] = b"PRI ";
/// Up to this size, a copy and a `send` cost less than a `writev`, which goes through the kernel's
/// file layer.
const SMALL_WRITE: usize = 4096;

pub(super) struct Watchdog {
    header_timeout: Duration,
    state: Mutex<WatchdogState>,
    connection: AtomicWaker,
    /// How many more replies are to close their connections, unless they serve a caller who signed in.
    turnover: Arc<AtomicUsize>,
}

/// Why a connection is to end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CloseReason {
    Expired,
    /// An HTTP/2 connection is idle. Its client is told before it is closed, in case it is just
    /// sending a request.
    Idle,
    /// The server is stopping, or needs the connection's place once its requests are answered.
    Shutdown,
    /// The server needs the connection's place, or the memory of a reply that is not being read.
    Evicted,
}

/// The kinds of connection that a full listener closes, in the order in which it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Expendable {
    /// Nobody has signed in on it. It has no call, or a long one that did not end when asked to.
    Unsigned,
    /// Its last request was refused, and it has had no other since.
    Refused,
    /// Its caller has not used it for a while.
    Idle,
    InUse,
}

struct WatchdogState {
    requests: usize,
    /// When the present wait began.
    since: Instant,
    wait: Wait,
    /// In HTTP/2, bytes that arrive need not be the start of a request.
    multiplexed: bool,
    end: Option<CloseReason>,
    /// What the last reply showed, once there has been one.
    standing: Option<Standing>,
    /// Whether the next reply is to say that the connection then closes.
    is_closing: bool,
    /// The replies that hold much memory: the number of each, and when the client last took some of it.
    large_replies: Vec<(u64, Instant)>,
    replies: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    FirstByte,
    RestOfHeaders,
    NextRequest,
    /// The wait for the client to close an idle connection.
    ClientClose,
    /// The headers did not come in time.
    Overdue,
}

impl Watchdog {
    pub(super) fn new(header_timeout: Duration, turnover: Arc<AtomicUsize>) -> Self {
        let (since, wait) = (Instant::now(), Wait::FirstByte);
        let state = WatchdogState {
            requests: 0,
            since,
            wait,
            multiplexed: false,
            end: None,
            standing: None,
            is_closing: false,
            large_replies: Vec::new(),
            replies: 0,
        };
        Self { header_timeout, state: Mutex::new(state), connection: AtomicWaker::new(), turnover }
    }

    pub(super) fn watch<S: ConnectionStream>(self: &Arc<Self>, stream: S) -> WatchedStream<S> {
        // The wait starts again, since a TLS handshake may have come first.
        self.state.lock().since = Instant::now();
        WatchedStream { stream, watchdog: Arc::clone(self) }
    }

    /// A request's headers have arrived.
    pub(super) fn begin(self: &Arc<Self>) -> RequestGuard {
        let mut state = self.state.lock();
        state.requests += 1;
        state.wait = Wait::NextRequest;
        // The request has come just in time, so the connection is not closed after all.
        state.end.take_if(|end| *end == CloseReason::Expired);
        RequestGuard(Arc::clone(self))
    }

    pub(super) fn ended(&self) -> impl Future<Output = CloseReason> + Unpin {
        poll_fn(|context| {
            self.connection.register(context.waker());
            self.state.lock().end.take().map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Resolves if the connection is to give up its place, for one that has yet to speak HTTP.
    pub(super) fn evicted(&self) -> impl Future<Output = ()> + Unpin {
        poll_fn(|context| {
            self.connection.register(context.waker());
            let is_evicted = self.state.lock().end == Some(CloseReason::Evicted);
            if is_evicted { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    /// What kind of connection it is and since when, unless it has been asked to close.
    pub(super) fn rank(&self, now: Instant) -> Option<(Expendable, Instant)> {
        let state = self.state.lock();
        let (age, is_unused) = (now.duration_since(state.since), state.requests == 0);
        let kind = match state.standing {
            None | Some(Standing::Unsigned) if is_unused && age >= NEW_FOR => Expendable::Unsigned,
            Some(Standing::Unsigned) if state.is_closing && age >= IN_USE_FOR => {
                Expendable::Unsigned
            }
            Some(Standing::Refused) if is_unused && age >= NEW_FOR => Expendable::Refused,
            _ if is_unused && age >= IN_USE_FOR => Expendable::Idle,
            _ if state.is_closing => return None,
            _ => Expendable::InUse,
        };
        Some((kind, state.since))
    }

    /// Closes a connection of this `kind`. One that is in use is told so with its next reply, since
    /// closing it now could cross a request.
    pub(super) fn evict(&self, kind: Expendable) {
        let mut state = self.state.lock();
        let is_unused =
            kind == Expendable::Unsigned || (kind != Expendable::InUse && state.requests == 0);
        state.is_closing = true;
        if is_unused || state.multiplexed {
            state.end = Some(if is_unused { CloseReason::Evicted } else { CloseReason::Shutdown });
            self.connection.wake();
        }
    }

    /// Ends the connection if it has waited too long, or if its client has taken nothing of a large
    /// reply for `send_timeout`.
    pub(super) fn check(&self, now: Instant, send_timeout: Duration) {
        let mut state = self.state.lock();
        if state.large_replies.iter().any(|(_, taken)| now.duration_since(*taken) > send_timeout) {
            state.end = Some(CloseReason::Evicted);
            return self.connection.wake();
        }
        let limit =
            if state.wait == Wait::NextRequest { IDLE_TIMEOUT } else { self.header_timeout };
        if state.requests == 0 && now.duration_since(state.since) > limit {
            let (wait, end) = match state.wait {
                Wait::RestOfHeaders => (Wait::Overdue, CloseReason::Expired),
                Wait::NextRequest if state.multiplexed => (Wait::ClientClose, CloseReason::Idle),
                wait => (wait, CloseReason::Expired),
            };
            (state.wait, state.since, state.end) = (wait, now, Some(end));
            self.connection.wake();
        }
    }

    pub(super) fn shut_down(&self) {
        self.state.lock().end.get_or_insert(CloseReason::Shutdown);
        self.connection.wake();
    }

    fn received(&self, bytes: &[u8]) {
        let mut state = self.state.lock();
        if state.wait == Wait::FirstByte && bytes.starts_with(PREFACE) {
            (state.wait, state.multiplexed) = (Wait::NextRequest, true);
        } else if state.requests == 0
            && !state.multiplexed
            && matches!(state.wait, Wait::FirstByte | Wait::NextRequest)
        {
            (state.wait, state.since) = (Wait::RestOfHeaders, Instant::now());
        }
    }

    /// Restarts the idle time, since a reply's last bytes may leave long after its body was
    /// dropped.
    fn sent(&self, bytes: usize) {
        let mut state = self.state.lock();
        let is_ping = state.multiplexed && bytes <= PING_BYTES;
        if state.requests == 0 && state.wait == Wait::NextRequest && !is_ping {
            state.since = Instant::now();
        }
    }
}

/// Suspends the timeouts while a request is being answered.
pub(super) struct RequestGuard(Arc<Watchdog>);

impl RequestGuard {
    pub(super) fn during<B>(self, body: B) -> GuardedBody<B> {
        GuardedBody { body, _busy: self }
    }

    /// Notes what `reply` shows of its client, and watches how it is read.
    pub(super) fn replying(self, mut reply: Reply) -> http::Response<WatchedReply> {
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
pub(super) struct WatchedReply {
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

pub(super) struct GuardedBody<B> {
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

/// A connection, with or without TLS.
pub(super) trait ConnectionStream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> ConnectionStream for S {}

/// A socket that tells its watchdog when bytes pass.
pub(super) struct WatchedStream<S: ConnectionStream> {
    stream: S,
    watchdog: Arc<Watchdog>,
}

impl<S: ConnectionStream> AsyncRead for WatchedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        read.map_ok(|()| self.watchdog.received(buffer.filled()))
    }
}

impl<S: ConnectionStream> AsyncWrite for WatchedStream<S> {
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
        let stream = Pin::new(&mut self.stream);
        let written = match slices.iter().map(|slice| slice.len()).sum() {
            length @ ..=SMALL_WRITE => {
                let mut joined = Vec::with_capacity(length);
                slices.iter().for_each(|slice| joined.extend_from_slice(slice));
                stream.poll_write(context, &joined)
            }
            _ => stream.poll_write_vectored(context, slices),
        };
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

impl<S: ConnectionStream> Drop for WatchedStream<S> {
    /// Writes a 408 reply if the headers came too late. Without headers, hyper has no request to
    /// answer and there is no binding.
    fn drop(&mut self) {
        if self.watchdog.state.lock().wait != Wait::Overdue {
            return;
        }
        let limit = HumanDuration(self.watchdog.header_timeout);
        let message = format!("the headers did not arrive within {limit} (limits.header_timeout)");
        let body = Error::new(ErrorKind::RequestTimeout, message).to_http_json().to_string();
        let head =
            "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json";
        let reply = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let once = &mut Context::from_waker(Waker::noop());
        let _ = Pin::new(&mut self.stream).poll_write(once, reply.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

    fn end_after(watchdog: &Watchdog, time: Duration) -> Option<CloseReason> {
        watchdog.check(Instant::now() + time, Duration::MAX);
        watchdog.ended().now_or_never()
    }

    #[test]
    fn idle_http2_is_told_to_go_before_it_is_cut_even_if_it_never_made_a_request() {
        let watchdog = Watchdog::new(HEADER_TIMEOUT, Arc::default());
        watchdog.received(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        assert_eq!(end_after(&watchdog, HEADER_TIMEOUT * 2), None);
        assert_eq!(end_after(&watchdog, IDLE_TIMEOUT * 2), Some(CloseReason::Idle));
        assert_eq!(end_after(&watchdog, IDLE_TIMEOUT * 2 + HEADER_TIMEOUT / 2), None);
        assert_eq!(
            end_after(&watchdog, IDLE_TIMEOUT * 2 + HEADER_TIMEOUT * 2),
            Some(CloseReason::Expired)
        );
    }
}
