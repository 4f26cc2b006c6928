//! Calling an operation: from its input to an HTTP request, and from the reply to a result.

mod body;
mod endpoint;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod multipart;
mod reply;
mod request;
mod route;
mod style;
mod upload;

use std::sync::Arc;

use duta_types::{Exact, Trace};
use http::Method;
use http::StatusCode;
use http::header::LOCATION;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};

pub(crate) use body::{BODY, Body, Encoding, Format};
pub(crate) use endpoint::{Endpoint, Server};
pub use reply::Reply;
pub(crate) use reply::is_json;
pub(crate) use request::{Parameter, Place};
pub(crate) use route::Route;
pub(crate) use style::Style;
pub(crate) use upload::upload_schema;

use crate::CallError;

/// The header that tells the API who is calling.
pub(crate) const CALLER: HeaderName = HeaderName::from_static("duta-caller");

/// All that is kept of the document to call one operation.
pub(crate) struct Plan {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) server: Server,
    pub(crate) method: Method,
    pub(crate) route: Route,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Option<Body>,
    pub(crate) responses: Responses,
}

/// What the document says that an operation answers.
pub(crate) struct Responses {
    pub(crate) accept: HeaderValue,
}

impl Plan {
    pub(crate) async fn call(
        &self,
        input: &Exact,
        caller: Option<&str>,
        token: Option<&HeaderValue>,
        trace: Option<&Trace>,
    ) -> Result<Reply, CallError> {
        let mut request = self.request(input, caller).map_err(CallError::Input)?;
        request.follow_redirects = self.method.is_safe();
        if let Some(trace) = trace {
            trace.write(&mut request.headers);
        }
        if let Some(token) = token {
            request.headers.insert(AUTHORIZATION, token.clone());
        }
        let token = token.and_then(|header| header.to_str().ok()?.rsplit(' ').next());
        let redact = |text: &str| {
            let text =
                token.into_iter().fold(text.to_owned(), |text, it| text.replace(it, "[hidden]"));
            self.endpoint.redact(&text, &self.server)
        };
        let response = self.endpoint.connector.send(request, self.server.trust).await?;
        let status = response.status();
        let place = response
            .headers()
            .get(LOCATION)
            .and_then(|place| response.url().join(place.to_str().ok()?).ok());
        // Its origin and query may be internal.
        let place = place.map(|url| redact(url.path()));
        if status.is_success() {
            return match (reply::read(response, self.endpoint.max_reply).await?, place) {
                (Reply::Empty, Some(place)) => {
                    Ok(Reply::Text(format!("Done. The result is at {place}")))
                }
                (reply, _) => Ok(reply),
            };
        }
        match place {
            Some(place) if status == StatusCode::SEE_OTHER => {
                return Ok(Reply::Text(format!("Done. The result is at {place}")));
            }
            Some(place) if status.is_redirection() => {
                return Err(CallError::Redirected { status, place });
            }
            _ => {}
        }
        let excerpt = reply::excerpt(response, redact).await;
        Err(CallError::Status { status, excerpt })
    }
}
