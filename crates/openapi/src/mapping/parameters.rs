//! An operation's parameters: which of them an input may set, and how each is spelled.

use http::HeaderName;

use super::body::query_string;
use super::input::Field;
use super::{Dialect, Listed, Mapper};
use crate::call::{CALLER, Parameter, Place, Route, Server, Style, is_json, is_same_name, name_of};
use crate::document::Node;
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

/// The values of `in`.
const PLACES: [&str; 7] = ["path", "query", "querystring", "header", "cookie", "body", "formData"];

/// The extensions by which GitHub's and Azure's documents say that a path value keeps its slashes.
const KEEPS_SLASHES: [&str; 2] = ["x-multi-segment", "x-ms-skip-url-encoding"];

/// A parameter as the document has it.
pub(super) struct Declared<'a> {
    pub(super) name: String,
    /// Its `in`.
    pub(super) place: &'a str,
    pub(super) node: Node<'a>,
}

/// Those of the path, as the operation's own amend them.
pub(super) fn declared<'a>(
    item: Node<'a>,
    operation: Node<'a>,
) -> Result<Vec<Declared<'a>>, Reason> {
    let mut all: Vec<Declared> = Vec::new();
    for list in [item, operation].into_iter().filter_map(|holder| holder.get("parameters")) {
        let list = list.follow()?;
        let nodes =
            list.value.as_array().ok_or("`parameters` is not a list; start each with `-`")?;
        for (index, node) in nodes.iter().enumerate() {
            let node = list.beside(node).follow()?;
            let place = node.text("in").map(|written| {
                PLACES.into_iter().find(|it| it.eq_ignore_ascii_case(written)).unwrap_or(written)
            });
            // The name of a whole query is never sent, so authors leave it out.
            let name =
                node.scalar("name").or(place.filter(|it| *it == "querystring").map(Into::into));
            let (Some(name), Some(place)) = (name, place) else {
                return Err(format!("parameter {} needs both `name` and `in`", index + 1));
            };
            let one = Declared { name: name.into(), place, node };
            match all.iter_mut().find(|other| other.is(&one)) {
                Some(other) => *other = one,
                None => all.push(one),
            }
        }
    }
    Ok(all)
}

/// An operation's route, with what its parameters say about slashes in their values.
pub(super) fn route(listed: &Listed) -> Result<Route, Reason> {
    let mut route = Route::parse(listed.path)?;
    // An operation whose parameters are broken still has a route, which others must keep off.
    let declared = listed.operation.clone().and_then(|node| declared(listed.item, node));
    for one in declared.iter().flatten().filter(|one| one.place == "path") {
        let is_marked = KEEPS_SLASHES.iter().any(|key| one.node.flag(key) == Some(true));
        let expression = if is_marked { Some("/") } else { one.pattern() };
        if let Some((expression, name)) = expression.zip(route.variable_for(&one.name)) {
            let name = name.to_owned();
            route.widen(&name, expression);
        }
    }
    Ok(route)
}

impl<'a> Declared<'a> {
    fn is(&self, other: &Self) -> bool {
        self.place == other.place
            && match self.place {
                "body" | "querystring" => true,
                "header" => self.name.eq_ignore_ascii_case(&other.name),
                _ => self.name == other.name,
            }
    }

    /// What holds its schema: its media type if it has one, and otherwise the parameter itself.
    fn holder(&self) -> Result<Node<'a>, Reason> {
        self.node.entries("content").next().map_or(Ok(self.node), |(_, media)| media.follow())
    }

    fn shape(&self) -> Result<Shape<'a>, Reason> {
        // In Swagger 2.0 a parameter is its own schema.
        let own = self.node.get("type").map(|_| self.node);
        Shape::of(self.holder()?.get("schema").or(own))
    }

    fn pattern(&self) -> Option<&'a str> {
        self.shape().ok()?.text("pattern")
    }

    pub(super) fn field(&self) -> Result<Field<'a>, Reason> {
        let holder = self.holder()?;
        let mut field = Field::new(&self.name, self.shape()?);
        field.is_required = self.place == "path" || self.node.flag("required") == Some(true);
        // Duta sends a key of its own when the caller gives none.
        if self.place == "header" && self.name.eq_ignore_ascii_case("idempotency-key") {
            field.is_required = false;
        }
        field.description = self.node.text("description");
        field.example = example(self.node).or_else(|| example(holder));
        Ok(field)
    }

    pub(super) fn style(&self, dialect: Dialect) -> Result<Style, Reason> {
        if let Some((media_type, _)) = self.node.entries("content").next() {
            let is_json = media_type.parse().is_ok_and(|media_type| is_json(&media_type));
            return Ok(if is_json { Style::Json } else { Style::Joined(',') });
        }
        let usual = match (dialect, self.place) {
            (Dialect::OpenApi, "query" | "cookie") => "form",
            _ => "simple",
        };
        if self.place == "cookie" && self.node.text("style") == Some("cookie") {
            return Ok(Style::Cookie { explode: self.node.flag("explode").unwrap_or(true) });
        }
        style(self.node, usual).map_err(|cause| format!("parameter `{}` has {cause}", self.name))
    }
}

/// The style that a parameter or an encoding names, in the words of any version.
pub(super) fn style(node: Node, usual: &str) -> Result<Style, Reason> {
    let name = node.text("style").or(node.text("collectionFormat")).unwrap_or(usual);
    let explode = node.flag("explode").unwrap_or(name == "form");
    Ok(match name {
        "form" | "simple" | "spaceDelimited" | "pipeDelimited" if explode => Style::Exploded,
        "multi" => Style::Exploded,
        "form" | "simple" | "csv" => Style::Joined(','),
        "spaceDelimited" | "ssv" => Style::Joined(' '),
        "pipeDelimited" | "pipes" => Style::Joined('|'),
        "tsv" => Style::Joined('\t'),
        "label" => Style::Label { explode },
        "matrix" => Style::Matrix { explode },
        "deepObject" => Style::Deep,
        _ => return Err(format!("the style `{name}`, which OpenAPI does not define")),
    })
}

/// The example of a parameter or a media type.
pub(super) fn example(node: Node<'_>) -> Option<&serde_json::Value> {
    let named = || {
        let mut examples = node.entries("examples").filter_map(|(_, one)| one.follow().ok());
        examples.find_map(|one| one.get("dataValue").or(one.get("value")))
    };
    Some(node.get("example").or_else(|| node.get("x-example")).or_else(named)?.value)
}

impl<'a> Mapper<'a> {
    /// The parameters that an input may set, those of the path first.
    pub(super) fn parameters(
        &self,
        declared: &[Declared<'a>],
        route: &Route,
        server: &Server,
    ) -> Result<Vec<(Parameter, Field<'a>)>, Reason> {
        let mut offered: Vec<(Parameter, Field)> = Vec::new();
        for name in route.variables() {
            if offered.iter().any(|(parameter, _)| parameter.name == name) {
                continue;
            }
            let describes = |one: &&Declared| {
                one.place == "path" && route.variable_for(&one.name) == Some(name)
            };
            offered.push(match declared.iter().find(describes) {
                Some(one) => {
                    self.offer(&Declared { name: name.to_owned(), ..*one }, Place::Path)?
                }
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
            let (parameter, mut field) = described
                .map_or_else(|| Ok(undeclared(variable)), |one| self.offer(one, Place::Path))?;
            field.is_required &= !is_optional;
            let parameter = Parameter { name: name.clone(), place: Place::Query, ..parameter };
            if !self.is_withheld(name, &Place::Query, route, server) {
                offered.push((parameter, field));
            }
        }
        for one in declared.iter().filter(|one| !one.name.is_empty()) {
            let place = match one.place {
                "path" | "body" | "formData" => continue,
                "query" => Place::Query,
                "querystring" => {
                    let (mut parameter, field) = self.offer(one, Place::Query)?;
                    parameter.query_string =
                        Some(Box::new(query_string(one.node, self.max_additions)?));
                    offered.push((parameter, field));
                    continue;
                }
                "cookie" => Place::Cookie,
                "header" => Place::Header(HeaderName::try_from(&one.name).map_err(|_| {
                    format!(
                        "parameter `{}` is in a header, and no header can have that name",
                        one.name
                    )
                })?),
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

    fn offer(&self, one: &Declared<'a>, place: Place) -> Result<(Parameter, Field<'a>), Reason> {
        let (style, field) = (one.style(self.dialect)?, one.field()?);
        let parameter = Parameter {
            field: one.name.clone(),
            name: one.name.clone(),
            style,
            members: field.members(style),
            allow_reserved: one.node.flag("allowReserved") == Some(true),
            query_string: None,
            place,
        };
        Ok((parameter, field))
    }

    /// Whether Duta or the operator decides this parameter, so that a caller cannot.
    fn is_withheld(&self, name: &str, place: &Place, route: &Route, server: &Server) -> bool {
        let names_it = |pair: &str| is_same_name(&name_of(pair), name);
        let is_taken = match place {
            Place::Path => false,
            Place::Query => {
                let fixed = [server.url.query(), route.query()].into_iter().flatten();
                fixed.flat_map(|query| query.split('&')).any(names_it)
            }
            Place::Cookie => self.endpoint.cookies().any(names_it),
            Place::Header(name) => {
                // CGI and its heirs cannot tell `_` from `-`.
                let fold = |name: &HeaderName| name.as_str().replace('_', "-");
                let name = fold(name);
                RESERVED_HEADERS.contains(&name.as_str())
                    || name.starts_with("x-forwarded-")
                    || self
                        .endpoint
                        .headers
                        .keys()
                        .chain([&CALLER])
                        .any(|taken| fold(taken) == name)
            }
        };
        is_taken || self.security.is_key(place.name(), name)
    }
}

/// A variable of the path that no parameter describes, which is a common slip.
fn undeclared<'a>(name: &str) -> (Parameter, Field<'a>) {
    let parameter = Parameter {
        field: name.to_owned(),
        name: name.to_owned(),
        place: Place::Path,
        style: Style::Joined(','),
        members: Vec::new(),
        allow_reserved: false,
        query_string: None,
    };
    (parameter, Field { is_required: true, ..Field::new(name, Shape::default()) })
}
