//! HTTP to one interface: requests go out with credentials, and bodies and events come back under a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use duta_net::{Connector, Request, Response, UrlSource, display_url};
use duta_types::{Error, ErrorJson, ErrorKind, ErrorKindExt};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use serde::de::IgnoredAny;
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};

use crate::credentials::RequestDecorator;
use crate::extensions::HEADER as EXTENSIONS;
use crate::{ClientError, ClientErrorKind};

/// An event of a stream, not yet read.
#[derive(Debug)]
pub struct RawEvent {
    /// What the stream can be resumed from.
    pub id: Option<String>,
    /// Its SSE type, or `None` for the whole body of a reply that is no stream.
    pub name: Option<String>,
    /// Its data.
    pub data: Bytes,
}

/// The events of one reply.
pub type RawEvents = BoxStream<'static, Result<RawEvent, ClientError>>;

#[derive(Debug)]
pub(crate) struct HttpChannel {
    pub(crate) connector: Connector,
    pub(crate) url_source: UrlSource,
    pub(crate) decorator: RequestDecorator,
    pub(crate) max_reply: usize,
}

impl HttpChannel {
    pub(crate) async fn send(&self, request: Request) -> Result<Response, ClientError> {
        self.decorator.with_token(&self.connector, request, |request| self.send_once(request)).await
    }

    async fn send_once(&self, request: Request) -> Result<Response, ClientError> {
        let started = Instant::now();
        tracing::debug!(
            "> {} {} {}",
            request.method,
            display_url(&request.url),
            lossy(&request.body)
        );
        // The wire's own extension goes beside the user's, which would otherwise replace it.
        let own = request.headers.get(EXTENSIONS).cloned();
        let mut request = self.decorator.apply(request);
        if let Some(own) = own.filter(|own| request.headers.get(EXTENSIONS) != Some(own)) {
            let lists = request.headers.get_all(EXTENSIONS).iter().chain([&own]);
            let joined = lists.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
            request.headers.insert(EXTENSIONS, joined.try_into().unwrap_or(own));
        }
        let response = self.connector.send(request, self.url_source).await;
        let response = response.map_err(ClientError::net)?;
        tracing::debug!("< {} after {:.1?}", response.status(), started.elapsed());
        self.decorator.note_reply(response.headers());
        Ok(response)
    }

    /// The body of a success. Any other status is the error that it stands for.
    pub(crate) async fn body(&self, response: Response) -> Result<Bytes, ClientError> {
        let head = ResponseHead::of(&response);
        let body = self.read(response).await?;
        if !head.status.is_success() {
            return Err(head.error(&body));
        }
        match serde_json::from_slice::<IgnoredAny>(&body) {
            Err(why) if why.is_eof() && !body.is_empty() => {
                Err(ClientError::invalid_reply(why).unanswered())
            }
            _ => Ok(body),
        }
    }

    pub(crate) async fn read(&self, response: Response) -> Result<Bytes, ClientError> {
        let body = response.bytes(self.max_reply).await.map_err(ClientError::net)?;
        tracing::debug!("< {}", lossy(&body));
        Ok(body)
    }

    /// The events of a reply. One that is not a stream counts as a stream of its one body.
    pub(crate) async fn events(&self, response: Response) -> Result<RawEvents, ClientError> {
        let media_type = response.headers().get(CONTENT_TYPE);
        let streams = media_type
            .is_some_and(|it| it.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream"));
        if !streams || !response.status().is_success() {
            let whole = RawEvent { id: None, name: None, data: self.body(response).await? };
            return Ok(stream::iter([Ok(whole)]).boxed());
        }
        let events = capped_events(response, self.max_reply).try_filter_map(async |event| {
            let named_ping = matches!(event.event.as_deref(), Some("ping" | "heartbeat"));
            let data = event.data.filter(|data| !data.is_empty() && !named_ping);
            data.iter().for_each(|data| tracing::debug!(id = ?event.id, "< {data}"));
            let name = event.event.filter(|name| !name.is_empty()).or(Some("message".to_owned()));
            Ok(data.map(|data| RawEvent { id: event.id, name, data: data.into() }))
        });
        Ok(events.boxed())
    }
}

/// The parser keeps an unfinished event without bound, so it is fed a counted line at a time.
fn capped_events(response: Response, limit: usize) -> BoxStream<'static, Result<Sse, ClientError>> {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counter = unfinished.clone();
    let lines = response.stream().map_err(ClientError::net).map_ok(|chunk| {
        let lines = chunk.split_inclusive(|byte| *byte == b'\n');
        stream::iter(lines.map(|line| Ok(chunk.slice_ref(line))).collect::<Vec<_>>())
    });
    let lines = lines.try_flatten().map(move |line: Result<Bytes, ClientError>| {
        let line = line?;
        if counter.fetch_add(line.len(), Ordering::Relaxed) + line.len() > limit {
            let message = format!("an event is larger than the limit of {limit} bytes");
            return Err(ClientError::new(ClientErrorKind::TooLarge, message));
        }
        Ok(line)
    });
    SseByteStream::new(lines)
        .inspect(move |_| unfinished.store(0, Ordering::Relaxed))
        .map_err(|error| match error {
            sse_stream::Error::Body(cause) => {
                cause.downcast().map_or_else(ClientError::invalid_reply, |own| *own)
            }
            other => ClientError::invalid_reply(other),
        })
        .boxed()
}

/// What is kept of a reply's head while its body is read.
pub(crate) struct ResponseHead {
    pub(crate) status: StatusCode,
    place: String,
    retry_after: Option<Duration>,
}

impl ResponseHead {
    pub(crate) fn of(response: &Response) -> Self {
        let retry_after = response.retry_after();
        Self { status: response.status(), place: display_url(response.url()), retry_after }
    }

    /// The error of a reply that is no success. Its body may be a proxy's, and not A2A at all.
    pub(crate) fn error(&self, body: &[u8]) -> ClientError {
        self.error_by(body, |body, status| Some(Error::from_peer(body.get("error")?, status)))
    }

    /// The same, where `read` finds the agent's own error in the body.
    pub(crate) fn error_by(
        &self,
        body: &[u8],
        read: impl FnOnce(&Value, u16) -> Option<Error>,
    ) -> ClientError {
        let Self { status, place, retry_after } = self;
        if status.is_redirection() {
            let why = "and a call with credentials follows no redirect";
            let message = format!("{place} answered {status}, {why}");
            return ClientError::new(ClientErrorKind::Unreachable, message).moved(*status);
        }
        let by_status = ErrorKind::from_http_status(status.as_u16());
        let body = duta_types::decode::<Value>(body).unwrap_or_default();
        let error = match read(&body, status.as_u16()) {
            // The specification has no codes for these, so each server makes up its own.
            Some(error) if matches!(status.as_u16(), 401 | 403 | 429) => {
                Error::new(by_status, error.message())
            }
            Some(error) => error,
            None => Error::new(by_status, format!("{place} answered {status}")),
        };
        let crashed = status.is_server_error() && error.kind() == ErrorKind::Internal;
        let error =
            ClientError::from(retry_after.iter().copied().fold(error, Error::with_retry_after));
        if crashed { error.unanswered() } else { error }
    }
}

fn lossy(body: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(body)
}
