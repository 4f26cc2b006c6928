//! A JSON tree that can be inspected and changed, and still be written with its numbers exact.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Number, Value};

use super::literals::Literals;
use super::{Json, JsonError, check_values, replace_lone_surrogates, scan};

/// A [`Value`], and the literals of those of its numbers that a `Value` can only approximate.
#[derive(Clone, Debug, Default)]
pub struct ExactJson {
    /// The tree, in which a very long number is the nearest double. Numbers that share their
    /// nearest double are kept apart by neighbouring ones, so check a bound on [`Self::rounded`].
    pub value: Value,
    literals: Box<Literals>,
}

impl ExactJson {
    /// Reads one JSON value.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        scan::check_depth(text.as_bytes())?;
        check_values(&[text])?;
        let text = &*replace_lone_surrogates(text);
        let mut value = serde_json::from_str(text)?;
        let (plain, long): (Vec<_>, Vec<_>) = scan::numbers(text)
            .filter_map(|(at, literal)| Some((at, literal, parse_double(literal)?)))
            .partition(|(_, literal, double)| Literals::is_plain(literal, *double));
        let mut literals = Literals::from_iter(plain.into_iter().map(|(.., double)| double));
        // A tree does not say where in the text a number was, so stand-ins are put into the text.
        let (mut rewritten, mut copied) = (String::new(), 0);
        for (at, literal, nearest) in long {
            let double = literals.add(literal, nearest)?;
            if double.to_bits() != nearest.to_bits() {
                rewritten.extend([&text[copied..at], &format!("{double:e}")]);
                copied = at + literal.len();
            }
        }
        if copied > 0 {
            value = serde_json::from_str(&(rewritten + &text[copied..]))?;
        }
        Ok(Self { value, literals: Box::new(literals) })
    }

    /// The tree with every number as its nearest double, which is what a reader of its text sees.
    pub fn rounded(&self) -> Cow<'_, Value> {
        let (nearest, mut tree) = (self.literals.stand_ins().collect(), Cow::Borrowed(&self.value));
        if self.has_close_numbers() {
            replace_doubles(tree.to_mut(), &nearest);
        }
        tree
    }

    /// Whether two of its numbers differ only beyond a double's precision.
    pub fn has_close_numbers(&self) -> bool {
        self.literals.stand_ins().next().is_some()
    }

    /// Whether `number`, found in this tree, only approximates what was written.
    fn approximates(&self, number: &Number) -> bool {
        as_double(number).is_some_and(|double| self.literals.has_literal(double))
    }

    /// The integer that `number` is, if it was written with a zero fraction or an exponent.
    pub fn as_integer(&self, number: &Number) -> Option<Number> {
        let double = as_double(number).filter(|_| !self.approximates(number))?;
        (double.fract() == 0.0 && double.abs() <= (1_u64 << 53) as f64)
            .then(|| (double as i64).into())
    }

    /// Takes over the numbers of `other`, and returns its tree, which may then be put inside this one.
    pub fn import_tree(&mut self, mut other: Self) -> Result<Value, JsonError> {
        let changes = self.literals.merge(&other.literals)?;
        if !changes.is_empty() {
            replace_doubles(&mut other.value, &changes);
        }
        Ok(other.value)
    }

    /// Writes a part of this tree, or a value built from its parts, as compact JSON.
    pub fn render(&self, value: &Value) -> String {
        let mut out = Vec::new();
        let mut writer = serde_json::Serializer::with_formatter(&mut out, &*self.literals);
        value.serialize(&mut writer).expect("a JSON value always serialises");
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    /// Writes the whole tree.
    pub fn to_json(&self) -> Result<Json, JsonError> {
        Json::parse(&self.render(&self.value))
    }
}

impl From<Value> for ExactJson {
    fn from(mut value: Value) -> Self {
        let literals = numbers(&mut value).filter_map(|number| as_double(number)).collect();
        Self { value, literals: Box::new(literals) }
    }
}

/// Replaces each double whose bits are a key of `changes`.
fn replace_doubles(value: &mut Value, changes: &HashMap<u64, f64>) {
    for number in numbers(value) {
        let changed = as_double(number).and_then(|double| changes.get(&double.to_bits()));
        if let Some(changed) = changed.copied().and_then(Number::from_f64) {
            *number = changed;
        }
    }
}

fn numbers(value: &mut Value) -> impl Iterator<Item = &mut Number> {
    let mut unseen = vec![value];
    std::iter::from_fn(move || {
        loop {
            match unseen.pop()? {
                Value::Array(items) => unseen.extend(items),
                Value::Object(fields) => unseen.extend(fields.values_mut()),
                Value::Number(number) => return Some(number),
                _ => {}
            }
        }
    })
}

/// The double that `number` holds, unless it holds an integer.
fn as_double(number: &Number) -> Option<f64> {
    number.as_f64().filter(|_| number.is_f64())
}

fn parse_double(literal: &str) -> Option<f64> {
    as_double(&literal.parse().ok()?)
}
