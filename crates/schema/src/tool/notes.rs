//! Sorts a place's keywords into those that every host takes, and sentences for all the others.

use serde_json::{Map, Value};

use super::kinds::Kinds;
use super::place::Place;

/// The most of one value, pattern or list that a sentence quotes.
const QUOTED_BYTES: usize = 300;
const EXAMPLE_BYTES: usize = 1_000;

/// The listed form of one place, without the places inside it.
#[derive(Default)]
pub(super) struct Keywords {
    pub(super) kept: Map<String, Value>,
    pub(super) notes: Vec<String>,
}

impl Keywords {
    /// An `enum` of more than `max_values` strings is left out, and its start is quoted.
    pub(super) fn of(place: &Place<'_>, max_values: usize) -> Self {
        let mut listed = Self::default();
        listed.kept.insert("type".to_owned(), type_name(place.kind).into());
        listed.other_kinds(place);
        listed.values(place, max_values);
        match place.kind {
            Kinds::OBJECT => listed.object(place),
            Kinds::ARRAY => listed.array(place),
            Kinds::TEXT => listed.string(place),
            Kinds::BOOLEAN => {}
            _ => listed.number(place),
        }
        listed.annotations(place);
        listed
    }

    fn other_kinds(&mut self, place: &Place<'_>) {
        let Place { kinds, kind, .. } = *place;
        if kinds.is_any() {
            self.note("Any JSON value. Write an object or a list as JSON text.");
            return;
        }
        let is_covered =
            |other| other == kind || (other == Kinds::INTEGER && kinds.has(Kinds::FRACTION));
        let others = Kinds::TYPES.iter().filter(|it| kinds.has(it.0) && !is_covered(it.0));
        let mut others: Vec<_> = others.map(|it| it.1).collect();
        let is_free_text = kinds.has(Kinds::TEXT) && place.rules.values.is_none();
        others.extend((kinds.has(Kinds::EMPTY) && !is_free_text).then_some("\"\""));
        if !others.is_empty() {
            self.note(format!("Also takes: {}.", others.join(", ")));
        }
    }

    /// Gemini takes an `enum` only of strings, and none of them empty.
    fn values(&mut self, place: &Place<'_>, max_values: usize) {
        let shown = |value: &&&Value| !Kinds::of_value(value).has(Kinds::NULL.or(Kinds::EMPTY));
        let values: Vec<_> = place.rules.values.iter().flatten().filter(shown).copied().collect();
        if values.is_empty() {
            return;
        }
        let is_only_text = values.iter().all(|it| it.is_string()) && !quotes_scalars(place);
        if place.kind == Kinds::TEXT && is_only_text && values.len() <= max_values {
            self.kept.insert("enum".to_owned(), values.into_iter().cloned().collect());
        } else {
            let all = Vec::from_iter(values.iter().map(ToString::to_string)).join(", ");
            self.note(format!("Values: {}.", shortened(&all, QUOTED_BYTES)));
        }
    }

    fn object(&mut self, place: &Place<'_>) {
        let others = place.other_fields();
        if !others.is_empty() {
            let other = place.inner(&others, None);
            let kind = if other.kinds.is_any() { "any" } else { type_name(other.kind) };
            self.note(format!("Takes keys of your own, with values of type {kind}."));
        }
        self.say(place, "minProperties", "Fewest fields");
        self.say(place, "maxProperties", "Most fields");
    }

    fn array(&mut self, place: &Place<'_>) {
        self.keep(place, &["minItems", "maxItems"]);
        let positions = place.positions().map(|it| type_name(place.inner(&it, None).kind));
        let positions = Vec::from_iter(positions).join(", ");
        if !positions.is_empty() {
            self.note(format!("The items, in order: {}.", shortened(&positions, QUOTED_BYTES)));
        }
        if place.keyword("uniqueItems").is_some_and(|it| *it == true) {
            self.note("No item may be repeated.");
        }
    }

    fn string(&mut self, place: &Place<'_>) {
        self.keep(place, &["minLength", "maxLength"]);
        self.keep_if(place, "format", "Format", |format| format == "date-time");
        self.keep_if(place, "pattern", "Pattern", is_plain_pattern);
        self.say(place, "contentEncoding", "Encoding");
        self.say(place, "contentMediaType", "Media type");
    }

    fn number(&mut self, place: &Place<'_>) {
        self.keep(place, &["minimum", "maximum"]);
        let is_integer = place.kind == Kinds::INTEGER;
        self.keep_if(place, "format", "Format", |it| is_integer && matches!(it, "int32" | "int64"));
        self.say(place, "exclusiveMinimum", "Greater than");
        self.say(place, "exclusiveMaximum", "Less than");
        self.say(place, "multipleOf", "A multiple of");
    }

    fn annotations(&mut self, place: &Place<'_>) {
        self.keep(place, &["title"]);
        if let Some(default) = place.keyword("default").filter(|it| !it.is_null()) {
            let is_listed = self.kept.get("enum").and_then(Value::as_array);
            let fits = Kinds::of_value(default) == place.kind
                || (place.kind == Kinds::FRACTION && default.is_number());
            match fits && is_listed.is_none_or(|values| values.contains(default)) {
                true => self.keep(place, &["default"]),
                false => self.quote("Default", &default.to_string()),
            }
        }
        let examples = place.keyword("examples").and_then(Value::as_array);
        for example in examples.into_iter().flatten().chain(place.keyword("example")).take(2) {
            // A model copies an example, so one that is too long is left out and never cut.
            let example = example.as_str().map_or(example.to_string(), str::to_owned);
            self.notes
                .extend((example.len() <= EXAMPLE_BYTES).then(|| format!("Example: {example}")));
        }
        if place.keyword("deprecated").is_some_and(|it| *it == true) {
            self.note("Deprecated.");
        }
    }

    fn keep(&mut self, place: &Place<'_>, keywords: &[&str]) {
        let stated = |keyword: &&str| Some((keyword.to_string(), place.keyword(keyword)?.clone()));
        self.kept.extend(keywords.iter().filter_map(stated));
    }

    fn keep_if(
        &mut self,
        place: &Place<'_>,
        keyword: &str,
        label: &str,
        is_taken: impl Fn(&str) -> bool,
    ) {
        match place.keyword(keyword).and_then(Value::as_str).is_some_and(is_taken) {
            true => self.keep(place, &[keyword]),
            false => self.say(place, keyword, label),
        }
    }

    fn say(&mut self, place: &Place<'_>, keyword: &str, label: &str) {
        if let Some(value) = place.keyword(keyword) {
            self.quote(label, &value.as_str().map_or(value.to_string(), str::to_owned));
        }
    }

    /// A full stop could be taken for a part of the value, so each quotation ends its line.
    fn quote(&mut self, label: &str, value: &str) {
        self.note(format!("{label}: {}", shortened(value, QUOTED_BYTES)));
    }

    fn note(&mut self, sentence: impl Into<String>) {
        self.notes.push(sentence.into());
    }
}

/// Whether the place is listed as a string, although it takes only some words, or else a number or
/// a boolean.
pub(super) fn quotes_scalars(place: &Place<'_>) -> bool {
    let scalars = Kinds::FRACTION.or(Kinds::INTEGER).or(Kinds::BOOLEAN);
    place.kind == Kinds::TEXT && place.rules.values.is_some() && place.kinds.has(scalars)
}

fn type_name(kind: Kinds) -> &'static str {
    Kinds::TYPES.iter().find(|it| it.0 == kind).map_or("string", |it| it.1)
}

/// Whether every dialect of regular expressions reads `pattern`. OpenAI refuses lookaround, and
/// JavaScript's validators refuse an escape that means nothing.
pub(super) fn is_plain_pattern(pattern: &str) -> bool {
    let (mut characters, mut in_class) = (pattern.chars(), false);
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        let is_plain = match character {
            '\\' => characters.next().is_some_and(|it| match it {
                // A class such as `\w` cannot begin a range.
                'd' | 'D' | 'w' | 'W' | 's' | 'S' => {
                    !in_class || !rest[1..].starts_with('-') || rest[1..].starts_with("-]")
                }
                '-' => in_class,
                _ => r"nrt^$\.*+?()[]{}|/".contains(it),
            }),
            '(' => in_class || !rest.starts_with('?') || rest.starts_with("?:"),
            '[' => !std::mem::replace(&mut in_class, true),
            ']' => std::mem::replace(&mut in_class, false),
            '{' => in_class || rest.starts_with(|it: char| it.is_ascii_digit()),
            _ => true,
        };
        if !is_plain {
            return false;
        }
    }
    true
}

/// `text` in about `bytes` bytes at most.
pub(super) fn shortened(text: &str, bytes: usize) -> String {
    duta_types::clip(text, text[..text.floor_char_boundary(bytes)].chars().count())
}
