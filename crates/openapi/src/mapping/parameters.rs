//! Decides which of an operation's parameters an input may set.

use http::HeaderName;

use super::Mapper;
use super::body::query_string;
use super::declared::DeclaredParameter;
use super::field::FieldSpec;
use crate::call::{
    ApiServer, CALLER, Parameter, ParameterLocation, PathTemplate, is_same_name, name_of,
};
use crate::error::Reason;
use crate::schema::Shape;

/// Headers that carry credentials, frame the message, or could change where it goes or what it does.
const RESERVED_HEADERS: [&str; 24] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "traceparent",
    "tracestate",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

impl<'a> Mapper<'a> {
    /// The parameters that an input may set, those of the path first.
    pub(super) fn parameters(
        &self,
        declared: &[DeclaredParameter<'a>],
        route: &PathTemplate,
        server: &ApiServer,
    ) -> Result<Vec<(Parameter, FieldSpec<'a>)>, Reason> {
        let mut offered: Vec<(Parameter, FieldSpec)> = Vec::new();
        for name in route.variables() {
            if offered.iter().any(|(parameter, _)| parameter.name == name) {
                continue;
            }
            let describes = |one: &&DeclaredParameter| {
                one.place == "path" && route.variable_for(&one.name) == Some(name)
            };
            offered.push(match declared.iter().find(describes) {
                Some(one) => self.offer(
                    &DeclaredParameter { name: name.to_owned(), ..*one },
                    ParameterLocation::Path,
                )?,
                None => undeclared(name),
            });
        }
        for (name, variable) in route.query_variables() {
            if declared.iter().any(|one| one.place == "query" && one.name == *name) {
                continue;
            }
            let (is_optional, variable) = (variable.is_none(), variable.as_ref().unwrap_or(name));
            let described =
                declared.iter().find(|one| one.place == "path" && one.name == *variable);
            let (parameter, mut field) = described.map_or_else(
                || Ok(undeclared(variable)),
                |one| self.offer(one, ParameterLocation::Path),
            )?;
            field.is_required &= !is_optional;
            let parameter =
                Parameter { name: name.clone(), place: ParameterLocation::Query, ..parameter };
            if !self.is_withheld(name, &ParameterLocation::Query, route, server) {
                offered.push((parameter, field));
            }
        }
        for one in declared.iter().filter(|one| !one.name.is_empty()) {
            let place = match one.place {
                "path" | "body" | "formData" => continue,
                "query" => ParameterLocation::Query,
                "querystring" => {
                    let (mut parameter, field) = self.offer(one, ParameterLocation::Query)?;
                    parameter.query_string =
                        Some(Box::new(query_string(one.node, self.max_additions)?));
                    offered.push((parameter, field));
                    continue;
                }
                "cookie" => ParameterLocation::Cookie,
                "header" => {
                    let invalid = "is in a header, and no header can have that name";
                    let name = HeaderName::try_from(&one.name)
                        .map_err(|_| format!("parameter `{}` {invalid}", one.name))?;
                    ParameterLocation::Header(name)
                }
                other => {
                    let places = "use path, query, querystring, header or cookie";
                    return Err(format!("parameter `{}` is in `{other}`; {places}", one.name));
                }
            };
            if !self.is_withheld(&one.name, &place, route, server) {
                offered.push(self.offer(one, place)?);
            }
        }
        Ok(offered)
    }

    fn offer(
        &self,
        one: &DeclaredParameter<'a>,
        place: ParameterLocation,
    ) -> Result<(Parameter, FieldSpec<'a>), Reason> {
        let (style, field) = (one.style(self.dialect)?, one.field()?);
        let members = field.members(style);
        let allow_reserved = one.node.flag("allowReserved") == Some(true);
        let parameter =
            Parameter { style, members, allow_reserved, ..Parameter::new(&one.name, place) };
        Ok((parameter, field))
    }

    /// Whether Duta or the operator decides this parameter, so that a caller cannot.
    fn is_withheld(
        &self,
        name: &str,
        place: &ParameterLocation,
        route: &PathTemplate,
        server: &ApiServer,
    ) -> bool {
        let names_it = |pair: &str| is_same_name(&name_of(pair), name);
        let is_taken = match place {
            ParameterLocation::Path => false,
            ParameterLocation::Query => route.fixed_pairs(&server.url).any(names_it),
            ParameterLocation::Cookie => self.endpoint.cookies().any(names_it),
            ParameterLocation::Header(name) => {
                // CGI and servers like it cannot tell `_` from `-`.
                let fold = |name: &HeaderName| name.as_str().replace('_', "-");
                let (name, caller) = (fold(name), CALLER);
                let per_call = self.endpoint.per_call_headers.iter().chain([&caller]);
                let mut configured = self.endpoint.headers.keys().chain(per_call);
                RESERVED_HEADERS.contains(&name.as_str())
                    || name.starts_with("x-forwarded-")
                    || configured.any(|taken| fold(taken) == name)
            }
        };
        is_taken || self.security.is_key(place.name(), name)
    }
}

/// A parameter for a path variable that the document does not describe, which is a common mistake.
fn undeclared<'a>(name: &str) -> (Parameter, FieldSpec<'a>) {
    let parameter = Parameter::new(name, ParameterLocation::Path);
    (parameter, FieldSpec { is_required: true, ..FieldSpec::new(name, Shape::default()) })
}
