//! Posting one batch of spans in OTLP, through Duta's own connector and so with its one TLS stack.

use std::io::Write;
use std::time::Duration;

use duta_net::{Connector, NetError, NetErrorKind, Request, Response, UrlSource};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::TryStreamExt;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

const GRPC_ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
const GRPC_STATUS: &str = "grpc-status";
const REPLY_BYTES: usize = 64 << 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Http,
    Grpc,
}

#[derive(Debug)]
pub(super) struct Collector {
    pub(super) url: Url,
    pub(super) protocol: Protocol,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) timeout: Duration,
    pub(super) connector: Connector,
}

/// Why a batch was not taken. The reason holds none of the collector's own words.
struct ExportError {
    reason: String,
    may_pass: bool,
}

impl Collector {
    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// The request for an encoded `ExportTraceServiceRequest`.
    pub(super) fn request(&self, mut message: Vec<u8>) -> std::io::Result<Request> {
        let text = HeaderValue::from_static;
        let mut request = Request::new(Method::POST, self.url.clone())
            .headers(self.headers.clone())
            .timeout(self.timeout);
        if self.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&message)?;
            message = encoder.finish()?;
            let is_grpc = self.protocol == Protocol::Grpc;
            let name = if is_grpc { GRPC_ENCODING } else { CONTENT_ENCODING };
            request = request.header(name, text("gzip"));
        }
        if self.protocol == Protocol::Http {
            return Ok(request.header(CONTENT_TYPE, text("application/x-protobuf")).body(message));
        }
        let length = u32::try_from(message.len()).map_err(std::io::Error::other)?;
        let frame = [&[self.gzip.into()][..], &length.to_be_bytes(), &message].concat();
        let request = request.header(CONTENT_TYPE, text("application/grpc"));
        Ok(request.header(TE, text("trailers")).http2_only().body(frame))
    }

    /// Tries once more if the collector is only busy, or had closed an idle connection.
    pub(super) async fn post(&self, request: Request) -> Result<(), String> {
        let mut outcome = self.post_once(request.clone()).await;
        if outcome.as_ref().is_err_and(|error| error.may_pass) {
            tokio::time::sleep(RETRY_PAUSE).await;
            outcome = self.post_once(request).await;
        }
        outcome.map_err(|error| error.reason)
    }

    async fn post_once(&self, request: Request) -> Result<(), ExportError> {
        let response = self.connector.send(request, UrlSource::Operator).await?;
        let status = response.status();
        if !status.is_success() {
            let may_pass = matches!(status.as_u16(), 429 | 502..=504);
            return Err(ExportError { reason: format!("it answered {status}"), may_pass });
        }
        if self.protocol == Protocol::Http {
            // Read to its end, so that the connection can be used again.
            let _ = response.bytes(REPLY_BYTES).await;
            return Ok(());
        }
        match grpc_status(response).await? {
            Some(0) => Ok(()),
            Some(code) => Err(ExportError {
                reason: format!("it answered with the gRPC status {code}"),
                may_pass: matches!(code, 1 | 4 | 10 | 11 | 14 | 15),
            }),
            None => {
                Err(ExportError { reason: "it does not speak gRPC".to_owned(), may_pass: false })
            }
        }
    }
}

async fn grpc_status(response: Response) -> Result<Option<u8>, NetError> {
    let read = |headers: &HeaderMap| headers.get(GRPC_STATUS)?.to_str().ok()?.parse().ok();
    let mut status = read(response.headers());
    let mut frames = response.frames();
    while let Some(frame) = frames.try_next().await? {
        status = status.or_else(|| read(frame.trailers_ref()?));
    }
    Ok(status)
}

impl From<NetError> for ExportError {
    fn from(error: NetError) -> Self {
        Self { reason: error.to_string(), may_pass: error.kind() == NetErrorKind::Broken }
    }
}
