//! Finds a part with no content in a large request, before the request is decoded.
//!
//! Such a part takes two bytes to send and over a hundred to hold. `prost` would hold them all
//! before the first was refused.

use std::ops::RangeInclusive;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// A smaller request is not searched, since it takes a few megabytes at most however it is made.
const LEAST_SEARCHED_BYTES: usize = 32 << 10;

/// The numbers of the fields that lead from a `SendMessageRequest` to the content of its parts.
pub(super) struct PartNumbers {
    pub(super) message: u32,
    pub(super) parts: u32,
    pub(super) content: RangeInclusive<u32>,
}

impl PartNumbers {
    /// Returns the index of the first part with no content, if `request` is large and has one.
    pub(super) fn find_empty_part(&self, request: &[u8]) -> Option<usize> {
        if request.len() < LEAST_SEARCHED_BYTES {
            return None;
        }
        // A message that is stated more than once has the parts of all its statements.
        let mut parts = values(request, self.message).flat_map(|it| values(it, self.parts));
        parts.position(|part| !fields(part).any(|(number, _)| self.content.contains(&number)))
    }
}

fn values(message: &[u8], wanted: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter(move |(number, _)| *number == wanted).map(|(_, value)| value)
}

/// The number and the value of each field. They end where `message` is malformed, as decoding does.
fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (number, wire_type) = decode_key(&mut message).ok()?;
        let start = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        let mut value = &start[..start.len() - message.len()];
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut value).ok()?;
        }
        Some((number, value))
    })
}
