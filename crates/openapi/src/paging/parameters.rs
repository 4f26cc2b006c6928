//! The fields of an operation's input that choose a page.

use serde_json::Value;

use super::{folded, whole_number};
use crate::call::PathTemplate;
use crate::fields::{InputField, InputFields, InputType};

const PAGES: [&str; 6] = ["page", "pagenumber", "pagenum", "pageno", "pageindex", "currentpage"];
const OFFSETS: [&str; 6] = ["offset", "skip", "startat", "startindex", "pageoffset", "start"];
const SIZES: [&str; 15] = [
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
    "rows",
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

const BACKWARD: [&str; 3] = ["endingbefore", "beforeid", "pagebefore"];

/// How one operation pages, as far as its input shows that.
#[derive(Debug)]
pub(crate) struct PagingParameters {
    pub(super) page: Option<CounterField>,
    pub(super) offset: Option<CounterField>,
    pub(super) size: Option<SizeField>,
    pub(super) cursors: Vec<String>,
    pub(super) after_id: Option<String>,
    /// Cursors that lead towards the start of the list.
    pub(super) backward: Vec<String>,
}

/// A field that counts pages or items.
#[derive(Debug)]
pub(super) struct CounterField {
    pub(super) field: String,
    /// Whether it counts from 0 or from 1, if its schema tells.
    pub(super) first: Option<u64>,
    pub(super) is_number: bool,
}

#[derive(Debug)]
pub(super) struct SizeField {
    pub(super) field: String,
    pub(super) default: Option<u64>,
}

impl PagingParameters {
    /// Finds the paging fields among the `fields` of an input with this `schema`.
    pub(crate) fn of(schema: &Value, fields: &InputFields, route: &PathTemplate) -> Self {
        let in_path = Vec::from_iter(route.variables());
        let names = Vec::from_iter(fields.0.iter().map(|field| (folded(&field.name), field)));
        let all = |wanted: &[&str], fits: fn(&InputField) -> bool| {
            let named =
                wanted.iter().flat_map(|it| names.iter().filter(move |(name, _)| name == it));
            let fitting =
                named.filter(|(_, field)| fits(field) && !in_path.contains(&&*field.name));
            Vec::from_iter(fitting.map(|(_, field)| field.name.clone()))
        };
        let first = |wanted, fits| all(wanted, fits).into_iter().next();
        // These words may also mean a time or an id, so they count only as optional numbers.
        let may_count = |field: &InputField| match &*folded(&field.name) {
            "start" | "startat" | "first" | "size" | "count" | "rows" => {
                field.kind == InputType::Number && !field.is_required
            }
            _ => matches!(field.kind, InputType::Number | InputType::Text | InputType::Other),
        };
        let number = |field: &str, keyword| {
            let schema = &schema["properties"][field];
            let mut places =
                [schema].into_iter().chain(schema["anyOf"].as_array().into_iter().flatten());
            // Generators write a bound as `1.0`.
            places.find_map(|it| {
                whole_number(&it[keyword]).or(it[keyword].as_f64().map(|bound| bound as u64))
            })
        };
        let counter = |field: String| CounterField {
            first: number(&field, "default").or(number(&field, "minimum")).map(|it| it.min(1)),
            is_number: fields.kind(&field) == InputType::Number,
            field,
        };
        let (page, offset) =
            (first(&PAGES, may_count).map(counter), first(&OFFSETS, may_count).map(counter));
        let size = first(&SIZES, may_count).map(|field| SizeField {
            default: number(&field, "default").filter(|it| *it > 0),
            field,
        });
        let (cursors, backward) = (all(&CURSORS, |_| true), all(&BACKWARD, |_| true));
        let after_id = first(&AFTER_IDS, |_| true);
        Self { page, offset, size, cursors, after_id, backward }
    }

    /// Whether the input has a field that chooses a page, or its size.
    pub(crate) fn is_paged(&self) -> bool {
        self.has_position() || self.size.is_some()
    }

    /// Whether the input has a field that says where a page starts.
    pub(super) fn has_position(&self) -> bool {
        self.page.is_some() || self.offset.is_some() || !self.cursors.is_empty()
    }

    /// Whether `field` says where a page starts.
    pub(super) fn is_position(&self, field: &str) -> bool {
        self.counters().chain(&self.cursors).any(|known| known == field)
    }

    fn counters(&self) -> impl Iterator<Item = &String> {
        self.page.iter().chain(&self.offset).map(|counter| &counter.field)
    }

    /// The field that takes the cursor which a reply calls `name`.
    pub(super) fn field_for_cursor(&self, name: &str, fields: &InputFields) -> Option<&str> {
        let has_same_name = |field: &&String| name.ends_with(&folded(field));
        let named = self.cursors.iter().find(has_same_name).or(self.cursors.first());
        // Some APIs take a cursor as their `page` or `offset`.
        let textual = self.counters().filter(|field| fields.kind(field) == InputType::Text);
        named.into_iter().chain(textual).next().map(String::as_str)
    }
}
