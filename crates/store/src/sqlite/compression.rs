//! Compresses large segments and pieces, as PostgreSQL does by itself.
//!
//! SQLite writes each page twice and reads it once between, which takes longer than LZ4 does. Bytes are
//! stored compressed only if that makes them shorter, so their length tells which they are.

use std::borrow::Cow;

use rusqlite::types::Type;
use rusqlite::{Error, Result};

/// Fewer bytes than these would save no page.
const MIN_BYTES: usize = 4 << 10;
/// Whether bytes compress is tried on this many, since files seldom do.
const SAMPLE_BYTES: usize = 8 << 10;

/// `bytes` as they are to be stored.
pub(super) fn compress(bytes: &[u8]) -> Cow<'_, [u8]> {
    let shortened = |bytes: &[u8]| {
        Some(lz4_flex::block::compress(bytes)).filter(|short| short.len() < bytes.len() / 4 * 3)
    };
    let is_worth_trying = match bytes.len() {
        ..MIN_BYTES => false,
        length if length < SAMPLE_BYTES * 8 => true,
        length => shortened(&bytes[length / 2..][..SAMPLE_BYTES]).is_some(),
    };
    is_worth_trying.then(|| shortened(bytes)).flatten().map_or(bytes.into(), Cow::Owned)
}

/// Appends to `out` the `size` bytes that were stored as `stored`.
pub(super) fn decompress(stored: &[u8], size: usize, out: &mut Vec<u8>) -> Result<()> {
    if stored.len() == size {
        out.extend_from_slice(stored);
        return Ok(());
    }
    let start = out.len();
    out.try_reserve(size).map_err(|_| damaged())?;
    out.resize(start + size, 0);
    match lz4_flex::block::decompress_into(stored, &mut out[start..]) {
        Ok(length) if length == size => Ok(()),
        _ => Err(damaged()),
    }
}

pub(super) fn damaged() -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, "a segment is not whole".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_gets_shorter_is_compressed_and_all_comes_back() {
        let noise = |length| Vec::from_iter((0..length).map(|_| rand::random::<u8>()));
        let rows = |count| br#"{"state":"in_transit"},"#.repeat(count);
        for (bytes, is_compressed) in [
            (rows(10), false),
            (rows(1000), true),
            (rows(20_000), true),
            (noise(20_000), false),
            (noise(200_000), false),
        ] {
            let (stored, mut out) = (compress(&bytes), b"before".to_vec());
            assert_eq!(stored.len() < bytes.len(), is_compressed);
            decompress(&stored, bytes.len(), &mut out).unwrap();
            assert!(out == [b"before", &*bytes].concat());
            assert!(decompress(&stored[..stored.len() - 1], bytes.len(), &mut out).is_err());
        }
    }
}
