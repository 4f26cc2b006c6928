//! One operation of an API.

use std::fmt;
use std::sync::Arc;

use duta_schema::FieldNames;
use duta_types::ExactJson;
use http::Method;
use serde_json::{Map, Value};
use url::Url;

use crate::call::{ParameterLocation, RequestTemplate};
use crate::paging::{ListPage, PagingParameters};
use crate::{ApiCallContext, ApiReply, CallError};

/// One method on one path.
#[derive(Clone)]
#[non_exhaustive]
pub struct ApiOperation {
    /// Its `operationId`, else its method and path, as in `get_users_id`.
    pub id: String,
    /// Its summary, else its method and path, as in `GET /users/{id}`.
    pub name: String,
    /// Its description, else its name.
    pub description: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Its method.
    pub method: Method,
    /// Its path as the document writes it, as in `/users/{id}`.
    pub path: String,
    /// Whether its method is `GET`, `HEAD` or `QUERY`.
    pub read_only: bool,
    /// Whether its document marks it as deprecated.
    pub is_deprecated: bool,
    /// The JSON Schema 2020-12 of its input, which is an object. It refers only to its own `$defs`.
    pub input_schema: Value,
    /// The fields of its result, if its document declares them.
    pub result_fields: Option<FieldNames>,
    pub(crate) template: Arc<RequestTemplate>,
    pub(crate) paging: Arc<PagingParameters>,
}

impl ApiOperation {
    /// The media types that its document says it answers with, unless one of them is JSON.
    pub fn output_types(&self) -> Vec<String> {
        let accepted = self
            .template
            .responses
            .accept
            .to_str()
            .ok()
            .filter(|accepted| !accepted.contains("json"));
        accepted.into_iter().flat_map(|all| all.split(", ")).map(str::to_owned).collect()
    }

    /// The name of each field of its input, with whether it is required.
    pub fn fields(&self) -> impl Iterator<Item = (&str, bool)> {
        self.template.fields.0.iter().map(|field| (&*field.name, field.is_required))
    }

    /// The fields of its input that go in headers.
    pub fn header_fields(&self) -> impl Iterator<Item = &str> {
        let in_headers = self
            .template
            .parameters
            .iter()
            .filter(|it| matches!(it.place, ParameterLocation::Header(_)));
        in_headers.map(|parameter| &*parameter.field)
    }

    /// The name and the field of each parameter that got another field, since its name was taken.
    pub fn renamed_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let renamed = self.template.parameters.iter().filter(|it| it.field != it.name);
        renamed.map(|parameter| (&*parameter.name, &*parameter.field))
    }

    /// The address under which its path lies, which may hold credentials.
    pub fn server_url(&self) -> &Url {
        &self.template.server.url
    }

    /// Whether reading `link` sends the same value for the input's `field` as reading `first` did.
    pub fn link_keeps(&self, field: &str, first: &Url, link: &Url) -> bool {
        let Some(parameter) = self.template.parameters.iter().find(|it| it.field == field) else {
            return false;
        };
        let pairs = |url: &Url| {
            let is_own = |name: &str| {
                parameter.query_string.is_some()
                    || name.split('[').next() == parameter.name.split('[').next()
                    || parameter.members.iter().any(|member| member == name)
            };
            let mut pairs =
                Vec::from_iter(url.query_pairs().into_owned().filter(|it| is_own(&it.0)));
            pairs.sort();
            pairs
        };
        match parameter.place {
            ParameterLocation::Path => link.path() == first.path(),
            ParameterLocation::Query => pairs(link) == pairs(first),
            ParameterLocation::Header(_) | ParameterLocation::Cookie => true,
        }
    }

    /// Sends the request for `input`, and follows its redirects.
    ///
    /// Checking `input` against the schema, and bounding the time, are left to whoever calls this.
    pub async fn call(
        &self,
        input: &ExactJson,
        context: ApiCallContext<'_>,
    ) -> Result<ApiReply, CallError> {
        self.template.call(input, context).await
    }

    /// Reads `url`, which the API has named in its reply to `input`. On the API's own origin, the
    /// request has the credentials and the header parameters that the first one had.
    pub async fn fetch(
        &self,
        input: &ExactJson,
        url: &Url,
        context: ApiCallContext<'_>,
    ) -> Result<ApiReply, CallError> {
        self.template.fetch(input, url, context).await
    }

    /// Whether its document shows that its results come in pages.
    pub fn is_paged(&self) -> bool {
        self.paging.is_paged() || self.template.responses.headers.iter().any(|name| name == "link")
    }

    /// What the `reply` to `input` says of its list.
    ///
    /// `page_size` is given when pages are being merged: the most items that a page has had so far,
    /// or 0 at first. Merging verifies each page, so any next page that might exist is then
    /// reported.
    pub fn page(&self, input: &ExactJson, reply: &ApiReply, page_size: Option<u64>) -> ListPage {
        ListPage::of(&self.template, &self.paging, input, reply, page_size)
    }

    /// Whether [`fetch`](Self::fetch) may go to `url`, as far as can be told without DNS.
    pub fn may_fetch(&self, url: &Url) -> bool {
        let RequestTemplate { server, endpoint, .. } = &*self.template;
        let loses_tls = server.url.scheme() == "https" && url.scheme() != "https";
        !loses_tls && endpoint.connector.check(url, server.trust_in(url)).is_ok()
    }

    /// `url` in a form to store, without the API's address and the operator's credentials.
    pub fn relative_url(&self, url: &Url) -> String {
        self.template.server.relative(url)
    }

    /// The reverse of [`relative_url`](Self::relative_url).
    pub fn absolute_url(&self, relative: &str) -> Option<Url> {
        self.template.server.absolute(relative)
    }

    /// The address for `text`, which is a URL, or a path with or without that of the base URL.
    pub fn url_under_base(&self, text: &str) -> Option<Url> {
        let base = self.template.server.url.path().trim_end_matches('/');
        let path = format!("/{}", text.trim_start_matches(['/', '\\']));
        match Url::parse(text) {
            Ok(url) if url.has_host() => Some(url),
            _ if path.starts_with(&format!("{base}/")) => self.absolute_url(&path),
            _ => self.absolute_url(&format!("{base}{path}")),
        }
    }

    /// `url` as a caller may see it.
    pub fn shown_url(&self, url: &Url) -> String {
        self.template.server.show(url)
    }

    /// The input with which this operation would `GET` the `url`, if there is one.
    pub fn input_for(&self, url: &Url) -> Option<Map<String, Value>> {
        let RequestTemplate { server, method, route, parameters, .. } = &*self.template;
        let path = url.path().strip_prefix(server.url.path().trim_end_matches('/'))?;
        let in_path = route.captures(path).filter(|_| method == Method::GET)?;
        let url =
            self.absolute_url(&server.show(url)).filter(|it| it.origin() == server.url.origin())?;
        let in_path =
            in_path.into_iter().map(|(name, value)| (ParameterLocation::Path, name.into(), value));
        let in_query =
            url.query_pairs().map(|(name, value)| (ParameterLocation::Query, name, value.into()));
        let fields = in_path.chain(in_query).map(|(place, name, value)| {
            let parameter = parameters.iter().find(|it| it.place == place && it.name == name)?;
            Some((
                parameter.field.clone(),
                self.template.fields.typed(&parameter.field, value.into()),
            ))
        });
        fields.collect()
    }
}

impl fmt::Debug for ApiOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ApiOperation({})", self.id)
    }
}
