//! The wire format: a message is a run of records, each a field's number and one value.

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

/// What is wrong with some bytes.
pub(super) type Flaw = &'static str;

const CUT_SHORT: Flaw = "it ends inside a field";

#[derive(Clone, Copy)]
pub(super) enum Raw<'a> {
    Varint(u64),
    Fixed64(u64),
    Delimited(&'a [u8]),
    Fixed32,
}

/// The records of a message. One that is stated several times is the sum of its `pieces`.
pub(super) fn records<'a>(
    pieces: &[&'a [u8]],
) -> impl Iterator<Item = Result<(u32, Raw<'a>), Flaw>> {
    pieces.iter().flat_map(|&(mut rest)| {
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| record(&mut rest).inspect_err(|_| rest = &[]))
        })
    })
}

fn record<'a>(rest: &mut &'a [u8]) -> Result<(u32, Raw<'a>), Flaw> {
    let tag = varint(rest)?;
    let number = u32::try_from(tag).map(|tag| tag >> 3).ok().filter(|number| *number > 0);
    let number = number.ok_or("a field's number is out of range")?;
    let raw = match tag & 7 {
        VARINT => Raw::Varint(varint(rest)?),
        FIXED64 => {
            let (bytes, after) = rest.split_first_chunk().ok_or(CUT_SHORT)?;
            *rest = after;
            Raw::Fixed64(u64::from_le_bytes(*bytes))
        }
        DELIMITED => {
            let length = usize::try_from(varint(rest)?).map_err(|_| CUT_SHORT)?;
            Raw::Delimited(rest.split_off(..length).ok_or(CUT_SHORT)?)
        }
        FIXED32 => rest.split_off(..4).map(|_| Raw::Fixed32).ok_or(CUT_SHORT)?,
        _ => return Err("a field has a wire type that proto3 does not use"),
    };
    Ok((number, raw))
}

fn varint(rest: &mut &[u8]) -> Result<u64, Flaw> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().ok_or(CUT_SHORT)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err("a number is longer than ten bytes")
}

/// Writes records whose lengths are known only once they end.
///
/// Each length gets one byte at first. Those that need more are put in together at the end, or
/// every level of nesting would move all that is inside it.
#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// Where each long length belongs, and what it is.
    long: Vec<(usize, u64)>,
    /// How many bytes those will add.
    owed: usize,
}

impl Writer {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub(super) fn varint(&mut self, number: u32, value: u64) {
        self.tag(number, VARINT);
        put_varint(&mut self.bytes, value);
    }

    pub(super) fn double(&mut self, number: u32, value: f64) {
        self.tag(number, FIXED64);
        self.bytes.extend(value.to_le_bytes());
    }

    pub(super) fn bytes(&mut self, number: u32, value: &[u8]) {
        self.tag(number, DELIMITED);
        put_varint(&mut self.bytes, value.len() as u64);
        self.bytes.extend_from_slice(value);
    }

    pub(super) fn nested<T>(&mut self, number: u32, write: impl FnOnce(&mut Self) -> T) -> T {
        self.tag(number, DELIMITED);
        let (at, owed) = (self.bytes.len(), self.owed);
        self.bytes.push(0);
        let outcome = write(self);
        match self.bytes.len() - at - 1 + self.owed - owed {
            length @ ..0x80 => self.bytes[at] = length as u8,
            length => {
                self.long.push((at, length as u64));
                self.owed += length.ilog2() as usize / 7;
            }
        }
        outcome
    }

    pub(super) fn finish(mut self, out: &mut Vec<u8>) {
        out.reserve(self.bytes.len() + self.owed);
        self.long.sort_unstable();
        let mut copied = 0;
        for (at, length) in self.long {
            out.extend_from_slice(&self.bytes[copied..at]);
            put_varint(out, length);
            copied = at + 1;
        }
        out.extend_from_slice(&self.bytes[copied..]);
    }

    fn tag(&mut self, number: u32, wire_type: u64) {
        put_varint(&mut self.bytes, u64::from(number) << 3 | wire_type);
    }
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
