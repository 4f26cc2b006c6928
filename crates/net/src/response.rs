//! A reply, whose body is read under a limit or as a stream.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::response::Parts;
use http::{HeaderMap, StatusCode, header};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};
use tower_http::decompression::DecompressionBody;
use url::Url;

use crate::error::origin;
use crate::gzip::{self, ReplyBody};
use crate::{Meter, NetError, NetErrorKind};

/// A body as it arrives, decompressed. Whoever reads it must bound what it keeps.
pub type ByteStream = BoxStream<'static, Result<Bytes, NetError>>;

/// A body as it arrives, with the trailers that may follow the data.
pub type FrameStream = BoxStream<'static, Result<Frame<Bytes>, NetError>>;

/// A reply whose headers have arrived.
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: ReplyBody,
    url: Url,
    /// When the request's time is over.
    deadline: Option<Instant>,
    pub(crate) last_redirect: Option<StatusCode>,
    /// The meter of the work that sent the request.
    meter: Meter,
}

impl Response {
    pub(crate) fn new(
        response: http::Response<DecompressionBody<Incoming>>,
        url: Url,
        deadline: Option<Instant>,
    ) -> Self {
        let ((Parts { status, mut headers, .. }, body), meter) =
            (response.into_parts(), Meter::current());
        meter.note_activity();
        let body = gzip::decode(&mut headers, BodyExt::boxed(body));
        Self { status, headers, body, url, deadline, last_redirect: None, meter }
    }

    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Its headers. Those of a compressed body's encoding and length are gone.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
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
        &self.url
    }

    /// The status of the last redirect that led here, if any did.
    pub fn last_redirect(&self) -> Option<StatusCode> {
        self.last_redirect
    }

    /// Reads the body, which may be at most `limit` bytes once decompressed.
    pub async fn bytes(mut self, limit: usize) -> Result<Bytes, NetError> {
        let stated = self.body.size_hint().exact().map_or(0, |length| length as usize);
        self.make_room(stated, limit).await?;
        let mut body = BytesMut::new();
        while let Some(frame) = self.frame().await? {
            let Ok(chunk) = frame.into_data() else { continue };
            self.make_room(body.len() + chunk.len(), limit).await?;
            if chunk.len() == stated && stated > 0 {
                return Ok(chunk);
            }
            body.reserve(stated.saturating_sub(body.len()));
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }

    async fn frame(&mut self) -> Result<Option<Frame<Bytes>>, NetError> {
        let frame = before(self.deadline, &self.url, self.body.frame()).await?;
        frame.transpose().map_err(|error| NetError::from_http(&*error, &self.url))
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
        let frames = stream::try_unfold((self, 0), async |(mut response, read)| {
            let Some(frame) = response.frame().await? else { return Ok(None) };
            let read = read + frame.data_ref().map_or(0, Bytes::len);
            response.meter.note_bytes(read).await;
            Ok(Some((frame, (response, read))))
        });
        frames.fuse().boxed()
    }
}

/// Waits for a step of the request for `url`, until its `deadline` if it has one.
pub(crate) async fn before<T>(
    deadline: Option<Instant>,
    url: &Url,
    step: impl Future<Output = T>,
) -> Result<T, NetError> {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => Err(NetError::timeout(url)),
        Some(deadline) => timeout_at(deadline, step).await.map_err(|_| NetError::timeout(url)),
        None => Ok(step.await),
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({} from {})", self.status(), origin(self.url()))
    }
}
