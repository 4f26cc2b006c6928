//! A request's body, read within its limits.

use std::error::Error as StdError;
use std::time::Duration;

use bytes::Bytes;
use duta_engine::{Caller, Size, Span};
use duta_types::{Error, ErrorKind};
use http::HeaderMap;
use http::header::EXPECT;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use crate::RequestLimits;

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

pub(crate) struct Upload<B: RequestBody> {
    /// `None` once no more of it will come.
    body: Option<B>,
    /// The client holds the body back until it is asked for.
    withheld: bool,
}

impl<B: RequestBody> Upload<B> {
    pub(crate) fn new(body: B, headers: &HeaderMap) -> Self {
        Self {
            body: Some(body).filter(|body| !body.is_end_stream()),
            withheld: headers.contains_key(EXPECT),
        }
    }

    pub(super) async fn read(
        mut self,
        limits: &RequestLimits,
        caller: &Caller,
    ) -> Result<Bytes, Error> {
        let Some(body) = &mut self.body else { return Ok(Bytes::new()) };
        let (limit, key) =
            match caller.is_anonymous() && limits.max_anonymous_body < limits.max_body {
                true => (limits.max_anonymous_body, "max_anonymous_body"),
                false => (limits.max_body, "max_body"),
            };
        let too_large = || {
            Error::new(
                ErrorKind::TooLarge,
                format!("the body is larger than {} (limits.{key})", Size(limit)),
            )
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        self.withheld = false;
        let read = match timeout(limits.body_timeout, Limited::new(body, limit).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(_)) => {
                Err(Error::new(ErrorKind::InvalidRequest, "the body was cut short or badly framed"))
            }
            Err(_) => {
                let limit = Span(limits.body_timeout);
                let message =
                    format!("the body did not arrive within {limit} (limits.body_timeout)");
                Err(Error::new(ErrorKind::RequestTimeout, message))
            }
        };
        self.body = None;
        read
    }
}

impl<B: RequestBody> Drop for Upload<B> {
    /// Closing a socket with unread bytes resets it, and the client then never sees its refusal.
    fn drop(&mut self) {
        let Some(mut body) = self.body.take().filter(|_| !self.withheld) else { return };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(timeout(DISCARD_TIME, discard));
        }
    }
}
