//! Calls an operation: builds the HTTP request from its input, sends it, and reads the reply.

mod body;
mod charset;
mod collisions;
mod endpoint;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod glob;
mod multipart;
mod query_string;
mod request;
mod response;
mod route;
mod route_index;
mod style;
mod upload;

use std::sync::Arc;

use duta_net::{Request, UrlSource};
use duta_types::{ExactJson, Trace};
use http::Method;
use http::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

pub(crate) use body::{BODY, BodyEncoder, BodyFormat};
pub(crate) use charset::Charset;
pub(crate) use collisions::{is_exploding, is_same_name, name_of};
pub(crate) use endpoint::{ApiEndpoint, ApiServer};
pub(crate) use query_string::QueryString;
pub(crate) use request::{Parameter, ParameterLocation};
pub(crate) use route::PathTemplate;
pub(crate) use style::{FieldEncoding, Style};
pub(crate) use upload::upload_schema;

use crate::fields::InputFields;
use crate::reply::{ACCEPT_ANY, DeclaredResponses};
use crate::{ApiReply, CallError};

/// The header that tells the API who is calling.
pub(crate) const CALLER: HeaderName = HeaderName::from_static("duta-caller");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// All that is kept of the document to call one operation.
pub(crate) struct RequestTemplate {
    pub(crate) endpoint: Arc<ApiEndpoint>,
    pub(crate) server: ApiServer,
    pub(crate) method: Method,
    pub(crate) route: PathTemplate,
    pub(crate) parameters: Vec<Parameter>,
    /// The place and the name of each key that the API takes.
    pub(crate) api_keys: Arc<[(String, String)]>,
    pub(crate) body: Option<BodyEncoder>,
    pub(crate) fields: InputFields,
    pub(crate) responses: DeclaredResponses,
}

/// What goes with a request, beside its input.
#[derive(Clone, Copy, Debug, Default)]
pub struct ApiCallContext<'a> {
    /// The value of the `Duta-Caller` header.
    pub caller: Option<&'a str>,
    /// Sent in place of the configured headers. Each value must be marked as sensitive.
    pub headers: Option<&'a HeaderMap>,
    /// The value of the `Authorization` header.
    pub token: Option<&'a HeaderValue>,
    /// The trace that the request belongs to.
    pub trace: Option<&'a Trace>,
    /// The value of the `Idempotency-Key` header, unless the input or the configuration sets one.
    pub idempotency_key: Option<&'a str>,
    /// Whether the request changes nothing, and so may be sent again.
    pub is_read_only: bool,
}

impl RequestTemplate {
    pub(crate) async fn call(
        &self,
        input: &ExactJson,
        context: ApiCallContext<'_>,
    ) -> Result<ApiReply, CallError> {
        let mut request = self.request(input, context).map_err(CallError::Input)?;
        self.add_context(&mut request, context);
        self.send(request, self.server.trust, context).await
    }

    /// Reads `url`, which the API has named in its reply to `input`.
    pub(crate) async fn fetch(
        &self,
        input: &ExactJson,
        url: &Url,
        context: ApiCallContext<'_>,
    ) -> Result<ApiReply, CallError> {
        let fields = input.value.as_object().cloned().unwrap_or_default();
        let mut request = Request::get(self.server.url.clone());
        request.headers = self
            .headers(input, &fields, self.configured_headers(context))
            .map_err(CallError::Input)?;
        // These headers concern only the first request, and this resource may have another type.
        let names = Vec::from_iter(request.headers.keys().cloned());
        let is_first_only = |name: &&HeaderName| {
            ["if-", "content-", "range", "idempotency-"]
                .iter()
                .any(|it| name.as_str().starts_with(it))
        };
        names.iter().filter(is_first_only).for_each(|name| drop(request.headers.remove(name)));
        if self.method != Method::GET {
            request.headers.insert(ACCEPT, ACCEPT_ANY);
        }
        request.headers.remove(CALLER);
        let caller =
            context.caller.and_then(|caller| HeaderValue::from_bytes(caller.as_bytes()).ok());
        request.headers.extend(caller.map(|caller| (CALLER, sensitive(caller))));
        let context = ApiCallContext { idempotency_key: None, is_read_only: true, ..context };
        self.add_context(&mut request, context);
        request.retarget(url.clone());
        self.send(request, self.server.trust_in(url), context).await
    }

    fn add_context(&self, request: &mut Request, context: ApiCallContext<'_>) {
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
        context: ApiCallContext<'_>,
    ) -> Result<ApiReply, CallError> {
        let (method, path) = (request.method.clone(), request.url.path().to_owned());
        let response = self.endpoint.connector.send(request, trust).await?;
        self.read(&method, &path, response, context.token).await
    }
}

/// Marks a header as sensitive, so that it is not printed or sent on to another origin.
fn sensitive(mut value: HeaderValue) -> HeaderValue {
    value.set_sensitive(true);
    value
}
