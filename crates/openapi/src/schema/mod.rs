//! Turns the schemas that one operation reaches into self-contained JSON Schema 2020-12.
//!
//! The schemas of a large document form one circular graph, so a copy of all that an operation
//! reaches would be a copy of the document. The graph is walked breadth first under a budget, and
//! what lies beyond it accepts any value of its type. Every departure from the document is in that
//! direction: input that the API would take is never refused.

mod additions;
mod keywords;
mod shape;

use std::collections::HashMap;

use serde_json::{Map, Value, json};

pub(crate) use additions::Additions;
pub(crate) use keywords::{PatternCache, add_note, clean_description, coerce};
pub(crate) use shape::{Shape, ShapeFields};

use crate::error::Reason;
use shape::{ANNOTATIONS, MAX_VARIANTS, ShapeIdentity};

/// How deeply schemas nest before they are loosened, which bounds every recursion over them.
const MAX_DEPTH: usize = 24;

/// About how many bytes of memory one member of a JSON tree takes.
const MEMBER_BYTES: usize = 128;

/// The weight up to which a schema without children is repeated instead of referred to.
const INLINE_BYTES: usize = 16 * MEMBER_BYTES;

/// The schemas of one operation: [`add`](Self::add) them all, [`explore`](Self::explore), then
/// [`write`](Self::write) each.
pub(crate) struct SchemaBuilder<'a, 'p> {
    /// The schemas in breadth-first order.
    entries: Vec<SchemaEntry<'a>>,
    known: HashMap<(ShapeIdentity, bool), SchemaId>,
    /// The bytes of memory that the written schemas may still take.
    budget: usize,
    /// How many subtypes and added fields one object may list.
    max_additions: usize,
    patterns: &'p mut PatternCache,
    definitions: Map<String, Value>,
}

/// A schema that was added to [`SchemaBuilder`].
#[derive(Clone, Copy)]
pub(crate) struct SchemaId(usize);

struct SchemaEntry<'a> {
    shape: Shape<'a>,
    /// Whether the schema is written as an `anyOf` of its variants. A variant never is, so no cycle
    /// of references can be followed without going deeper into the input.
    is_choice: bool,
    depth: usize,
    uses: usize,
    keywords: Map<String, Value>,
    children: Vec<(ChildSlot<'a>, SchemaId)>,
    /// The name of its discriminator, and what is added to that property's description.
    discriminator: Option<(&'a str, String)>,
    /// Its name under `$defs`, once it is there.
    defined_as: Option<String>,
}

/// Where a child stands in its parent.
#[derive(Clone, Copy)]
enum ChildSlot<'a> {
    Only(&'static str),
    Listed(&'static str),
    Named(&'static str, &'a str),
    /// One of several schemas that subtypes give the property of this name.
    Alternative(&'a str),
}

impl<'a, 'p> SchemaBuilder<'a, 'p> {
    pub(crate) fn new(budget: usize, max_additions: usize, patterns: &'p mut PatternCache) -> Self {
        Self {
            entries: Vec::new(),
            known: HashMap::new(),
            budget,
            max_additions,
            patterns,
            definitions: Map::new(),
        }
    }

    /// Registers one use of `shape`.
    pub(crate) fn add(&mut self, shape: Shape<'a>) -> SchemaId {
        let is_choice = shape.has_choice();
        self.enter(shape, is_choice, 0)
    }

    /// Finds the schemas under those that were added, as far as the budget goes.
    pub(crate) fn explore(&mut self) -> Result<(), Reason> {
        let mut next = 0;
        while self.budget > 0 && self.entries.get(next).is_some_and(|entry| entry.depth < MAX_DEPTH)
        {
            let shape = self.entries[next].shape.clone();
            if self.entries[next].is_choice {
                self.explore_choice(SchemaId(next), &shape)?;
            } else {
                self.explore_object(SchemaId(next), &shape)?;
                self.explore_array(SchemaId(next), &shape)?;
            }
            next += 1;
        }
        Ok(())
    }

    /// The schema, or a reference to it if it is recursive or worth sharing.
    pub(crate) fn write(&mut self, id: SchemaId) -> Map<String, Value> {
        let entry = &self.entries[id.0];
        let is_small =
            || entry.children.is_empty() && estimate_members_size(&entry.keywords) <= INLINE_BYTES;
        if entry.uses == 1 || is_small() {
            return self.write_out(id);
        }
        let name = entry.defined_as.clone().unwrap_or_else(|| self.reserve_name(id));
        Map::from_iter([("$ref".to_owned(), format!("#/$defs/{name}").into())])
    }

    /// What is left of the budget.
    pub(crate) fn unspent(&self) -> usize {
        self.budget
    }

    /// The `$defs` that the written schemas refer to.
    pub(crate) fn into_definitions(mut self) -> Map<String, Value> {
        // An entry is named no later than when its first parent is written, and that comes before it.
        for index in 0..self.entries.len() {
            if let Some(name) = self.entries[index].defined_as.clone() {
                let schema = self.write_out(SchemaId(index));
                self.definitions.insert(name, schema.into());
            }
        }
        self.definitions
    }

    fn enter(&mut self, shape: Shape<'a>, is_choice: bool, depth: usize) -> SchemaId {
        let id = SchemaId(self.entries.len());
        let id = *self.known.entry((shape.identity(), is_choice)).or_insert(id);
        self.spend(2 * MEMBER_BYTES);
        if let Some(entry) = self.entries.get_mut(id.0) {
            entry.uses += 1;
            return id;
        }
        let mut keywords = keywords::kind(&shape);
        if self.budget > 0 {
            let rules = if is_choice { Map::new() } else { keywords::rules(&shape, self.patterns) };
            for (keyword, value) in rules.into_iter().chain(keywords::annotations(&shape)) {
                // One huge `enum` or example must not use up what the other fields need.
                let size = estimate_size(&value);
                if size <= INLINE_BYTES.max(self.budget / 4) {
                    self.spend(size);
                    keywords.insert(keyword, value);
                }
            }
        }
        self.entries.push(SchemaEntry {
            shape,
            is_choice,
            depth,
            uses: 1,
            keywords,
            children: Vec::new(),
            discriminator: None,
            defined_as: None,
        });
        id
    }

    /// `oneOf` is written as `anyOf` too: real alternatives overlap, and loosened ones always do.
    fn explore_choice(&mut self, id: SchemaId, shape: &Shape<'a>) -> Result<(), Reason> {
        let Some(variants) = shape.variants()? else {
            self.spend(MAX_VARIANTS * MEMBER_BYTES);
            return Ok(());
        };
        for variant in variants {
            let child = self.enter(variant.apart_from(shape), false, self.entries[id.0].depth + 1);
            self.entries[id.0].children.push((ChildSlot::Listed("anyOf"), child));
        }
        Ok(())
    }

    fn explore_object(&mut self, id: SchemaId, shape: &Shape<'a>) -> Result<(), Reason> {
        let ShapeFields { offered, required } = shape.fields()?;
        let most = self.max_additions.min(self.budget / (16 * MEMBER_BYTES));
        let Additions { fields: added, is_complete, discriminator } =
            shape.additions(&offered, most);
        for (name, field) in offered {
            self.attach(id, ChildSlot::Named("properties", name), field);
        }
        for (name, field) in &added {
            let slot = match added.iter().filter(|(other, _)| other == name).count() {
                1 => ChildSlot::Named("properties", name),
                _ => ChildSlot::Alternative(name),
            };
            self.attach(id, slot, field.clone());
        }
        self.spend(discriminator.as_ref().map_or(0, |(_, note)| note.len()));
        self.entries[id.0].discriminator = discriminator;
        if !required.is_empty() {
            self.entries[id.0].keywords.insert("required".into(), required.into());
        }
        let patterned = shape.part_with("patternProperties");
        for (pattern, schema) in patterned.iter().flat_map(|part| part.entries("patternProperties"))
        {
            if !self.patterns.usable(pattern) {
                // Without the pattern there is no telling which properties are additional.
                return Ok(());
            }
            self.attach(id, ChildSlot::Named("patternProperties", pattern), Shape::of([schema])?);
        }
        match shape.get("additionalProperties").filter(|_| is_complete) {
            Some(more) if more.value.is_boolean() => {
                self.entries[id.0]
                    .keywords
                    .insert("additionalProperties".into(), more.value.clone());
            }
            Some(more) => {
                self.attach(id, ChildSlot::Only("additionalProperties"), Shape::of([more])?)
            }
            None => {}
        }
        Ok(())
    }

    fn explore_array(&mut self, id: SchemaId, shape: &Shape<'a>) -> Result<(), Reason> {
        let listed_items = shape.get("items").is_some_and(|items| items.value.is_array());
        let tuple = if listed_items { "items" } else { "prefixItems" };
        for item in shape.part_with(tuple).iter().flat_map(|part| part.items(tuple)) {
            self.attach(id, ChildSlot::Listed("prefixItems"), Shape::of([item])?);
        }
        if shape.get("items").is_some() && !listed_items {
            self.attach(id, ChildSlot::Only("items"), shape.child("items")?);
        }
        Ok(())
    }

    fn attach(&mut self, parent: SchemaId, slot: ChildSlot<'a>, mut shape: Shape<'a>) {
        if let ChildSlot::Named(_, name) | ChildSlot::Alternative(name) = slot {
            shape.name = shape.name.or(Some(name));
        }
        let is_choice = shape.has_choice();
        let child = self.enter(shape, is_choice, self.entries[parent.0].depth + 1);
        self.entries[parent.0].children.push((slot, child));
    }

    fn spend(&mut self, size: usize) {
        self.budget = self.budget.saturating_sub(size);
    }

    fn write_out(&mut self, id: SchemaId) -> Map<String, Value> {
        let entry = &self.entries[id.0];
        let or_null = entry.is_choice && entry.shape.is_nullable();
        let mut out = entry.keywords.clone();
        for (slot, child) in entry.children.clone() {
            let mut child = self.write(child);
            match slot {
                ChildSlot::Only(keyword) => drop(out.insert(keyword.into(), child.into())),
                ChildSlot::Named(keyword, name) => {
                    out.entry(keyword).or_insert(json!({}))[name] = child.into()
                }
                ChildSlot::Alternative(name) => {
                    let child = Value::from(child);
                    match &mut out.entry("properties").or_insert(json!({}))[name]["anyOf"] {
                        Value::Array(list) if list.contains(&child) => {}
                        Value::Array(list) => list.push(child),
                        absent => *absent = json!([child]),
                    }
                }
                ChildSlot::Listed(keyword) => {
                    // A variant inherits its parent's description, which need not be said twice.
                    child.retain(|key, value| {
                        !ANNOTATIONS.contains(&key.as_str()) || out.get(key) != Some(value)
                    });
                    if let Value::Array(list) = out.entry(keyword).or_insert(json!([])) {
                        list.push(child.into());
                    }
                }
            }
        }
        if let Some((name, note)) = &self.entries[id.0].discriminator
            && let Some(property) = out.get_mut("properties").and_then(|all| all.get_mut(name))
        {
            add_note(property, note);
        }
        if or_null && let Some(Value::Array(variants)) = out.get_mut("anyOf") {
            variants.push(json!({ "type": "null" }));
        }
        out
    }

    /// Takes a free name under `$defs` that needs no escaping in a reference.
    fn reserve_name(&mut self, id: SchemaId) -> String {
        let wanted = self.entries[id.0].shape.name.unwrap_or("schema");
        let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        while name.is_empty() || self.definitions.contains_key(&name) {
            name = format!("{name}_{}", id.0);
        }
        self.definitions.insert(name.clone(), Value::Null);
        self.entries[id.0].defined_as = Some(name.clone());
        name
    }
}

/// Whether an example is small enough to be copied into every operation that refers to it.
pub(crate) fn is_small_example(example: &Value) -> bool {
    estimate_size(example) <= 4 * INLINE_BYTES
}

/// About how many bytes of memory `value` takes.
fn estimate_size(value: &Value) -> usize {
    MEMBER_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(estimate_size).sum(),
            Value::Object(members) => estimate_members_size(members),
            _ => 0,
        }
}

fn estimate_members_size(members: &Map<String, Value>) -> usize {
    members.values().map(estimate_size).sum()
}
