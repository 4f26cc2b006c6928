//! Writes JSON without serde, for the messages that every task needs.
//!
//! The bytes are those that `serde_json` would write. Serde takes several times as long, since it
//! looks through each name and each string for escapes a byte at a time.

use serde::Serialize;

use super::{Json, Metadata};

/// How much of a string is escaped at a time. The escaper takes six times as much memory.
const ESCAPED_BYTES: usize = 2 << 10;

/// A value that can append its own JSON.
pub trait WriteJson {
    /// Appends the JSON to `out`.
    fn write_json(&self, out: &mut Vec<u8>);
}

/// An object that is being written.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl ObjectWriter<'_> {
    /// Appends an object of the members that `fill` adds.
    pub fn write(out: &mut Vec<u8>, fill: impl FnOnce(&mut ObjectWriter<'_>)) {
        out.push(b'{');
        fill(&mut ObjectWriter { out, is_empty: true });
        out.push(b'}');
    }

    /// Appends `object`, with the members that `fill` adds after its own.
    pub fn extend(
        out: &mut Vec<u8>,
        object: &impl WriteJson,
        fill: impl FnOnce(&mut ObjectWriter<'_>),
    ) {
        object.write_json(out);
        assert_eq!(out.pop(), Some(b'}'), "only an object can be extended");
        fill(&mut ObjectWriter { is_empty: out.ends_with(b"{"), out });
        out.push(b'}');
    }

    /// Adds a member. Its name must need no escape.
    pub fn add(&mut self, name: &'static str, value: &(impl WriteJson + ?Sized)) {
        value.write_json(self.name(name));
    }

    /// Adds a member unless its value is the default.
    pub fn add_if_set<T: WriteJson + Default + PartialEq>(
        &mut self,
        name: &'static str,
        value: &T,
    ) {
        if *value != T::default() {
            self.add(name, value);
        }
    }

    /// Adds a member that is an object in turn.
    pub fn nest(&mut self, name: &'static str, fill: impl FnOnce(&mut ObjectWriter<'_>)) {
        ObjectWriter::write(self.name(name), fill);
    }

    fn name(&mut self, name: &'static str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        quote(self.out, name.as_bytes());
        self.out.push(b':');
        self.out
    }
}

/// Writes any other value by way of serde.
pub struct BySerde<T>(pub T);

impl<T: Serialize> WriteJson for BySerde<T> {
    fn write_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, &self.0).expect("the model always serialises");
    }
}

/// Appends a string that needs no escape.
pub(crate) fn quote(out: &mut Vec<u8>, plain: &[u8]) {
    make_room(out, plain.len());
    out.push(b'"');
    out.extend_from_slice(plain);
    out.push(b'"');
}

/// Makes room for a value and for the little that follows it, which would else double `out`.
pub(crate) fn make_room(out: &mut Vec<u8>, bytes: usize) {
    const SPARE_BYTES: usize = 256 << 10;
    out.reserve(bytes + SPARE_BYTES.min(bytes / 4));
}

impl WriteJson for str {
    fn write_json(&self, out: &mut Vec<u8>) {
        // This check never stops early, so the compiler can vectorise it.
        let is_plain = |all, byte| all & (byte >= b' ') & (byte != b'"') & (byte != b'\\');
        if self.len() <= ESCAPED_BYTES && self.bytes().fold(true, is_plain) {
            return quote(out, self.as_bytes());
        }
        // Escapes make it longer, though seldom by much.
        make_room(out, self.len() + self.len() / 4);
        out.push(b'"');
        let (mut rest, mut quoted) = (self, Vec::new());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(ESCAPED_BYTES));
            quoted.clear();
            json_escape_simd::escape_into(piece, &mut quoted);
            out.extend_from_slice(&quoted[1..quoted.len() - 1]);
        }
        out.push(b'"');
    }
}

impl WriteJson for String {
    fn write_json(&self, out: &mut Vec<u8>) {
        self.as_str().write_json(out);
    }
}

impl WriteJson for Json {
    fn write_json(&self, out: &mut Vec<u8>) {
        make_room(out, self.as_str().len());
        out.extend_from_slice(self.as_str().as_bytes());
    }
}

impl<T: WriteJson> WriteJson for Option<T> {
    fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write_json(out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

impl<T: WriteJson> WriteJson for Vec<T> {
    fn write_json(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, item) in self.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            item.write_json(out);
        }
        out.push(b']');
    }
}

macro_rules! by_serde {
    ($($type:ty),*) => {$(
        impl WriteJson for $type {
            fn write_json(&self, out: &mut Vec<u8>) {
                BySerde(self).write_json(out);
            }
        }
    )*};
}

by_serde!(bool, u8, i32, i64, serde_json::Value);

impl WriteJson for Metadata {
    fn write_json(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        for (index, (key, value)) in self.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            key.write_json(out);
            out.push(b':');
            value.write_json(out);
        }
        out.push(b'}');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_object_is_extended_whether_or_not_it_has_members() {
        for (object, extended) in [("{}", r#"{"b":2}"#), (r#"{"a":"{"}"#, r#"{"a":"{","b":2}"#)] {
            let mut out = Vec::new();
            ObjectWriter::extend(&mut out, &Json::parse(object).unwrap(), |it| it.add("b", &2));
            assert_eq!(out, extended.as_bytes());
        }
    }

    proptest! {
        #[test]
        fn a_string_of_any_length_is_written_as_serde_writes_it(
            start in 0..ESCAPED_BYTES * 2,
            end in r#"[\x00-\x20"\\/\x7fé😀a]{0,80}"#,
        ) {
            let (text, mut out) = ("€".repeat(start / 3) + &end, Vec::new());
            text.write_json(&mut out);
            prop_assert_eq!(out, serde_json::to_vec(&text).unwrap());
        }
    }
}
