//! The body of a response, which holds its request's memory and connection until it has been sent.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use duta_engine::overload::{Offload, Reservation, UnsentChunks};
use futures_util::stream::{self, BoxStream, StreamFuture};
use futures_util::{FutureExt, StreamExt};
use http_body::{Frame, SizeHint};

use crate::admission::Admission;

/// A larger chunk goes out in copies of this size. So its memory is free as soon as the last has
/// been taken, and a client that has stopped reading can be told from one that is slow.
const SLICE_BYTES: usize = 64 << 10;

type Frames = BoxStream<'static, Frame<Bytes>>;

/// The body of a response: whole, or a stream of events.
pub struct Body {
    /// What is left of the chunk that is being sent.
    chunk: Bytes,
    rest: BodyRest,
    /// Counts the body, or the first chunk of a stream. A stream counts its later chunks itself.
    memory: Option<Reservation>,
    /// HTTP/2 takes a chunk from each of a connection's streams, whether or not the client reads.
    unsent: Option<UnsentChunks>,
    /// Whether the bytes are kept in a cache anyway, so that a slice of them need not be a copy.
    is_cached: bool,
    _connection: Option<Box<dyn Send + Sync>>,
    standing: Standing,
}

enum BodyRest {
    Chunks(VecDeque<Bytes>),
    Streamed(Offload<StreamFuture<Frames>>),
}

/// What a request has shown of the client at the other end of its connection.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    /// It did not sign in.
    #[default]
    Unsigned,
    /// It signed in, and was told to slow down.
    Refused,
    SignedIn,
}

impl Body {
    pub(crate) fn whole(bytes: Bytes) -> Self {
        Self::new(bytes, BodyRest::Chunks(VecDeque::new()))
    }

    pub(crate) fn cached(bytes: Bytes) -> Self {
        Self { is_cached: true, ..Self::whole(bytes) }
    }

    /// A body that is all of `chunks`, which are not copied to join them.
    pub(crate) fn joined(chunks: impl Into<VecDeque<Bytes>>) -> Self {
        Self::new(Bytes::new(), BodyRest::Chunks(chunks.into()))
    }

    pub(crate) fn streamed(frames: Frames) -> Self {
        Self::new(Bytes::new(), BodyRest::of(frames))
    }

    fn new(chunk: Bytes, rest: BodyRest) -> Self {
        Self {
            chunk,
            rest,
            memory: None,
            unsent: None,
            is_cached: false,
            _connection: None,
            standing: Standing::Unsigned,
        }
    }

    /// Its bytes, if it is in one piece.
    pub(crate) fn whole_mut(&mut self) -> Option<&mut Bytes> {
        matches!(&self.rest, BodyRest::Chunks(rest) if rest.is_empty()).then_some(&mut self.chunk)
    }

    /// Keeps `guard` alive for as long as the body streams. It must not have been polled.
    pub(crate) fn hold(&mut self, guard: impl Send + 'static) {
        if let BodyRest::Streamed(next) = &mut self.rest
            && let Some(frames) = next.get_mut().and_then(StreamFuture::get_mut)
        {
            let rest = std::mem::replace(frames, stream::empty().boxed());
            *frames = rest
                .inspect(move |_| {
                    let _held = &guard;
                })
                .boxed();
        }
    }

    /// Takes over what its request holds.
    pub(crate) fn inherit(&mut self, Admission { memory, connection, .. }: Admission) {
        memory.cover_now(self.chunk.len());
        self.unsent = connection.is_none().then(|| memory.unsent_chunks());
        // A small body is handed over at once, so its connection needs no more counting.
        let is_brief = self.whole_mut().is_some_and(|all| all.len() <= SLICE_BYTES);
        self._connection = connection.filter(|_| !is_brief).map(|it| Box::new(it) as _);
        self.memory = Some(memory);
    }

    pub(crate) fn standing(&self) -> Standing {
        self.standing
    }

    pub(crate) fn set_standing(&mut self, standing: Standing) {
        self.standing = standing;
    }

    /// Whether it has given a part of a large chunk, whose memory only the client's reading can free.
    pub(crate) fn is_mid_chunk(&self) -> bool {
        !self.chunk.is_empty()
    }

    fn next_slice(&mut self) -> Bytes {
        if self.chunk.len() <= SLICE_BYTES {
            return std::mem::take(&mut self.chunk);
        }
        if self.is_cached {
            return self.chunk.split_to(SLICE_BYTES);
        }
        let slice = Bytes::copy_from_slice(&self.chunk[..SLICE_BYTES]);
        self.chunk.advance(SLICE_BYTES);
        if self.chunk.len() <= SLICE_BYTES {
            self.chunk = Bytes::copy_from_slice(&self.chunk);
        }
        slice
    }
}

impl BodyRest {
    fn of(frames: Frames) -> Self {
        Self::Streamed(Offload::new(frames.into_future()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        while self.chunk.is_empty() {
            let frame = match &mut self.rest {
                BodyRest::Chunks(chunks) => chunks.pop_front().map(Frame::data),
                BodyRest::Streamed(next) => {
                    let (frame, frames) = ready!(next.poll_unpin(context));
                    self.rest = BodyRest::of(frames);
                    frame
                }
            };
            match frame.map(Frame::into_data) {
                Some(Ok(chunk)) => self.chunk = chunk,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let mut slice = self.next_slice();
        if let Some(unsent) = &self.unsent {
            slice = unsent.count(slice);
        }
        if self.chunk.is_empty() {
            self.memory = None;
        }
        Poll::Ready(Some(Ok(Frame::data(slice))))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.rest {
            BodyRest::Chunks(rest) => SizeHint::with_exact(
                rest.iter().chain([&self.chunk]).map(|it| it.len() as u64).sum(),
            ),
            BodyRest::Streamed(_) => SizeHint::new(),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
