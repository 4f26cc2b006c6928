//! The fields of an operation's input that choose a page.

use serde_json::Value;

use super::{folded, whole};
use crate::Operation;

const PAGES: [&str; 6] = ["page", "pagenumber", "pagenum", "pageno", "pageindex", "currentpage"];
const OFFSETS: [&str; 6] = ["offset", "skip", "startat", "startindex", "pageoffset", "start"];
const SIZES: [&str; 14] = [
    "limit",
    "perpage",
    "pagesize",
    "pagelimit",
    "pagelen",
    "maxresults",
    "maxitems",
    "maxpagesize",
    "itemsperpage",
    "size",
    "top",
    "take",
    "first",
    "count",
];
const CURSORS: [&str; 19] = [
    "cursor",
    "pagetoken",
    "nextpagetoken",
    "nexttoken",
    "nextcursor",
    "startcursor",
    "pagecursor",
    "paginationtoken",
    "continuationtoken",
    "xmscontinuation",
    "skiptoken",
    "continue",
    "marker",
    "scrollid",
    "bookmark",
    "pageinfo",
    "pageafter",
    "startingafter",
    "after",
];
/// Cursors that take the id of the last item.
const AFTER_IDS: [&str; 3] = ["startingafter", "afterid", "after"];

/// How one operation pages, as far as its input shows that.
#[derive(Debug, Default)]
pub struct Paging {
    pub(super) page: Option<PageField>,
    pub(super) offset: Option<String>,
    pub(super) size: Option<SizeField>,
    pub(super) cursors: Vec<String>,
    pub(super) after_id: Option<String>,
    /// Every field of the input.
    pub(super) fields: Vec<Field>,
}

#[derive(Debug)]
pub(super) struct PageField {
    pub(super) field: String,
    /// The number of the first page.
    pub(super) first: u64,
}

#[derive(Debug)]
pub(super) struct SizeField {
    pub(super) field: String,
    pub(super) default: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Number,
    Boolean,
    Text,
    Array,
    Other,
}

impl Paging {
    /// Reads the input schema of `operation`.
    pub fn of(operation: &Operation) -> Self {
        let schema = &operation.input_schema;
        let is_required = |name: &str| {
            schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name))
        };
        let properties = schema["properties"].as_object().into_iter().flatten();
        let fields = Vec::from_iter(properties.map(|(name, field)| Field {
            name: name.clone(),
            kind: kind(field),
            is_required: is_required(name),
        }));
        let in_path = Vec::from_iter(operation.plan.route.variables());
        let names = Vec::from_iter(fields.iter().map(|field| (folded(&field.name), field)));
        let all = |wanted: &[&str], fits: fn(&Field) -> bool| {
            let named =
                wanted.iter().flat_map(|it| names.iter().filter(move |(name, _)| name == it));
            let fitting =
                named.filter(|(_, field)| fits(field) && !in_path.contains(&&*field.name));
            Vec::from_iter(fitting.map(|(_, field)| field.name.clone()))
        };
        let first = |wanted, fits| all(wanted, fits).into_iter().next();
        // These words have other meanings, as a time or an id, where they are no numbers.
        let may_count = |field: &Field| match &*folded(&field.name) {
            "start" | "startat" | "first" | "size" | "count" => {
                field.kind == Kind::Number && !field.is_required
            }
            _ => matches!(field.kind, Kind::Number | Kind::Text | Kind::Other),
        };
        let number = |field: &str, keyword| whole(&schema["properties"][field][keyword]);
        let page = first(&PAGES, may_count).map(|field| {
            let first = number(&field, "default").or(number(&field, "minimum"));
            PageField { first: first.unwrap_or(1).min(1), field }
        });
        let size = first(&SIZES, may_count).map(|field| SizeField {
            default: number(&field, "default").filter(|it| *it > 0),
            field,
        });
        let (offset, cursors) = (first(&OFFSETS, may_count), all(&CURSORS, |_| true));
        let after_id = first(&AFTER_IDS, |_| true);
        Self { page, offset, size, cursors, after_id, fields }
    }

    /// Whether the input has a field that chooses a page, or its size.
    pub fn is_paged(&self) -> bool {
        self.has_position() || self.size.is_some()
    }

    /// Whether the input has a field that says where a page starts.
    pub(super) fn has_position(&self) -> bool {
        self.page.is_some() || self.offset.is_some() || !self.cursors.is_empty()
    }

    /// Whether `field` says where a page starts.
    pub(super) fn is_position(&self, field: &str) -> bool {
        let page = self.page.iter().map(|page| &page.field);
        page.chain(&self.offset).chain(&self.cursors).any(|known| known == field)
    }

    /// The field that takes the cursor which a reply calls `name`.
    pub(super) fn field_for_cursor(&self, name: &str) -> Option<&str> {
        let is_namesake = |field: &&String| name.ends_with(&folded(field));
        let named = self.cursors.iter().find(is_namesake).or(self.cursors.first());
        // Some APIs take a cursor as their `page` or `offset`.
        let others = self.page.iter().map(|page| &page.field).chain(&self.offset);
        let textual = others.filter(|field| self.kind(field) == Kind::Text);
        named.into_iter().chain(textual).next().map(String::as_str)
    }

    /// `value` in the type that `field` has.
    pub(super) fn typed(&self, field: &str, value: Value) -> Value {
        match (self.kind(field), value) {
            (Kind::Text, Value::Number(number)) => number.to_string().into(),
            (Kind::Number | Kind::Boolean | Kind::Other, Value::String(text)) => {
                let literal = text.parse::<Value>().ok();
                let is_plain = |it: &Value| {
                    (it.is_i64() || it.is_boolean()) && it.to_string().len() == text.len()
                };
                literal.filter(is_plain).unwrap_or(text.into())
            }
            (_, value) => value,
        }
    }

    pub(super) fn kind(&self, field: &str) -> Kind {
        self.fields.iter().find(|known| known.name == field).map_or(Kind::Other, |it| it.kind)
    }
}

/// The first type that `schema` or one of its alternatives names, null aside.
fn kind(schema: &Value) -> Kind {
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    let types = [schema].into_iter().chain(alternatives).map(|schema| &schema["type"]);
    let mut names =
        types.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    match names.find_map(|name| name.as_str().filter(|name| *name != "null")) {
        Some("integer" | "number") => Kind::Number,
        Some("boolean") => Kind::Boolean,
        Some("string") => Kind::Text,
        Some("array") => Kind::Array,
        _ => Kind::Other,
    }
}
