//! Reads parameters as the document declares them: their place, schema, style and example.

use super::field::FieldSpec;
use super::{ListedOperation, SpecDialect};
use crate::call::{PathTemplate, Style};
use crate::document::DocNode;
use crate::error::Reason;
use crate::reply::is_json;
use crate::schema::Shape;

/// The values of `in`.
const PLACES: [&str; 7] = ["path", "query", "querystring", "header", "cookie", "body", "formData"];

/// The extensions by which GitHub's and Azure's documents say that a path value keeps its slashes.
const KEEPS_SLASHES: [&str; 2] = ["x-multi-segment", "x-ms-skip-url-encoding"];

/// A parameter as the document has it.
pub(super) struct DeclaredParameter<'a> {
    pub(super) name: String,
    /// The value of the parameter's `in`.
    pub(super) place: &'a str,
    pub(super) node: DocNode<'a>,
}

/// The path item's parameters, as the operation's own override and extend them.
pub(super) fn parameters<'a>(
    item: DocNode<'a>,
    operation: DocNode<'a>,
) -> Result<Vec<DeclaredParameter<'a>>, Reason> {
    let mut all: Vec<DeclaredParameter> = Vec::new();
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
            let one = DeclaredParameter { name: name.into(), place, node };
            match all.iter_mut().find(|other| other.is(&one)) {
                Some(other) => *other = one,
                None => all.push(one),
            }
        }
    }
    Ok(all)
}

/// An operation's route, with what its parameters say about slashes in their values.
pub(super) fn route(listed: &ListedOperation) -> Result<PathTemplate, Reason> {
    let mut route = PathTemplate::parse(listed.path)?;
    // An operation with broken parameters still has a route, which other operations must not reach.
    let declared = listed.operation.clone().and_then(|node| parameters(listed.item, node));
    for one in declared.iter().flatten().filter(|one| one.place == "path") {
        let is_marked = KEEPS_SLASHES.iter().any(|key| one.node.flag(key) == Some(true));
        let expression = if is_marked { Some("/") } else { one.pattern() };
        if let Some((expression, name)) = expression.zip(route.variable_for(&one.name)) {
            let name = name.to_owned();
            route.allow_slashes(&name, expression);
        }
    }
    Ok(route)
}

impl<'a> DeclaredParameter<'a> {
    fn is(&self, other: &Self) -> bool {
        self.place == other.place
            && match self.place {
                "body" | "querystring" => true,
                "header" => self.name.eq_ignore_ascii_case(&other.name),
                _ => self.name == other.name,
            }
    }

    /// The node that holds the schema: the parameter's media type if it has one, or else itself.
    fn holder(&self) -> Result<DocNode<'a>, Reason> {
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

    pub(super) fn field(&self) -> Result<FieldSpec<'a>, Reason> {
        let holder = self.holder()?;
        let mut field = FieldSpec::new(&self.name, self.shape()?);
        field.is_required = self.place == "path" || self.node.flag("required") == Some(true);
        // Duta sends a key of its own when the caller gives none.
        if self.place == "header" && self.name.eq_ignore_ascii_case("idempotency-key") {
            field.is_required = false;
        }
        field.description = self.node.text("description");
        field.example = example(self.node).or_else(|| example(holder));
        Ok(field)
    }

    pub(super) fn style(&self, dialect: SpecDialect) -> Result<Style, Reason> {
        if let Some((media_type, _)) = self.node.entries("content").next() {
            let is_json = media_type.parse().is_ok_and(|media_type| is_json(&media_type));
            return Ok(if is_json { Style::Json } else { Style::Joined(',') });
        }
        let usual = match (dialect, self.place) {
            (SpecDialect::OpenApi, "query" | "cookie") => "form",
            _ => "simple",
        };
        if self.place == "cookie" && self.node.text("style") == Some("cookie") {
            return Ok(Style::Cookie { explode: self.node.flag("explode").unwrap_or(true) });
        }
        style(self.node, usual).map_err(|cause| format!("parameter `{}` has {cause}", self.name))
    }
}

/// The style that a parameter or an encoding names, in the words of any version.
pub(super) fn style(node: DocNode, usual: &str) -> Result<Style, Reason> {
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
pub(super) fn example(node: DocNode<'_>) -> Option<&serde_json::Value> {
    let named = || {
        let mut examples = node.entries("examples").filter_map(|(_, one)| one.follow().ok());
        examples.find_map(|one| one.get("dataValue").or(one.get("value")))
    };
    Some(node.get("example").or_else(|| node.get("x-example")).or_else(named)?.value)
}
