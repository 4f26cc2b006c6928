//! Finds the bytes of JSON text that are outside its strings, 64 at a time.
//!
//! Each block becomes a few masks, with a bit for each byte. The method is simdjson's.

use wide::u8x16;

const BLOCK: usize = 64;

/// Each of the `wanted` bytes that is outside a string, with its offset. A string shows as its
/// opening quote alone.
pub(super) fn find<const N: usize>(
    text: &[u8],
    wanted: [u8; N],
) -> impl Iterator<Item = (usize, u8)> {
    let (mut strings, mut next_block, mut found) = (Strings::default(), 0, 0_u64);
    std::iter::from_fn(move || {
        while found == 0 {
            let block = Block::at(text.get(next_block..).filter(|rest| !rest.is_empty())?);
            found = block.mask(wanted) & !strings.mask(&block);
            next_block += BLOCK;
        }
        let at = next_block - BLOCK + found.trailing_zeros() as usize;
        found &= found - 1;
        Some((at, text[at]))
    })
}

struct Block([u8x16; BLOCK / 16]);

impl Block {
    /// The first bytes of `text`, and zeros if it has too few.
    #[inline]
    fn at(text: &[u8]) -> Self {
        let bytes = text.first_chunk::<BLOCK>().copied().unwrap_or_else(|| {
            let mut padded = [0; BLOCK];
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        Self(std::array::from_fn(|lane| u8x16::from_array(bytes.as_chunks().0[lane])))
    }

    /// Where it has any of the `wanted` bytes.
    #[inline]
    fn mask<const N: usize>(&self, wanted: [u8; N]) -> u64 {
        let of_lane = |lane: &u8x16| {
            wanted.iter().fold(u8x16::ZERO, |all, byte| all | lane.simd_eq(u8x16::splat(*byte)))
        };
        self.0.iter().rev().fold(0, |mask, lane| mask << 16 | u64::from(of_lane(lane).to_bitmask()))
    }
}

/// What the earlier blocks say of the next one's first byte.
#[derive(Default)]
struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

impl Strings {
    /// The bytes of the next block that are in a string or close one.
    #[inline]
    fn mask(&mut self, block: &Block) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.is_escaped));
        let mut backslashes = block.mask(*b"\\") & !escaped;
        while backslashes != 0 {
            let first = 1 << backslashes.trailing_zeros();
            escaped |= first << 1;
            self.is_escaped = first << 1 == 0;
            backslashes &= !(first | first << 1);
        }
        let quotes = block.mask(*b"\"") & !escaped;
        // Each bit becomes the parity of the quotes up to it.
        let opened = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |mask, shift| mask ^ mask << shift);
        let opened = if self.is_inside { !opened } else { opened };
        self.is_inside = opened >> 63 == 1;
        opened ^ quotes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn exactly_the_bytes_between_strings_are_found_wherever_a_block_ends(
            pieces in prop::collection::vec((r#"[\[\]{}, 1é]{0,70}"#, r#"[\\"\[, a]{0,70}"#), 0..8),
        ) {
            let (mut text, mut expected) = (String::new(), Vec::new());
            for (between, string) in pieces {
                let outside = between.bytes().chain(*b"\"").enumerate();
                expected.extend(outside.map(|(at, byte)| (text.len() + at, byte)));
                text += &(between + &serde_json::to_string(&string).unwrap());
            }
            expected.retain(|(_, byte)| b"[, \"".contains(byte));
            prop_assert_eq!(Vec::from_iter(find(text.as_bytes(), *b"[, \"")), expected);
        }
    }
}
