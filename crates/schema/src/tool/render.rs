//! Writes the listed schema, and sheds detail until it is small enough.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::kinds::Kinds;
use super::names::field_names;
use super::notes::{Keywords, quotes_scalars, shortened};
use super::place::Place;

/// Claude's connectors drop a tool whose schema has more than 16,384 bytes.
const MAX_BYTES: usize = 16_000;
/// More places than this never fit, so a field that has more is given up early.
const MAX_PLACES: usize = 400;
/// How many lists may be inside one another below the last level that is shown.
const MAX_NESTED_LISTS: i8 = 2;

/// How much is shown of one top-level field.
#[derive(Clone, Copy)]
struct Detail {
    /// How many levels below the field.
    levels: i8,
    /// How many bytes of the field's own description, and of those below it.
    text: usize,
    inner_text: usize,
    /// How many values of an `enum`.
    values: usize,
}

/// From the most to the least. Gemini limits nesting, so even the first has five levels in all.
const DETAILS: [Detail; 9] = [
    Detail { levels: 4, text: 2_000, inner_text: 1_000, values: 250 },
    Detail { levels: 4, text: 1_000, inner_text: 120, values: 50 },
    Detail { levels: 4, text: 600, inner_text: 0, values: 30 },
    Detail { levels: 3, text: 600, inner_text: 0, values: 30 },
    Detail { levels: 2, text: 400, inner_text: 0, values: 30 },
    Detail { levels: 1, text: 400, inner_text: 0, values: 30 },
    Detail { levels: 0, text: 200, inner_text: 0, values: 30 },
    Detail { levels: 0, text: 60, inner_text: 0, values: 10 },
    Detail { levels: 0, text: 0, inner_text: 0, values: 0 },
];

/// The ways in which a listed schema differs from the true one, and that a call must undo.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) renamed: BTreeMap<String, String>,
    pub(super) has_quoted_scalars: bool,
}

/// One field of an object.
struct Field<'a> {
    name: &'a str,
    listed: String,
    is_required: bool,
    place: Place<'a>,
}

/// A top-level field, as it is written so far.
struct Written<'a> {
    field: Field<'a>,
    schema: Value,
    bytes: usize,
    /// The details that are yet to be tried.
    details: &'static [Detail],
}

struct Writer<'w> {
    detail: Detail,
    places: usize,
    /// The objects that are being written, the outermost first.
    open: Vec<Vec<usize>>,
    changes: &'w mut Changes,
}

/// Lists the arguments of `schema`, which is valid JSON Schema 2020-12. `overflow` is the part of
/// the tool's description that had no room elsewhere.
pub(super) fn root(schema: &Value, overflow: Option<String>) -> (Map<String, Value>, Changes) {
    let (root, mut changes) = (Place::root(schema), Changes::default());
    let fields = fields(&root);
    let own = root.description().map(|text| shortened(text, DETAILS[0].inner_text));
    let mut notes = Vec::from_iter(own.into_iter().chain(alternatives(&root, &fields)));
    if !root.other_fields().is_empty() {
        notes.push("Other fields may be given too.".to_owned());
    }
    notes.extend(overflow);
    let room = MAX_BYTES.saturating_sub(json!(notes).to_string().len());

    let start = |field| Written { field, schema: Value::Null, bytes: 0, details: &DETAILS };
    let mut written: Vec<_> = fields.into_iter().map(start).collect();
    written.iter_mut().for_each(|it| it.write_next(&root, &mut changes));
    // The largest field gives way first, so that one large field costs the others nothing.
    let mut bytes: usize = written.iter().map(|it| it.bytes).sum();
    while bytes > room {
        let shrinkable = written.iter_mut().filter(|it| !it.details.is_empty());
        let Some(largest) = shrinkable.max_by_key(|it| it.bytes) else { break };
        bytes -= largest.bytes;
        largest.write_next(&root, &mut changes);
        bytes += largest.bytes;
    }
    if bytes > room {
        notes.push("The tool takes more fields than can be listed here.".to_owned());
        written.sort_by_key(|it| !it.field.is_required);
        while bytes > room {
            bytes -= written.pop().map_or(bytes, |it| it.bytes);
        }
    }
    let mut listed = Map::from_iter([("type".to_owned(), "object".into())]);
    describe(&mut listed, &notes);
    add_fields(&mut listed, written.into_iter().map(|it| (it.field, it.schema)).collect());
    (listed, changes)
}

impl Written<'_> {
    /// Writes the field with the next detail at which it has few enough places.
    fn write_next(&mut self, root: &Place<'_>, changes: &mut Changes) {
        while let [detail, rest @ ..] = self.details {
            self.details = rest;
            let open = vec![root.identity()];
            let mut writer = Writer { detail: *detail, places: MAX_PLACES, open, changes };
            if let Some(schema) = writer.field(&self.field, detail.levels) {
                let mentions = 1 + usize::from(self.field.is_required);
                self.bytes = schema.to_string().len() + mentions * (self.field.listed.len() + 4);
                self.schema = schema;
                return;
            }
        }
    }
}

impl Writer<'_> {
    fn field(&mut self, field: &Field<'_>, levels: i8) -> Option<Value> {
        let is_renamed = field.listed != field.name;
        if is_renamed {
            self.changes.renamed.insert(field.name.to_owned(), field.listed.clone());
        }
        let note = is_renamed.then(|| format!("Stands for `{}`.", shortened(field.name, 100)));
        self.place(&field.place, levels, note)
    }

    /// `None` if the field has too many places.
    fn place(&mut self, place: &Place<'_>, levels: i8, note: Option<String>) -> Option<Value> {
        self.places = self.places.checked_sub(1)?;
        self.changes.has_quoted_scalars |= quotes_scalars(place);
        let is_top = levels == self.detail.levels;
        let text = if is_top { self.detail.text } else { self.detail.inner_text };
        let Keywords { mut kept, mut notes } = Keywords::of(place, self.detail.values);
        let mut inner = Map::new();
        match place.kind {
            Kinds::ARRAY if levels < -MAX_NESTED_LISTS => {
                return Some(json!({ "type": "string", "description": "A list, as JSON text." }));
            }
            Kinds::ARRAY => {
                let items = place.inner(&place.any_item(), None);
                inner.insert("items".to_owned(), self.place(&items, levels - 1, None)?);
            }
            Kinds::OBJECT => notes.extend(self.object(place, levels, &mut inner)?),
            _ => {}
        }
        if text == 0 {
            kept.retain(|keyword, _| keyword == "type" || keyword == "enum");
            notes.retain(|_| self.detail.text > 0);
        }
        let own = place.description().filter(|_| text > 0).map(|it| shortened(it.trim(), text));
        describe(&mut kept, &Vec::from_iter(own.into_iter().chain(note).chain(notes)));
        kept.extend(inner);
        Some(kept.into())
    }

    /// Adds an object's fields to `listed`, and returns what is left to say of them.
    fn object(
        &mut self,
        place: &Place<'_>,
        levels: i8,
        listed: &mut Map<String, Value>,
    ) -> Option<Vec<String>> {
        let (names, identity) = (place.field_names(), place.identity());
        if names.is_empty() {
            return Some(Vec::new());
        }
        if levels <= 0 || (!identity.is_empty() && self.open.contains(&identity)) {
            return Some(vec![format!("Fields: {}.", shortened(&names.join(", "), 120))]);
        }
        let fields = fields(place);
        let notes = Vec::from_iter(alternatives(place, &fields));
        self.open.push(identity);
        let write = |field| self.field(&field, levels - 1).map(|schema| (field, schema));
        let written: Vec<_> = fields.into_iter().map(write).collect::<Option<_>>()?;
        self.open.pop();
        if !written.is_empty() {
            add_fields(listed, written);
        }
        Some(notes)
    }
}

/// The fields that may be given.
fn fields<'a>(object: &Place<'a>) -> Vec<Field<'a>> {
    let names = object.field_names();
    let fields = field_names(&names).into_iter().zip(&names).map(|(listed, &name)| Field {
        name,
        listed,
        is_required: object.rules.required.contains(&name),
        place: object.inner(&object.field(name), None),
    });
    fields.filter(|field| field.place.kinds != Kinds::NONE).collect()
}

fn alternatives(object: &Place<'_>, fields: &[Field<'_>]) -> Option<String> {
    let listed = |name: &&str| Some(&*fields.iter().find(|it| it.name == *name)?.listed);
    let set = |names: &Vec<&str>| Vec::from_iter(names.iter().filter_map(listed)).join(" and ");
    let sets = Vec::from_iter(object.alternatives.iter().map(set)).join("; or ");
    (!sets.is_empty()).then(|| format!("Give {}.", shortened(&sets, 400)))
}

fn describe(listed: &mut Map<String, Value>, lines: &[String]) {
    let text = lines.join("\n");
    if !text.trim().is_empty() {
        listed.insert("description".to_owned(), text.trim().into());
    }
}

fn add_fields(listed: &mut Map<String, Value>, fields: Vec<(Field<'_>, Value)>) {
    let required = fields.iter().filter(|(field, _)| field.is_required);
    let required: Vec<_> = required.map(|(field, _)| field.listed.clone()).collect();
    let properties = fields.into_iter().map(|(field, schema)| (field.listed, schema));
    listed.insert("properties".to_owned(), Map::from_iter(properties).into());
    if !required.is_empty() {
        listed.insert("required".to_owned(), required.into());
    }
}
