//! Makes calls over gRPC, in 1.0 and 0.3.

use std::time::Duration;

use bytes::Bytes;
use duta_net::{FrameStream, NetErrorKind, is_loopback};
use duta_types::grpc::{FrameDecoder, MEDIA_TYPE, Rpc, read_status, resume};
use duta_types::{ErrorKind, LenientReader, Request, Response, Version};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, TE};
use http::{Method, StatusCode};
use url::Url;

use super::{ResumableEvent, ResumableEvents};
use crate::channel::HttpChannel;
use crate::retry::is_idempotent;
use crate::{ClientError, ClientErrorKind, extensions};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The URL of an interface's address, which is most often a bare `host:port`. That says nothing of
/// TLS, so TLS is used unless the card came without it, or a card from a file names this machine.
pub(super) fn url(address: &str, card: Option<&Url>) -> String {
    let (scheme, address) = match address.split_once("://") {
        Some(("grpc", address)) => ("http", address),
        Some(("grpcs", address)) => ("https", address),
        Some(("dns", address)) => return url(address.trim_start_matches('/'), card),
        Some(split) => split,
        None => {
            let plain = |url: Url| {
                url.port() != Some(443)
                    && card.map_or(is_loopback(&url), |it| it.scheme() == "http")
            };
            let is_plain = format!("http://{address}").parse().is_ok_and(plain);
            (if is_plain { "http" } else { "https" }, address)
        }
    };
    format!("{scheme}://{address}")
}

pub(super) fn encode(
    base: &Url,
    request: Request,
    version: Version,
) -> Result<duta_net::Request, ClientError> {
    let (rpc, mut body) = (Rpc::of(request.operation(), version)?, Vec::new());
    rpc.write_request(&mut body, request)?;
    // gRPC has no base path: a server knows only the service's own.
    let mut url = base.clone();
    url.set_path(&rpc.path());
    url.set_query(None);
    Ok(duta_net::Request::new(Method::POST, url)
        .http2_only()
        .header(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE))
        .header(TE, HeaderValue::from_static("trailers"))
        .body(body))
}

pub(super) async fn call(
    channel: &HttpChannel,
    rpc: Rpc,
    mut request: duta_net::Request,
) -> Result<Response, ClientError> {
    if let Some(timeout) = request.timeout.and_then(|it| format!("{}S", it.as_secs()).parse().ok())
    {
        request = request.header(HeaderName::from_static("grpc-timeout"), timeout);
    }
    let mut messages = ReplyReader::open(channel, rpc, request).await?;
    match (messages.next().await?, messages.next().await?) {
        (Some(message), None) => {
            LenientReader::read_grpc_response(rpc, &message).map_err(ClientError::invalid_reply)
        }
        _ => Err(ClientError::invalid_reply("the call did not end after exactly one message")),
    }
}

/// Opens a stream. In 1.0 it asks for the events' numbers. An agent that lacks the extension ignores that.
pub(super) async fn open(
    channel: &HttpChannel,
    rpc: Rpc,
    mut request: duta_net::Request,
) -> Result<ResumableEvents, ClientError> {
    if rpc.version == Version::V1_0 {
        request = request.header(extensions::HEADER, HeaderValue::from_static(resume::URI));
    }
    let messages = ReplyReader::open(channel, rpc, request).await?;
    let events = stream::try_unfold(messages, move |mut messages| async move {
        let mut event = loop {
            let message = messages.next().await.map_err(ClientError::in_stream)?;
            let Some(message) = message else { return Ok(None) };
            let event = LenientReader::read_grpc_event(rpc, &message);
            if let Some(event) = event.map_err(ClientError::invalid_reply)? {
                break event;
            }
        };
        let id = resume::take_number(&mut event).map(|number| number.to_string());
        tracing::debug!(?id, "< {}", serde_json::to_string(&event).unwrap_or_default());
        Ok(Some((ResumableEvent { id, event }, messages)))
    });
    Ok(events.boxed())
}

/// Reads the messages of a reply, and then its status.
struct ReplyReader {
    rpc: Rpc,
    /// `None` once the status has come.
    body: Option<FrameStream>,
    frames: FrameDecoder,
}

impl ReplyReader {
    async fn open(
        channel: &HttpChannel,
        rpc: Rpc,
        request: duta_net::Request,
    ) -> Result<Self, ClientError> {
        let url = request.url.clone();
        let response = match channel.send(request).await {
            // A call with no effects moves to the next interface whatever broke it, so it needs no probe.
            Err(error) if !is_idempotent(rpc.operation) && error.is_broken_connection() => {
                let origin = url.origin().ascii_serialization();
                let why = format!("{origin} speaks only HTTP/1, and gRPC needs HTTP/2");
                let is_http1_only = lacks_http2(channel, url).await;
                return Err(if is_http1_only { error.reworded(why).unsent() } else { error });
            }
            response => response?,
        };
        let mut messages = Self { rpc, body: None, frames: FrameDecoder::new(channel.max_reply) };
        if let Some(status) = messages.status(response.headers()) {
            return status.map(|()| messages);
        }
        let media_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        if response.status() != StatusCode::OK
            || !media_type.is_some_and(|it| it.starts_with(MEDIA_TYPE.as_bytes()))
        {
            channel.body(response).await?;
            return Err(ClientError::invalid_reply("it is not gRPC"));
        }
        messages.body = Some(response.frames());
        Ok(messages)
    }

    async fn next(&mut self) -> Result<Option<Bytes>, ClientError> {
        loop {
            match self.frames.pop() {
                Ok(Some(frame)) if frame.compressed => {
                    return Err(ClientError::invalid_reply("it is compressed, unasked"));
                }
                Ok(Some(frame)) => return Ok(Some(frame.message)),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    return Err(ClientError::new(ClientErrorKind::TooLarge, error.message()));
                }
                Err(error) => return Err(ClientError::invalid_reply(error)),
            }
            let Some(body) = &mut self.body else {
                let is_whole = self.frames.is_empty();
                return if is_whole { Ok(None) } else { Err(ended_early("inside a message")) };
            };
            let frame = body.try_next().await.map_err(ClientError::net)?;
            match frame.ok_or_else(|| ended_early("with no status"))?.into_data() {
                Ok(piece) => self.frames.push(piece),
                Err(trailers) => {
                    self.body = None;
                    let status = trailers.trailers_ref().and_then(|fields| self.status(fields));
                    status.ok_or_else(|| ended_early("with no status"))??;
                }
            }
        }
    }

    fn status(&self, fields: &HeaderMap) -> Option<Result<(), ClientError>> {
        let field = |name: &str| fields.get(name).map(HeaderValue::as_bytes);
        read_status(self.rpc.operation, field).map(|status| status.map_err(Into::into))
    }
}

/// Whether the server speaks only HTTP/1. Such a server drops the connection at HTTP/2's preface,
/// which looks just like a call that broke. HTTP/1 is tried first, so that a server that crashed
/// and came back is not mistaken for one.
async fn lacks_http2(channel: &HttpChannel, mut url: Url) -> bool {
    url.set_path("/");
    let probe = duta_net::Request::new(Method::OPTIONS, url).timeout(PROBE_TIMEOUT);
    channel.connector.send(probe.clone(), channel.url_source).await.is_ok()
        && (channel.connector.send(probe.http2_only(), channel.url_source).await)
            .is_err_and(|error| error.kind() == NetErrorKind::Broken)
}

fn ended_early(how: &str) -> ClientError {
    ClientError::new(ClientErrorKind::Unreachable, format!("the agent's reply ended {how}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_address_has_tls_unless_its_card_had_none_or_it_is_a_file_s_own_machine() {
        for (address, card, expected) in [
            ("a.example:50051", "https://a.example", "https://a.example:50051"),
            ("a.example:50051", "http://a.example", "http://a.example:50051"),
            ("a.example:443", "http://a.example", "https://a.example:443"),
            ("localhost:9000", "https://localhost:9000", "https://localhost:9000"),
            ("[::1]:9000", "", "http://[::1]:9000"),
            ("dns:///a.example:9000", "", "https://a.example:9000"),
            ("http://a.example", "https://a.example", "http://a.example"),
            ("grpcs://a.example", "http://a.example", "https://a.example"),
        ] {
            assert_eq!(url(address, card.parse().ok().as_ref()), expected);
        }
    }
}
