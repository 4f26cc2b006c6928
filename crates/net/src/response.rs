//! A reply, whose body is read under a limit or as a stream.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::{HeaderMap, StatusCode, header};
use http_body::Frame;
use http_body_util::BodyStream;
use url::Url;

use crate::error::origin;
use crate::{Meter, NetError, NetErrorKind};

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
    /// The meter of the work that sent the request.
    pub(crate) meter: Meter,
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
    pub async fn bytes(mut self, limit: usize) -> Result<Bytes, NetError> {
        let stated = self.inner.content_length().map_or(0, |length| length as usize);
        self.make_room(stated, limit).await?;
        let mut body = BytesMut::new();
        loop {
            let chunk = self.inner.chunk().await;
            let Some(chunk) = chunk.map_err(|error| NetError::from_http(error, self.url()))? else {
                return Ok(body.freeze());
            };
            self.make_room(body.len() + chunk.len(), limit).await?;
            body.reserve(stated.saturating_sub(body.len()));
            body.extend_from_slice(&chunk);
        }
    }

    async fn make_room(&mut self, bytes: usize, limit: usize) -> Result<(), NetError> {
        if bytes > limit {
            let why = format!("is larger than the limit of {limit} bytes");
            let message = format!("the reply from {} {why}", origin(self.url()));
            return Err(NetError::new(NetErrorKind::TooLarge, message));
        }
        self.meter.note_bytes(bytes).await;
        Ok(())
    }

    /// The body as it arrives.
    pub fn stream(self) -> ByteStream {
        self.frames().try_filter_map(async |frame| Ok(frame.into_data().ok())).boxed()
    }

    /// The body as it arrives, and its trailers. All of it counts as held, since what a stream
    /// brings mostly stays in its task.
    pub fn frames(self) -> FrameStream {
        let url = self.url().clone();
        let frames = BodyStream::new(reqwest::Body::from(self.inner));
        let frames = frames.map_err(move |error| NetError::from_http(error, &url));
        let metered = stream::unfold((frames, self.meter, 0), async |(mut frames, meter, read)| {
            let frame = frames.next().await?;
            let read = read + frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len);
            meter.note_bytes(read).await;
            Some((frame, (frames, meter, read)))
        });
        metered.fuse().boxed()
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({} from {})", self.status(), origin(self.url()))
    }
}
