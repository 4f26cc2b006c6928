//! A JSON tree that can be inspected and changed, and still be written with its numbers exact.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter};
use serde_json::{Number, Value};

use super::{Json, JsonError, check_values, scan};

/// Doubles that are written out in full: too large for 64 bits, and still of a modest length.
const WHOLE: Range<f64> = 9e18..1e40;

/// A [`Value`], and the literals of those of its numbers that a `Value` can only approximate.
#[derive(Clone, Debug, Default)]
pub struct Exact {
    /// The tree, in which a very long number is the nearest double.
    pub value: Value,
    /// By the bits of that double.
    literals: HashMap<u64, Box<str>>,
    /// The bits of the doubles that need no literal, and so must not be given another number's.
    plain: HashSet<u64>,
}

impl Exact {
    /// Reads one JSON value.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        scan::check_depth(text.as_bytes())?;
        check_values(&[text])?;
        let mut exact = Self { value: serde_json::from_str(text)?, ..Self::default() };
        for (literal, double) in
            scan::numbers(text).filter_map(|text| Some((text, as_double(text)?)))
        {
            let long_integer = double.abs() >= WHOLE.end && !literal.contains(['.', 'e', 'E']);
            let is_plain = !long_integer && same_number(literal, &format!("{double:e}"));
            exact.note(double.to_bits(), (!is_plain).then_some(literal))?;
        }
        Ok(exact)
    }

    /// Notes a double, with its literal if it needs one.
    ///
    /// Of equal numbers the shortest spelling is kept, so that no text grows much when it is written.
    fn note(&mut self, bits: u64, literal: Option<&str>) -> Result<(), JsonError> {
        if literal.is_none() {
            self.plain.insert(bits);
        }
        let Some(literal) = literal.map(Box::from).or_else(|| self.literals.remove(&bits)) else {
            return Ok(());
        };
        let is_plain = self.plain.contains(&bits);
        let other = match is_plain {
            true => &*format!("{:e}", f64::from_bits(bits)),
            false => self.literals.get(&bits).unwrap_or(&literal),
        };
        if !same_number(other, &literal) {
            return Err(JsonError::Indistinct(other.to_owned(), literal.into()));
        }
        if !is_plain && literal.len() <= other.len() {
            self.literals.insert(bits, literal);
        }
        Ok(())
    }

    /// Whether `number`, found in this tree, only approximates what was written.
    pub fn approximates(&self, number: &Number) -> bool {
        let double = number.as_f64().filter(|_| number.is_f64());
        double.is_some_and(|double| self.literals.contains_key(&double.to_bits()))
    }

    /// The integer that `number` is, if it was written with a zero fraction or an exponent.
    pub fn as_integer(&self, number: &Number) -> Option<Number> {
        let double = number.as_f64().filter(|_| number.is_f64() && !self.approximates(number))?;
        (double.fract() == 0.0 && double.abs() <= (1_u64 << 53) as f64)
            .then(|| (double as i64).into())
    }

    /// Takes the tree out of `other`, so that it can be made a part of this one.
    pub fn graft(&mut self, other: Self) -> Result<Value, JsonError> {
        other.plain.iter().try_for_each(|bits| self.note(*bits, None))?;
        other.literals.iter().try_for_each(|(bits, literal)| self.note(*bits, Some(literal)))?;
        Ok(other.value)
    }

    /// Writes a part of this tree, or a value built from its parts, as compact JSON.
    pub fn render(&self, value: &Value) -> String {
        let mut out = Vec::new();
        let mut writer = serde_json::Serializer::with_formatter(&mut out, Literals(&self.literals));
        value.serialize(&mut writer).expect("a JSON value always serialises");
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    /// Writes the whole tree.
    pub fn to_json(&self) -> Result<Json, JsonError> {
        Json::parse(&self.render(&self.value))
    }
}

impl From<Value> for Exact {
    fn from(value: Value) -> Self {
        let (mut plain, mut unseen) = (HashSet::new(), vec![&value]);
        while let Some(value) = unseen.pop() {
            match value {
                Value::Array(items) => unseen.extend(items),
                Value::Object(fields) => unseen.extend(fields.values()),
                other => plain.extend(other.as_f64().filter(|_| other.is_f64()).map(f64::to_bits)),
            }
        }
        Self { value, literals: HashMap::new(), plain }
    }
}

/// The double that a [`Value`] holds for `literal`, unless it holds an integer.
fn as_double(literal: &str) -> Option<f64> {
    literal.parse::<Number>().ok().filter(Number::is_f64)?.as_f64()
}

/// Whether two literals that round to one double have the same significant digits.
fn same_number(a: &str, b: &str) -> bool {
    let digits = |literal: &str| {
        let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    digits(a) == digits(b)
}

struct Literals<'a>(&'a HashMap<u64, Box<str>>);

impl Formatter for Literals<'_> {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, double: f64) -> io::Result<()> {
        match self.0.get(&double.to_bits()) {
            Some(literal) => writer.write_all(literal.as_bytes()),
            // A whole number too large for 64 bits stays a whole number, not `1e20`.
            None if WHOLE.contains(&double.abs()) => write!(writer, "{double}"),
            None => CompactFormatter.write_f64(writer, double),
        }
    }
}
