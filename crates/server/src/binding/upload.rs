//! A request's body, read within its limits.

use std::error::Error as StdError;
use std::time::Duration;

use bytes::Bytes;
use duta_engine::overload::{Reservation, offload_if_large};
use duta_engine::{Caller, HumanDuration, HumanSize};
use duta_trust::http_signature::check_digest;
use duta_types::{Error, ErrorKind};
use http::HeaderMap;
use http::header::EXPECT;
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::RequestLimits;

/// No call but a message needs a larger body than this.
const SMALL_BYTES: usize = 16 << 10;
/// How long the rest of a refused body is read and thrown away.
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// A body that the service can read, such as hyper's or axum's.
pub trait RequestBody:
    http_body::Body<Data = Bytes, Error: Into<Box<dyn StdError + Send + Sync>> + Send>
    + Unpin
    + Send
    + 'static
{
}

impl<B> RequestBody for B where
    B: http_body::Body<Data = Bytes, Error: Into<Box<dyn StdError + Send + Sync>> + Send>
        + Unpin
        + Send
        + 'static
{
}

/// How large a body may be, and the key under `[limits]` that says so, if one does.
#[derive(Clone, Copy)]
pub(super) struct BodyLimit {
    pub(super) bytes: usize,
    pub(super) key: Option<&'static str>,
}

impl BodyLimit {
    pub(super) fn of(limits: &RequestLimits, caller: &Caller) -> Self {
        match caller.is_anonymous() && limits.max_anonymous_body < limits.max_body {
            true => Self { bytes: limits.max_anonymous_body, key: Some("max_anonymous_body") },
            false => Self { bytes: limits.max_body, key: Some("max_body") },
        }
    }

    pub(super) fn exceeded(self) -> Error {
        let key = self.key.map(|key| format!(" (limits.{key})")).unwrap_or_default();
        let message = format!("the body is larger than {}{key}", HumanSize(self.bytes));
        Error::new(ErrorKind::TooLarge, message)
    }
}

pub(crate) struct Upload<B: RequestBody> {
    /// `None` once no more of the body will come.
    body: Option<B>,
    /// The client has sent `Expect`, and holds the body back until it is asked for it.
    expects_continue: bool,
    /// The headers of a signed request.
    signed: Option<Box<HeaderMap>>,
    memory: Option<Reservation>,
}

impl<B: RequestBody> Upload<B> {
    pub(crate) fn new(body: B, headers: &HeaderMap) -> Self {
        Self {
            body: Some(body).filter(|body| !body.is_end_stream()),
            expects_continue: headers.contains_key(EXPECT),
            signed: None,
            memory: None,
        }
    }

    /// Requires the body to match the digest in the signed `headers`.
    pub(super) fn require_digest(&mut self, headers: &HeaderMap) {
        self.signed = Some(headers.clone().into());
    }

    /// Has the body wait for room in `memory` before it is read.
    pub(super) fn count_against(&mut self, memory: Reservation) {
        self.memory = Some(memory);
    }

    pub(super) fn memory(&self) -> Option<&Reservation> {
        self.memory.as_ref()
    }

    /// Whether its stated length is more than any call but a message needs.
    pub(super) fn is_large(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.size_hint().lower() > SMALL_BYTES as u64)
    }

    pub(super) async fn read(mut self, limit: BodyLimit, time: Duration) -> Result<Bytes, Error> {
        let body = self.collect(limit, time).await?;
        let is_bound =
            |headers: &&HeaderMap| !body.is_empty() || headers.contains_key("content-digest");
        if let Some(headers) = self.signed.as_deref().filter(is_bound) {
            check_digest(headers, &body)
                .map_err(|why| Error::new(ErrorKind::Unauthenticated, why.to_string()))?;
        }
        Ok(body)
    }

    async fn collect(&mut self, limit: BodyLimit, time: Duration) -> Result<Bytes, Error> {
        let Some(body) = &mut self.body else { return Ok(Bytes::new()) };
        let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let make_room = async |read: usize| match &self.memory {
            _ if read > limit.bytes => Err(limit.exceeded()),
            // Bodies that each took room bit by bit could fill it, and none of them end.
            Some(memory) if read > stated.max(SMALL_BYTES) => memory.try_cover(limit.bytes).await,
            Some(memory) => memory.try_cover(read).await,
            None => Ok(()),
        };
        make_room(stated).await?;
        self.expects_continue = false;
        let read_all = async {
            let (mut chunks, mut read) = (Vec::new(), 0);
            while let Some(frame) = body.frame().await {
                let Ok(frame) = frame else {
                    return Err(Error::new(
                        ErrorKind::InvalidRequest,
                        "the body was cut short or badly framed",
                    ));
                };
                let Ok(chunk) = frame.into_data() else { continue };
                read += chunk.len();
                make_room(read).await?;
                chunks.push(chunk);
            }
            Ok((chunks, read))
        };
        let Ok(read) = timeout(time, read_all).await else {
            self.body = None;
            let limit = HumanDuration(time);
            let message = format!("the body did not arrive within {limit} (limits.body_timeout)");
            return Err(Error::new(ErrorKind::RequestTimeout, message));
        };
        let (mut chunks, length) = read?;
        self.body = None;
        offload_if_large(length).await;
        Ok(if chunks.len() > 1 { chunks.concat().into() } else { chunks.pop().unwrap_or_default() })
    }

    /// The next chunk of a body that is still being sent while it is answered.
    pub(super) async fn next_piece(&mut self) -> Option<Bytes> {
        self.body.as_mut()?.frame().await?.ok()?.into_data().ok()
    }
}

impl<B: RequestBody> Drop for Upload<B> {
    /// Closing a socket with unread bytes resets it, and the client then never sees its refusal.
    fn drop(&mut self) {
        let Some(mut body) = self.body.take().filter(|_| !self.expects_continue) else { return };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(timeout(DISCARD_TIME, discard));
        }
    }
}
