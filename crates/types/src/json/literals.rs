//! The numbers of a tree that a double cannot hold, each keyed by the double that stands for it.
//!
//! That is the number's nearest double, unless another number of the tree has it already. The
//! number then gets a stand-in: the next double that is free.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use serde_json::ser::{CompactFormatter, Formatter};

use super::JsonError;

/// Doubles that are written out in full: too large for 64 bits, and still of a modest length.
const WHOLE: Range<f64> = 9e18..1e40;

/// The literals of one tree. Each double is kept as its bits, since `f64` cannot be hashed.
#[derive(Clone, Debug, Default)]
pub(super) struct Literals {
    /// The literal that each double stands for.
    by_double: HashMap<u64, Box<str>>,
    /// The double that stands for a literal, by that literal's nearest double and its digits.
    by_number: HashMap<(u64, String), u64>,
    /// The doubles that need no literal, and so must not be given another number's.
    plain: HashSet<u64>,
    /// Maps a double that is taken to a later one to try, so that no search walks a long run twice.
    skips: HashMap<u64, u64>,
}

impl Literals {
    /// Whether `double` is written with the value of `literal`, which rounds to it.
    pub(super) fn is_plain(literal: &str, double: f64) -> bool {
        let long_integer = double.abs() >= WHOLE.end && !literal.contains(['.', 'e', 'E']);
        !long_integer && digits(literal) == shortest_digits(double)
    }

    /// Adds a number that needs no literal, and returns the double that stands for it.
    pub(super) fn add_plain(&mut self, double: f64) -> Result<f64, JsonError> {
        let bits = double.to_bits();
        if self.by_double.contains_key(&bits) {
            if self.by_number.get(&(bits, shortest_digits(double))) != Some(&bits) {
                return self.add(&format_double(double), double);
            }
            self.by_double.remove(&bits);
        }
        self.plain.insert(bits);
        Ok(double)
    }

    /// Adds a literal that rounds to `nearest`, and returns the double that stands for it.
    ///
    /// Of equal numbers the shortest spelling is kept, so that no text grows much when it is written.
    pub(super) fn add(&mut self, literal: &str, nearest: f64) -> Result<f64, JsonError> {
        let number = (nearest.to_bits(), digits(literal));
        if self.plain.contains(&number.0) && number.1 == shortest_digits(nearest) {
            return Ok(nearest);
        }
        let bits = self.by_number.get(&number).copied().unwrap_or_else(|| self.next_free(number.0));
        if !f64::from_bits(bits).is_finite() {
            return Err(JsonError::Indistinct(format_double(nearest), literal.to_owned()));
        }
        self.by_number.insert(number, bits);
        if self.by_double.get(&bits).is_none_or(|known| literal.len() <= known.len()) {
            self.by_double.insert(bits, literal.into());
        }
        Ok(f64::from_bits(bits))
    }

    /// Adds all the numbers of `other`, and returns the doubles of its tree that must change.
    pub(super) fn merge(&mut self, other: &Self) -> Result<HashMap<u64, f64>, JsonError> {
        let mut changes = HashMap::new();
        for bits in &other.plain {
            changes.insert(*bits, self.add_plain(f64::from_bits(*bits))?);
        }
        for ((nearest, _), bits) in &other.by_number {
            if let Some(literal) = other.by_double.get(bits) {
                changes.insert(*bits, self.add(literal, f64::from_bits(*nearest))?);
            }
        }
        changes.retain(|before, now| *before != now.to_bits());
        Ok(changes)
    }

    pub(super) fn has_literal(&self, double: f64) -> bool {
        self.by_double.contains_key(&double.to_bits())
    }

    /// Each stand-in, with the nearest double of the number that it stands for.
    pub(super) fn stand_ins(&self) -> impl Iterator<Item = (u64, f64)> {
        let moved = self.by_number.iter().filter(|((nearest, _), bits)| nearest != *bits);
        moved.map(|((nearest, _), bits)| (*bits, f64::from_bits(*nearest)))
    }

    /// The first double from `bits` on, away from zero, that stands for no number.
    fn next_free(&mut self, mut bits: u64) -> u64 {
        let mut passed = Vec::new();
        while self.plain.contains(&bits) || self.by_double.contains_key(&bits) {
            passed.push(bits);
            bits = self.skips.get(&bits).copied().unwrap_or(bits + 1);
        }
        self.skips.extend(passed.into_iter().map(|taken| (taken, bits)));
        bits
    }
}

impl FromIterator<f64> for Literals {
    fn from_iter<T: IntoIterator<Item = f64>>(plain: T) -> Self {
        Self { plain: plain.into_iter().map(f64::to_bits).collect(), ..Self::default() }
    }
}

impl Formatter for &Literals {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, double: f64) -> io::Result<()> {
        match self.by_double.get(&double.to_bits()) {
            Some(literal) => writer.write_all(literal.as_bytes()),
            // A whole number too large for 64 bits stays a whole number, not `1e20`.
            None if WHOLE.contains(&double.abs()) => write!(writer, "{double}"),
            None => CompactFormatter.write_f64(writer, double),
        }
    }
}

/// How a double that has no literal is written.
fn format_double(double: f64) -> String {
    let mut out = Vec::new();
    (&Literals::default()).write_f64(&mut out, double).expect("a Vec takes any write");
    String::from_utf8(out).expect("a number is ASCII")
}

/// The significant digits, which tell apart the literals that round to one double.
fn digits(literal: &str) -> String {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

fn shortest_digits(double: f64) -> String {
    digits(&format!("{double:e}"))
}
