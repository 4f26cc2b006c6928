//! The fields of a schema as lines of text, within a given room.

use std::fmt::Write;

use duta_types::clip;
use serde_json::Value;

use super::view::SchemaView;
use crate::wording::{list, list_within, plain_text};

/// A brief list shortens its descriptions to each of these lengths in turn, before it cuts a field.
const BRIEF_CHARS: [usize; 3] = [160, 80, 48];
/// A whole list tries each of these in turn: its depth, and the length of an outer and of an inner
/// field's description.
const WHOLE_FORMS: [(usize, usize, usize); 8] = [
    (8, 1000, 1000),
    (8, 240, 120),
    (8, 120, 0),
    (3, 80, 0),
    (2, 80, 0),
    (1, 80, 0),
    (0, 240, 0),
    (0, 60, 0),
];
/// No more of a description is read than this.
const MAX_READ_CHARS: usize = 2000;
/// The most that is shown of a default, a pattern or a listed value.
const VALUE_CHARS: usize = 120;
/// The room for the names of the fields that get no line.
const NAMES_BYTES: usize = 400;
/// How many alternatives, or levels of arrays, a type names.
const MAX_NESTING: usize = 3;

const ANY: &str = "any value";

/// How much is said of each field.
#[derive(Clone, Copy)]
struct Detail {
    description_chars: usize,
    /// How many of a field's listed values, or of its own fields, are named.
    names: usize,
    /// Whether its bounds and its pattern are given.
    has_rules: bool,
}

struct Field<'a> {
    name: &'a str,
    is_required: bool,
    view: SchemaView<'a>,
}

/// The outer fields, in about `bytes`. Those that are required or that choose a page always get a
/// line, and those for which there is no room are only named.
pub(crate) fn brief(schema: &Value, bytes: usize) -> String {
    let fields = fields(&SchemaView::new(schema));
    let lines = |description_chars| {
        let detail = Detail { description_chars, names: 8, has_rules: false };
        Vec::from_iter(fields.iter().map(|field| field.line(detail, true)))
    };
    let size = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
    if let Some(lines) = BRIEF_CHARS.into_iter().map(lines).find(|lines| size(lines) <= bytes) {
        return lines.concat();
    }
    let lines = lines(BRIEF_CHARS[BRIEF_CHARS.len() - 1]);
    // Even required fields are bounded, since a schema may have hundreds.
    let mut most = 2 * bytes;
    let is_kept = Vec::from_iter(fields.iter().zip(&lines).map(|(field, line)| {
        is_paging(field.name) || (field.is_required && spend(&mut most, line.len()))
    }));
    let kept = lines.iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept);
    let mut room =
        bytes.saturating_sub(kept.map(|(line, _)| line.len()).sum::<usize>() + NAMES_BYTES / 2);
    let (mut text, mut cut) = (String::new(), Vec::new());
    for ((field, line), is_kept) in fields.iter().zip(&lines).zip(&is_kept) {
        match *is_kept || spend(&mut room, line.len()) {
            true => text += line,
            false => cut.push(field.name),
        }
    }
    match cut.is_empty() {
        true => text,
        false => format!("{text}- Also: {}\n", list_within(cut.iter(), NAMES_BYTES)),
    }
}

/// Every field, and the fields inside it as deep as `bytes` allow.
pub(crate) fn whole(schema: &Value, bytes: usize) -> String {
    let view = SchemaView::new(schema);
    let attempt = |(depth, description_chars, inner_chars)| {
        let detail = Detail { description_chars, names: 40, has_rules: true };
        let mut tree =
            FieldTree { text: String::new(), detail, inner_chars, depth, bytes, seen: Vec::new() };
        tree.seen.extend(view.keyword("properties").map(|fields| (fields, "the input".to_owned())));
        tree.add(&view, "", 0).map(|()| tree.text)
    };
    WHOLE_FORMS.into_iter().find_map(attempt).unwrap_or_else(|| brief(schema, bytes / 2))
}

/// A list of fields with their inner fields, as it is being written.
struct FieldTree<'a> {
    text: String,
    detail: Detail,
    inner_chars: usize,
    depth: usize,
    bytes: usize,
    /// Each object that has been listed, with its place. A schema may use one many times, or in itself.
    seen: Vec<(&'a Value, String)>,
}

impl<'a> FieldTree<'a> {
    /// Adds the fields of `view`, or returns `None` if they do not fit.
    fn add(&mut self, view: &SchemaView<'a>, prefix: &str, level: usize) -> Option<()> {
        let indent = "  ".repeat(level);
        let inner_detail = Detail { description_chars: self.inner_chars, ..self.detail };
        let detail = if level == 0 { self.detail } else { inner_detail };
        for field in fields(view) {
            self.text += &indent;
            self.text += &field.line(detail, level == self.depth);
            (self.text.len() <= self.bytes).then_some(())?;
            let (inner, path) = (field.object(), format!("{prefix}{}", field.name));
            let Some(own) = inner.keyword("properties").filter(|_| level < self.depth) else {
                continue;
            };
            match self.seen.iter().find(|(known, _)| std::ptr::eq(*known, own)) {
                Some((_, place)) => {
                    writeln!(self.text, "{indent}  - The same fields as {place}").ok()?
                }
                None => {
                    self.seen.push((own, format!("`{path}`")));
                    self.add(&inner, &format!("{path}."), level + 1)?;
                }
            }
        }
        Some(())
    }
}

/// The fields of an object, the required ones first and the deprecated ones last.
fn fields<'a>(view: &SchemaView<'a>) -> Vec<Field<'a>> {
    let required = view.always_required();
    let field =
        |name| Field { name, is_required: required.contains(&name), view: view.field(name) };
    let mut fields = Vec::from_iter(view.field_names().into_iter().map(field));
    fields.sort_by_key(|field| (!field.is_required, field.is_deprecated()));
    fields
}

impl<'a> Field<'a> {
    /// As in `- mode ("sea" or "air", required): How it travels`.
    fn line(&self, detail: Detail, names_inner: bool) -> String {
        let mut facts = vec![kind(&self.view, detail.names, MAX_NESTING)];
        let inner = if names_inner { fields(&self.object()) } else { Vec::new() };
        if !inner.is_empty() {
            facts[0] += &format!(" {{{}}}", list(inner.iter().map(|it| it.name), detail.names));
        }
        facts.extend(self.is_required.then(|| "required".to_owned()));
        facts.extend(self.is_deprecated().then(|| "deprecated".to_owned()));
        let rules = [
            ("minimum", "at least"),
            ("exclusiveMinimum", "above"),
            ("maximum", "at most"),
            ("exclusiveMaximum", "below"),
            ("minLength", "least length"),
            ("maxLength", "greatest length"),
            ("minItems", "least items"),
            ("maxItems", "most items"),
            ("pattern", "matching"),
        ];
        let shown = rules.into_iter().filter(|_| detail.has_rules).chain([("default", "default")]);
        facts.extend(shown.filter_map(|(keyword, words)| {
            let value = self.view.keyword(keyword).filter(|value| !value.is_null())?;
            Some(format!("{words} {}", clip(&value.to_string(), VALUE_CHARS)))
        }));
        let about = self.description().filter(|_| detail.description_chars > 0);
        let about = about.map(|about| format!(": {}", clip(&about, detail.description_chars)));
        format!("- {} ({}){}\n", clip(self.name, 200), facts.join(", "), about.unwrap_or_default())
    }

    /// A title counts only if it says more than a generator's name for the field or its type does.
    fn description(&self) -> Option<String> {
        let text = |keyword| self.view.keyword(keyword)?.as_str();
        let about = text("description").or(text("title").filter(|title| title.contains(' ')))?;
        let about = plain_text(&clip(about, MAX_READ_CHARS));
        (!about.is_empty() && !about.replace(' ', "_").eq_ignore_ascii_case(self.name))
            .then_some(about)
    }

    /// The place where the field's own fields are, which for an array is in its items.
    fn object(&self) -> SchemaView<'a> {
        let items = Some(self.view.items()).filter(|_| self.view.keyword("properties").is_none());
        items.unwrap_or_else(|| self.view.clone())
    }

    fn is_deprecated(&self) -> bool {
        self.view.keyword("deprecated").is_some_and(|mark| mark == true)
    }
}

/// A few words on what goes in a place, such as `array of integer` or `base64 string`.
fn kind(view: &SchemaView<'_>, most_choices: usize, nesting: usize) -> String {
    let mut kinds = Vec::new();
    let choices = Vec::from_iter(view.choices().filter(|choice| !choice.is_null()));
    match choices.len() {
        count if count <= most_choices => {
            kinds.extend(choices.iter().map(|it| clip(&it.to_string(), VALUE_CHARS)))
        }
        _ => kinds.push(format!(
            "one of {}",
            list(choices.iter().map(|it| clip(&it.to_string(), VALUE_CHARS)), most_choices)
        )),
    }
    for name in view.open_types() {
        let items = view.items();
        kinds.push(match (name, view.format()) {
            ("null", _) => continue,
            ("array", _) if nesting > 0 && !items.is_empty() => {
                match kind(&items, most_choices, nesting - 1) {
                    kind if kind == ANY => name.to_owned(),
                    kind => format!("array of {kind}"),
                }
            }
            ("string", Some(format)) => format!("{} string", clip(format, 40)),
            ("integer", Some(format @ "unix-time")) => format!("{format} integer"),
            _ => name.to_owned(),
        });
    }
    match kinds.is_empty() {
        true if view.field_names().is_empty() => ANY.to_owned(),
        true => "object".to_owned(),
        false => kinds.join(" or "),
    }
}

/// Whether a field of this name is likely to choose a page of a list, in a source of any kind.
fn is_paging(name: &str) -> bool {
    const PARTS: [&str; 8] =
        ["cursor", "offset", "pagesize", "pagetoken", "pagenum", "pagelimit", "continu", "skip"];
    const NAMES: [&str; 22] = [
        "page",
        "perpage",
        "dutapages",
        "limit",
        "maxresults",
        "maxitems",
        "count",
        "size",
        "top",
        "take",
        "first",
        "start",
        "startat",
        "startindex",
        "after",
        "before",
        "startingafter",
        "endingbefore",
        "nexttoken",
        "marker",
        "pageindex",
        "pageno",
    ];
    let name = name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    NAMES.contains(&&*name) || PARTS.iter().any(|part| name.contains(part))
}

/// Takes `bytes` out of `room`, if it has them.
fn spend(room: &mut usize, bytes: usize) -> bool {
    room.checked_sub(bytes).map(|left| *room = left).is_some()
}
