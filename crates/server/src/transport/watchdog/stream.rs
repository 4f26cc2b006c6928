//! Tells a connection's watchdog when bytes pass.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use duta_engine::HumanDuration;
use duta_types::{Error, ErrorJson, ErrorKind};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Wait, Watchdog};

/// Up to this size, a copy and a `send` cost less than a `writev`, which goes through the kernel's
/// file layer.
const SMALL_WRITE: usize = 4096;

/// A connection, with or without TLS.
pub(in crate::transport) trait ConnectionStream:
    AsyncRead + AsyncWrite + Unpin + Send + 'static
{
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> ConnectionStream for S {}

/// A socket that tells its watchdog when bytes pass.
pub(in crate::transport) struct WatchedStream<S: ConnectionStream> {
    pub(super) stream: S,
    pub(super) watchdog: Arc<Watchdog>,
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
