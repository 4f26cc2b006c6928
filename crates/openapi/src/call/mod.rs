//! Calling an operation: from its input to an HTTP request, which is sent.

mod body;
mod charset;
mod endpoint;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod glob;
mod multipart;
mod names;
mod query_string;
mod request;
mod route;
mod style;
mod upload;

use std::sync::Arc;

use duta_net::{Request, UrlSource};
use duta_types::{Exact, Trace};
use http::Method;
use http::header::{ACCEPT, AUTHORIZATION, HeaderName, HeaderValue};
use url::Url;

pub(crate) use body::{BODY, Body, Encoding, Format};
pub(crate) use charset::Charset;
pub(crate) use endpoint::{Endpoint, Server};
pub(crate) use names::{is_same_name, name_of, spreads};
pub(crate) use query_string::QueryString;
pub(crate) use request::{Parameter, Place};
pub(crate) use route::Route;
pub(crate) use style::Style;
pub(crate) use upload::upload_schema;

use crate::fields::Fields;
use crate::paging::Paging;
use crate::reply::Responses;
pub(crate) use crate::reply::is_json;
use crate::{CallError, Reply};

/// The header that tells the API who is calling.
pub(crate) const CALLER: HeaderName = HeaderName::from_static("duta-caller");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// All that is kept of the document to call one operation.
pub(crate) struct Plan {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) server: Server,
    pub(crate) method: Method,
    pub(crate) route: Route,
    pub(crate) parameters: Vec<Parameter>,
    /// The place and the name of each key that the API takes.
    pub(crate) api_keys: Arc<[(String, String)]>,
    pub(crate) body: Option<Body>,
    pub(crate) fields: Fields,
    pub(crate) paging: Paging,
    pub(crate) responses: Responses,
}

/// What goes with a request, beside its input.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// Its `Duta-Caller` header.
    pub caller: Option<&'a str>,
    /// Its `Authorization` header.
    pub token: Option<&'a HeaderValue>,
    /// The trace that it is in.
    pub trace: Option<&'a Trace>,
    /// Its `Idempotency-Key` header, unless the input or the configuration has one.
    pub idempotency_key: Option<&'a str>,
    /// Whether it changes nothing, and so may be sent again.
    pub is_read_only: bool,
}

impl Plan {
    pub(crate) async fn call(
        &self,
        input: &Exact,
        context: Context<'_>,
    ) -> Result<Reply, CallError> {
        let mut request = self.request(input, context.caller).map_err(CallError::Input)?;
        self.add_context(&mut request, context);
        self.send(request, self.server.trust, context).await
    }

    /// Reads `url`, which the API has named in its reply to `input`.
    pub(crate) async fn fetch(
        &self,
        input: &Exact,
        url: &Url,
        context: Context<'_>,
    ) -> Result<Reply, CallError> {
        let fields = input.value.as_object().cloned().unwrap_or_default();
        let mut request = Request::get(self.server.url.clone());
        request.headers = self.headers(input, &fields).map_err(CallError::Input)?;
        // These were about the first request alone, and another resource may be of another type.
        let names = Vec::from_iter(request.headers.keys().cloned());
        let is_spent = |name: &&HeaderName| {
            ["if-", "content-", "range", "idempotency-"]
                .iter()
                .any(|it| name.as_str().starts_with(it))
        };
        names.iter().filter(is_spent).for_each(|name| drop(request.headers.remove(name)));
        if self.method != Method::GET {
            request.headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*;q=0.8"));
        }
        request.headers.remove(CALLER);
        let caller =
            context.caller.and_then(|caller| HeaderValue::from_bytes(caller.as_bytes()).ok());
        request.headers.extend(caller.map(|caller| (CALLER, sensitive(caller))));
        let context = Context { idempotency_key: None, is_read_only: true, ..context };
        self.add_context(&mut request, context);
        request.retarget(url.clone());
        self.send(request, self.server.trust_in(url), context).await
    }

    fn add_context(&self, request: &mut Request, context: Context<'_>) {
        request.follow_redirects = true;
        request.is_repeatable = context.is_read_only;
        request.query_credentials = self.server.url.query().map(str::to_owned);
        context.trace.inspect(|trace| trace.write(&mut request.headers));
        if let Some(token) = context.token {
            request.headers.insert(AUTHORIZATION, token.clone());
        }
        if let Some(Ok(key)) = context.idempotency_key.map(HeaderValue::try_from) {
            request.headers.entry(IDEMPOTENCY_KEY).or_insert(sensitive(key));
        }
    }

    async fn send(
        &self,
        request: Request,
        trust: UrlSource,
        context: Context<'_>,
    ) -> Result<Reply, CallError> {
        let (method, path) = (request.method.clone(), request.url.path().to_owned());
        let response = self.endpoint.connector.send(request, trust).await?;
        self.read(&method, &path, response, context.token).await
    }
}

/// A header that does not leave its origin.
fn sensitive(mut value: HeaderValue) -> HeaderValue {
    value.set_sensitive(true);
    value
}
