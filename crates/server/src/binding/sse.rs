//! Streams, as server-sent events.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use duta_engine::{StreamReply, Subscription, SubscriptionEvent};
use duta_types::jsonrpc::{self, RequestId};
use duta_types::{Error, ProtoJson, StreamResponse, Version};
use futures_util::StreamExt;
use http::HeaderValue;
use http::header::CACHE_CONTROL;
use http_body::Frame;

use super::WRITE_BYTES;
use crate::reply::{self, Reply};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// The time between keep-alive comments. It is well within the 60 s after which proxies commonly
/// drop a silent connection.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// No blank line follows: some parsers take one for an empty event with the last id.
pub(super) const KEEP_ALIVE_COMMENT: Bytes = Bytes::from_static(b": keep-alive\n");

/// The binding and version that each event is encoded for.
pub(super) enum SseFraming {
    JsonRpc(RequestId, Version),
    Rest(Version),
}

pub(super) fn reply(stream: StreamReply, framing: SseFraming) -> Reply {
    unbuffered(match stream {
        StreamReply::Message(message) => {
            let mut out = Vec::new();
            framing.data(&mut out, StreamResponse::Message(message), true);
            reply::whole(EVENT_STREAM, out)
        }
        StreamReply::Task(subscription) => {
            // The state is boxed, or an idle stream would hold room for it twice.
            let state = Box::new((subscription, framing));
            let chunks = futures_util::stream::unfold(state, async |mut state| {
                Some((next_chunk(&mut state.0, &state.1).await?, state))
            });
            reply::framed(EVENT_STREAM, chunks.map(Frame::data).fuse().boxed())
        }
    })
}

pub(super) fn unbuffered(mut reply: Reply) -> Reply {
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // Without this header, nginx holds events back until its buffer fills.
    reply.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    reply
}

/// A stream of nothing but `error`.
pub(super) fn error_reply(error: &Error, framing: &SseFraming) -> Reply {
    let mut out = Vec::new();
    framing.error(&mut out, error);
    reply::whole(EVENT_STREAM, out)
}

async fn next_chunk(subscription: &mut Subscription, framing: &SseFraming) -> Option<Bytes> {
    let Ok(first) = tokio::time::timeout(KEEP_ALIVE, subscription.next()).await else {
        return Some(KEEP_ALIVE_COMMENT);
    };
    let mut out = Vec::with_capacity(1024);
    let mut next = Some(first?);
    while let Some(item) = next {
        match item {
            Ok(event) => framing.event(&mut out, event),
            Err(error) => framing.error(&mut out, &error),
        }
        next = if out.len() < WRITE_BYTES { subscription.next_ready() } else { None };
    }
    Some(out.into())
}

impl SseFraming {
    fn event(&self, out: &mut Vec<u8>, next: SubscriptionEvent) {
        let SubscriptionEvent { number, event, last } = next;
        // 0.3 cannot resume a stream, and its older Python clients mishandle events that have ids.
        if !matches!(self, Self::JsonRpc(_, Version::V0_3) | Self::Rest(Version::V0_3)) {
            writeln!(out, "id: {number}").expect("a Vec takes any write");
        }
        self.data(out, event, last);
    }

    fn data(&self, out: &mut Vec<u8>, event: StreamResponse, last: bool) {
        out.extend_from_slice(b"data: ");
        match self {
            Self::JsonRpc(id, version) => jsonrpc::write_event(out, id, event, last, *version),
            Self::Rest(version) => ProtoJson(*version).write_event(out, event, last),
        }
        out.extend_from_slice(b"\n\n");
    }

    fn error(&self, out: &mut Vec<u8>, error: &Error) {
        match self {
            Self::JsonRpc(id, _) => {
                out.extend_from_slice(b"data: ");
                jsonrpc::write_error(out, id, error);
            }
            Self::Rest(version) => {
                out.extend_from_slice(b"event: error\ndata: ");
                out.extend(ProtoJson(*version).write_error(error));
            }
        }
        out.extend_from_slice(b"\n\n");
    }
}
