//! From an operation's input to its HTTP request.

use duta_net::Request;
use duta_types::ExactJson;
use http::header::{ACCEPT, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::collisions::AddedNames;
use super::endpoint::cookies;
use super::style::{Escape, StyleWriter, members};
use super::{BODY, BodyEncoder, CALLER, QueryString, RequestTemplate, Style, sensitive};
use crate::ApiCallContext;
use crate::error::Reason;

/// One field of the input that goes elsewhere than in the body.
pub(crate) struct Parameter {
    /// The parameter's name in the input. It is `name`, unless another field has taken that.
    pub(crate) field: String,
    pub(crate) name: String,
    pub(crate) place: ParameterLocation,
    pub(crate) style: Style,
    /// The declared fields of its object, if each of them goes out under a name of its own.
    pub(crate) members: Vec<String>,
    /// Whether characters that have a meaning in URLs are sent as they are, where that is safe.
    pub(crate) allow_reserved: bool,
    /// Set if the parameter is the whole query. `name` and `style` then play no part.
    pub(crate) query_string: Option<Box<QueryString>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum ParameterLocation {
    Path,
    Query,
    Header(HeaderName),
    Cookie,
}

/// The longest URL that the `http` crate can send, less some room for a proxy.
const MAX_URL_BYTES: usize = 65_000;

impl ParameterLocation {
    /// The value of the parameter's `in`.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header(_) => "header",
            Self::Cookie => "cookie",
        }
    }
}

impl RequestTemplate {
    pub(crate) fn request(
        &self,
        input: &ExactJson,
        context: ApiCallContext<'_>,
    ) -> Result<Request, Reason> {
        let fields = input.value.as_object().ok_or("the input must be a JSON object")?;
        let mut url = self.server.url.clone();
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), self.path(input, fields)?));
        url.set_query(Some(&self.query(input, fields)?).filter(|q| !q.is_empty()).map(|q| &**q));

        if url.as_str().len() > MAX_URL_BYTES {
            return Err(too_long());
        }

        let mut request = Request::new(self.method.clone(), url);
        let configured = self.configured_headers(context);
        request.headers = self.headers(input, fields, configured)?;
        let is_parameter = |field: &str| self.is_parameter(field);
        let configured = configured.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        if let Some(body) = &self.body
            && let Some((media_type, bytes)) =
                body.write(input, fields, is_parameter, configured)?
        {
            request.headers.insert(CONTENT_TYPE, media_type);
            request.body = bytes.into();
        }
        request.headers.remove(CALLER);
        if let Some(caller) = context.caller {
            request.headers.insert(CALLER, secret_header(caller, "the caller's name")?);
        }
        Ok(request)
    }

    fn path(&self, input: &ExactJson, fields: &Map<String, Value>) -> Result<String, Reason> {
        let path = self.route.fill(|name| {
            let mut given = self.given(fields, |place| *place == ParameterLocation::Path);
            let (parameter, value) = given
                .find(|(parameter, _)| parameter.name == name)
                .ok_or_else(|| format!("`{name}` is required"))?;
            let escape = match (self.route.keeps_slashes(name), parameter.allow_reserved) {
                (true, _) => Escape::AllButSlashes,
                (false, true) => Escape::InSegment,
                (false, false) => Escape::All,
            };
            let text = StyleWriter::new(input, escape).text(name, value, parameter.style);
            // This also bounds the time that it takes to compare the path with every route.
            if text.len() > MAX_URL_BYTES { Err(too_long()) } else { Ok(text) }
        })?;
        self.route.check_confined(&path, &self.method, &self.endpoint.routes)?;
        Ok(path)
    }

    fn query(&self, input: &ExactJson, fields: &Map<String, Value>) -> Result<String, Reason> {
        let fixed = self.route.fixed_pairs(&self.server.url).filter(|pair| !pair.is_empty());
        Ok(self.pairs(input, fields, ParameterLocation::Query, fixed.collect())?.join("&"))
    }

    pub(super) fn configured_headers<'a>(&'a self, context: ApiCallContext<'a>) -> &'a HeaderMap {
        context.headers.unwrap_or(&self.endpoint.headers)
    }

    pub(super) fn headers(
        &self,
        input: &ExactJson,
        fields: &Map<String, Value>,
        configured: &HeaderMap,
    ) -> Result<HeaderMap, Reason> {
        let mut headers = HeaderMap::from_iter([(ACCEPT, self.responses.accept.clone())]);
        for (parameter, value) in self.given(fields, |_| true) {
            if let ParameterLocation::Header(name) = &parameter.place {
                // Nothing is escaped in a header, so a comma would start a member that no rule saw.
                let splits = |(key, value): (&String, &Value)| {
                    key.contains([',', '=']) || value.as_str().is_some_and(|it| it.contains(','))
                };
                if parameter.style != Style::Json && members(value).any(splits) {
                    let field = &parameter.field;
                    return Err(format!(
                        "`{field}` goes in a header, so its members cannot hold a `,`, nor their keys a `=`"
                    ));
                }
                let text =
                    StyleWriter::new(input, Escape::Nothing).text("", value, parameter.style);
                headers.insert(name, secret_header(&text, &format!("`{}`", parameter.field))?);
            }
        }
        headers.extend(configured.clone());
        let configured = cookies(configured).collect();
        let cookies = self.pairs(input, fields, ParameterLocation::Cookie, configured)?;
        if !cookies.is_empty() {
            headers.insert(COOKIE, secret_header(&cookies.join("; "), "a cookie")?);
        }
        Ok(headers)
    }

    /// The `name=value` pairs of the query or the cookies: those that are fixed, then the input's.
    fn pairs(
        &self,
        input: &ExactJson,
        fields: &Map<String, Value>,
        place: ParameterLocation,
        fixed: Vec<&str>,
    ) -> Result<Vec<String>, Reason> {
        let mut pairs: Vec<_> = fixed.iter().map(|&pair| pair.to_owned()).collect();
        // A form shares its names with the query.
        let is_form = |body: &&BodyEncoder| place == ParameterLocation::Query && body.is_form();
        let body = self.body.as_ref().filter(is_form);
        let form = body.and_then(|body| body.select(fields, |field| self.is_parameter(field)));
        let mut added = AddedNames::default();
        match body.zip(form.as_deref()) {
            Some((_, Value::String(text))) => added.text_form(text),
            Some((body, form)) => added.form(input, BODY, form, &body.encodings),
            None => {}
        }
        for (parameter, value) in self.given(fields, |other| *other == place) {
            let own = parameter.pairs(input, value)?;
            added.parameter(input, parameter, value, &own);
            pairs.extend(own);
        }
        self.check_names(added, &place, &fixed).map(|()| pairs)
    }

    fn is_parameter(&self, field: &str) -> bool {
        self.parameters.iter().any(|known| known.field == field)
    }

    /// The parameters that have a value. A null has no spelling outside JSON, so it counts as none.
    fn given<'a>(
        &'a self,
        fields: &'a Map<String, Value>,
        wanted: impl Fn(&ParameterLocation) -> bool,
    ) -> impl Iterator<Item = (&'a Parameter, &'a Value)> {
        let parameters = self.parameters.iter().filter(move |parameter| wanted(&parameter.place));
        let given =
            parameters.filter_map(|parameter| Some((parameter, fields.get(&parameter.field)?)));
        given.filter(|(_, value)| !value.is_null())
    }
}

impl Parameter {
    /// A parameter of this name whose value is written plainly.
    pub(crate) fn new(name: &str, place: ParameterLocation) -> Self {
        Self {
            field: name.to_owned(),
            name: name.to_owned(),
            place,
            style: Style::Joined(','),
            members: Vec::new(),
            allow_reserved: false,
            query_string: None,
        }
    }

    /// Its pieces of the query or of the cookies, each usually `name=value`.
    fn pairs(&self, input: &ExactJson, value: &Value) -> Result<Vec<String>, Reason> {
        if let Some(query_string) = &self.query_string {
            return query_string.write(input, &self.field, value);
        }
        let escape = match self.style {
            Style::Cookie { .. } => Escape::Nothing,
            _ if self.allow_reserved => Escape::Delimiters,
            _ => Escape::All,
        };
        let pairs = StyleWriter::new(input, escape).pairs(&self.name, value, self.style);
        let join = |(name, text): (String, String)| match name.contains(';') || text.contains(';') {
            true => Err(format!("`{}` is sent as it is, so it cannot hold a `;`", self.field)),
            false => Ok(format!("{name}={text}")),
        };
        pairs.into_iter().map(join).collect()
    }
}

fn too_long() -> Reason {
    format!("the input is too long for a URL, which holds {MAX_URL_BYTES} bytes")
}

/// A sensitive header with `text`. `what` names the text in an error.
fn secret_header(text: &str, what: &str) -> Result<HeaderValue, Reason> {
    HeaderValue::from_bytes(text.as_bytes())
        .map(sensitive)
        .map_err(|_| format!("{what} goes in a header, so it cannot hold control characters"))
}
