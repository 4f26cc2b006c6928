//! Reads a call's arguments back from their listed form, and words replies in the listed names.

use std::cmp::Reverse;
use std::fmt;

use duta_types::{ExactJson, Json, clip};
use serde_json::{Map, Value};

use super::ArgumentMapping;
use super::kinds::Kinds;
use super::names::field_names;
use super::place::{Declarations, Place};

/// JSON text may hold more JSON text, so the depth of the arguments does not bound the walk.
const MAX_LEVELS: usize = 64;

/// A field was given under both its listed name and its true name.
#[derive(Debug)]
pub struct RepeatedField {
    listed: String,
    name: String,
}

impl ArgumentMapping {
    /// Gives fields their true names, reads JSON text where text does not fit, and leaves out an
    /// optional field that is `""` and cannot be. All else is left for the true schema to judge.
    pub fn restore(&self, arguments: Json) -> Result<Json, RepeatedField> {
        let text = arguments.as_str();
        let may_change = !self.renamed.is_empty()
            || self.has_quoted_scalars
            || ["\"{", "\"[", "\" ", "\"\\n", ":\"\""].iter().any(|start| text.contains(start));
        let Some(Ok(mut exact)) = may_change.then(|| ExactJson::parse(text)) else {
            return Ok(arguments);
        };
        let mut value = exact.value.take();
        let mut restorer = Restorer { numbers: &mut exact, has_changed: false };
        if let Value::Object(fields) = &mut value {
            restorer.object(fields, &Place::root(&self.schema), MAX_LEVELS)?;
        }
        let restored = restorer.has_changed.then(|| Json::parse(&exact.render(&value)).ok());
        Ok(restored.flatten().unwrap_or(arguments))
    }

    /// `text`, which speaks of fields by their true names, with their listed names instead.
    pub fn with_listed_names(&self, text: &str) -> String {
        let mut names: Vec<_> = self.renamed.iter().filter(|it| !it.0.trim().is_empty()).collect();
        names.sort_by_key(|(name, _)| Reverse(name.len()));
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let (mut out, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            let found =
                names.iter().filter(|_| !out.ends_with(is_word)).find_map(|(name, listed)| {
                    let after = rest.strip_prefix(name.as_str())?;
                    (!after.starts_with(is_word)).then_some((listed.as_str(), after))
                });
            let (written, after) = found.unwrap_or(rest.split_at(first.len_utf8()));
            out.push_str(written);
            rest = after;
        }
        out
    }
}

struct Restorer<'a> {
    numbers: &'a mut ExactJson,
    has_changed: bool,
}

impl Restorer<'_> {
    fn value<'a>(
        &mut self,
        value: &mut Value,
        outer: &Place<'a>,
        declared: &Declarations<'a>,
        levels: usize,
    ) -> Result<(), RepeatedField> {
        let Some(levels) = levels.checked_sub(1) else { return Ok(()) };
        if let Some(read) = value.as_str().and_then(|text| self.read(text, outer, declared)) {
            (*value, self.has_changed) = (read, true);
        }
        match value {
            // What is inside a value of any type was never listed, so it is as its sender meant it.
            Value::Object(_) | Value::Array(_) if outer.inner(declared, None).kinds.is_any() => {}
            Value::Object(fields) => {
                self.object(fields, &outer.inner(declared, Some(Kinds::OBJECT)), levels)?;
            }
            Value::Array(items) => {
                let place = outer.inner(declared, Some(Kinds::ARRAY));
                let (positions, rest) = (Vec::from_iter(place.positions()), place.items());
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, &place, positions.get(index).unwrap_or(&rest), levels)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn object(
        &mut self,
        fields: &mut Map<String, Value>,
        place: &Place<'_>,
        levels: usize,
    ) -> Result<(), RepeatedField> {
        let names = place.field_names();
        if fields.keys().any(|given| !names.contains(&given.as_str())) {
            for (listed, &name) in field_names(&names).into_iter().zip(&names) {
                if listed != name
                    && let Some(value) = fields.remove(&listed)
                {
                    self.has_changed = true;
                    if fields.insert(name.to_owned(), value).is_some() {
                        return Err(RepeatedField { listed, name: name.to_owned() });
                    }
                }
            }
        }
        fields.retain(|name, value| {
            let is_unset = *value == ""
                && !place.rules.required.contains(&name.as_str())
                && !place.inner(&place.field(name), None).kinds.has(Kinds::EMPTY);
            self.has_changed |= is_unset;
            !is_unset
        });
        let others = place.other_fields();
        for (name, value) in fields {
            if names.contains(&name.as_str()) {
                self.value(value, place, &place.field(name), levels)?;
            } else if !place.inner(&others, None).kinds.is_any() {
                self.value(value, place, &others, levels)?;
            }
        }
        Ok(())
    }

    /// The value that `text` spells, if that is what the listed schema asked its sender for.
    fn read<'a>(
        &mut self,
        text: &str,
        outer: &Place<'a>,
        declared: &Declarations<'a>,
    ) -> Option<Value> {
        let place = outer.inner(declared, Some(Kinds::TEXT));
        let containers = Kinds::OBJECT.or(Kinds::ARRAY);
        let wanted = match &place.rules.values {
            _ if place.kinds.is_any() || !place.kinds.has(Kinds::TEXT) => {
                place.kinds.and(containers)
            }
            Some(words) if words.iter().all(|word| **word != text) => place.kinds,
            _ => return None,
        };
        let read = ExactJson::parse(text).ok()?;
        let kind = Kinds::of_value(&read.value);
        let fits = wanted.has(kind) && !read.value.is_string() && !read.value.is_null();
        fits.then(|| self.numbers.import_tree(read).ok())?
    }
}

impl fmt::Display for RepeatedField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (listed, name) = (&self.listed, clip(&self.name, 80));
        write!(f, "`{listed}` and `{name}` are the same field, so give only `{listed}`")
    }
}

impl std::error::Error for RepeatedField {}
