//! Replacing the escape of half a surrogate pair, which a program writes when it cuts a text short.
//!
//! JSON's grammar allows such an escape, but it stands for no character, and many readers refuse
//! the whole document that holds one.

use std::borrow::Cow;

use memchr::memchr;

const REPLACEMENT: &str = r"\ufffd";
const ESCAPE_BYTES: usize = REPLACEMENT.len();

/// The JSON `text`, with U+FFFD in place of each surrogate that lacks its other half.
pub fn replace_lone_surrogates(text: &str) -> Cow<'_, str> {
    let (bytes, mut replaced, mut next) = (text.as_bytes(), Cow::Borrowed(text), 0);
    while let Some(offset) = bytes.get(next..).and_then(|rest| memchr(b'\\', rest)) {
        let at = next + offset;
        next = match code_unit(bytes, at) {
            Some(0xd800..=0xdbff)
                if matches!(code_unit(bytes, at + ESCAPE_BYTES), Some(0xdc00..=0xdfff)) =>
            {
                at + 2 * ESCAPE_BYTES
            }
            Some(0xd800..=0xdfff) => {
                replaced.to_mut().replace_range(at..at + ESCAPE_BYTES, REPLACEMENT);
                at + ESCAPE_BYTES
            }
            // The escaped byte is skipped too, since it may be another backslash.
            _ => at + 2,
        };
    }
    replaced
}

/// The UTF-16 code unit that is escaped at this offset, if one is.
fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let digits = bytes.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    digits.iter().try_fold(0, |unit, digit| Some((unit << 4) | char::from(*digit).to_digit(16)?))
}
