//! A reply that is read as it comes: server-sent events, or lines of JSON.

use std::fmt;

use bytes::Bytes;
use duta_net::Response;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use mime::Mime;
use sse_stream::SseByteStream;
use tokio::sync::Mutex;

use crate::CallError;

/// What starts each value in `application/json-seq` (RFC 7464).
const RECORD_SEPARATOR: char = '\u{1e}';

/// One server-sent event, or the lines that arrived together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplyEvent {
    /// The type of a server-sent event, unless that is `message`.
    pub name: Option<String>,
    /// The id of a server-sent event.
    pub id: Option<String>,
    /// Its text, which ends with a line break.
    pub data: String,
}

/// The events of a reply. An error is the last item.
pub struct ReplyEvents(
    /// The mutex is never locked. It lets a reply be shared between threads.
    Mutex<BoxStream<'static, Result<ReplyEvent, CallError>>>,
);

type BodyStream = BoxStream<'static, Result<Bytes, CallError>>;

/// How a stream is cut into events.
#[derive(Clone, Copy)]
pub(super) enum EventFraming {
    ServerSent,
    Lines,
}

impl EventFraming {
    pub(super) fn of(media_type: &Mime) -> Option<Self> {
        let subtype = media_type.essence_str().split_once('/')?.1;
        match subtype.trim_start_matches("x-") {
            "event-stream" => Some(Self::ServerSent),
            "ndjson" | "jsonl" | "jsonlines" | "json-lines" | "ldjson" | "json-seq"
            | "stream+json" | "json-stream" => Some(Self::Lines),
            _ => None,
        }
    }
}

impl ReplyEvents {
    /// Reads at most `limit` bytes of `response`.
    pub(super) fn new(response: Response, framing: EventFraming, limit: usize) -> Self {
        let mut length = 0;
        let body = response.stream().map(move |chunk| {
            let chunk = chunk?;
            length += chunk.len();
            if length > limit { Err(CallError::TooLarge(limit)) } else { Ok(chunk) }
        });
        Self(Mutex::new(match framing {
            EventFraming::ServerSent => server_sent(body.boxed()),
            EventFraming::Lines => lines(body.boxed()),
        }))
    }

    /// The next event, once it has arrived.
    pub async fn next(&mut self) -> Option<Result<ReplyEvent, CallError>> {
        self.0.get_mut().next().await
    }
}

fn server_sent(body: BodyStream) -> BoxStream<'static, Result<ReplyEvent, CallError>> {
    // Some servers end without the blank line that would close their last event.
    let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let blocks = SseByteStream::new(body).map_err(|error| match error {
        sse_stream::Error::Body(error) => error.downcast().map_or(CallError::NotText, |it| *it),
        _ => CallError::NotText,
    });
    let events = blocks.try_filter_map(async |block| {
        let name = block.event.filter(|name| !name.is_empty() && name != "message");
        let has_content = block.data.is_some() || name.is_some();
        Ok(has_content.then(|| ReplyEvent {
            name,
            id: block.id,
            data: block.data.unwrap_or_default() + "\n",
        }))
    });
    events.boxed()
}

fn lines(body: BodyStream) -> BoxStream<'static, Result<ReplyEvent, CallError>> {
    let events = stream::try_unfold((body.fuse(), Vec::new()), async |(mut body, mut unread)| {
        loop {
            let whole = match body.try_next().await? {
                Some(chunk) => {
                    let end = chunk.iter().rposition(|byte| *byte == b'\n');
                    let (ended, begun) = chunk.split_at(end.map_or(0, |end| end + 1));
                    let whole = end.map(|_| [&std::mem::take(&mut unread)[..], ended].concat());
                    unread.extend_from_slice(begun);
                    whole.unwrap_or_default()
                }
                None if unread.is_empty() => return Ok(None),
                None => std::mem::take(&mut unread),
            };
            let lines = str::from_utf8(&whole).map_err(|_| CallError::NotText)?.lines();
            let lines = lines.map(|line| line.trim_start_matches([RECORD_SEPARATOR, '\u{feff}']));
            let data: String =
                lines.filter(|it| !it.trim().is_empty()).flat_map(|it| [it, "\n"]).collect();
            if !data.is_empty() {
                return Ok(Some((ReplyEvent { data, ..ReplyEvent::default() }, (body, unread))));
            }
        }
    });
    events.boxed()
}

impl fmt::Debug for ReplyEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyEvents").finish_non_exhaustive()
    }
}
