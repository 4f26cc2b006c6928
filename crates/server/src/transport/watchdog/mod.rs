//! The timeouts of a connection that has no request in progress or whose reply is not being read, and
//! how much it would be missed.
//!
//! hyper's own header timeout also runs while a connection is idle. Ten seconds of that would close
//! connections under load balancers, which expect to keep them for a minute or more.

mod request;
mod stream;

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Poll;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) use stream::ConnectionStream;

use crate::body::Standing;
use request::RequestGuard;
use stream::WatchedStream;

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
