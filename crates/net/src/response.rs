//! A reply, whose body is read under a limit or as a stream.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use http::{HeaderMap, StatusCode, header};
use http_body::Frame;
use http_body_util::BodyStream;
use url::Url;

use crate::error::origin;
use crate::{NetError, NetErrorKind};

/// A body as it arrives, decompressed. Whoever reads it must bound what it keeps.
pub type ByteStream = BoxStream<'static, Result<Bytes, NetError>>;

/// A body as it arrives, with the trailers that may follow the data.
pub type FrameStream = BoxStream<'static, Result<Frame<Bytes>, NetError>>;

/// A reply whose headers have arrived.
pub struct Response {
    pub(crate) inner: reqwest::Response,
    /// The address that was asked for, where a proxy was given a checked one in its place.
    pub(crate) unpinned: Option<Box<Url>>,
    pub(crate) last_redirect: Option<StatusCode>,
}

impl Response {
    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// Its headers. Those of a compressed body's encoding and length are gone.
    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// Its `Retry-After`, which is given as seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        })
    }

    /// The address that answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.unpinned.as_deref().unwrap_or(self.inner.url())
    }

    /// The status of the last redirect that led here, if any did.
    pub fn last_redirect(&self) -> Option<StatusCode> {
        self.last_redirect
    }

    /// Reads the body, which may be at most `limit` bytes once decompressed.
    pub async fn bytes(self, limit: usize) -> Result<Bytes, NetError> {
        let url = self.url().clone();
        let too_large = || {
            let why = format!("is larger than the limit of {limit} bytes");
            NetError::new(NetErrorKind::TooLarge, format!("the reply from {} {why}", origin(&url)))
        };
        if self.inner.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let mut body = BytesMut::new();
        let mut chunks = self.stream();
        while let Some(chunk) = chunks.try_next().await? {
            if body.len() + chunk.len() > limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }

    /// The body as it arrives.
    pub fn stream(self) -> ByteStream {
        let url = self.url().clone();
        self.inner.bytes_stream().map_err(move |error| NetError::from_http(error, &url)).boxed()
    }

    /// The body as it arrives, and its trailers.
    pub fn frames(self) -> FrameStream {
        let url = self.url().clone();
        let frames = BodyStream::new(reqwest::Body::from(self.inner));
        frames.map_err(move |error| NetError::from_http(error, &url)).boxed()
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({} from {})", self.status(), origin(self.url()))
    }
}
