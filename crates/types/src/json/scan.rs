//! Scans JSON text without parsing it. Each scan needs to know only where the strings are.

use std::collections::HashSet;

use super::structure::find;
use super::{JsonError, MAX_DEPTH};

pub(super) fn check_depth(text: &[u8]) -> Result<(), JsonError> {
    check_depth_within(text, MAX_DEPTH)
}

pub(super) fn check_depth_within(text: &[u8], limit: usize) -> Result<(), JsonError> {
    // Counting is vectorised, and nearly every document has fewer brackets than the limit.
    let openers =
        |chunk: &[u8]| chunk.iter().map(|byte| u8::from(matches!(byte, b'{' | b'['))).sum::<u8>();
    if text.chunks(128).map(openers).map(usize::from).sum::<usize>() <= limit {
        return Ok(());
    }
    let mut depth = 0_usize;
    for (_, byte) in find(text, *b"{[]}") {
        match byte {
            b'{' | b'[' if depth == limit => return Err(JsonError::TooDeep),
            b'{' | b'[' => depth += 1,
            _ => depth = depth.saturating_sub(1),
        }
    }
    Ok(())
}

/// How many items and members the arrays and objects in `text` have. An empty one counts as one.
pub(super) fn items(text: &str) -> usize {
    let mut depth = 0_usize;
    let begins_one = |(_, byte): &(usize, u8)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > 0 && matches!(byte, b'{' | b'[' | b',')
    };
    find(text.as_bytes(), *b"{[]},").filter(begins_one).count()
}

/// `text` without white space between its tokens, or `None` if it has none. White space between two
/// values stays, so that a text which is not JSON does not become JSON.
pub(super) fn compact(text: &str) -> Option<String> {
    const SPACE: [u8; 4] = *b" \t\r\n";
    let (bytes, mut out, mut copied) = (text.as_bytes(), String::new(), 0);
    let separates = |byte: Option<&u8>| byte.is_none_or(|byte| b"{[]},:".contains(byte));
    for (at, _) in find(bytes, SPACE) {
        if at >= copied {
            let end = at + bytes[at..].iter().take_while(|byte| SPACE.contains(byte)).count();
            let is_spare = separates(bytes[..at].last()) || separates(bytes.get(end));
            out.reserve(text.len() - out.len());
            out.push_str(&text[copied..if is_spare { at } else { end }]);
            copied = end;
        }
    }
    (copied > 0).then(|| out + &text[copied..])
}

/// Indents compact JSON by two spaces a level.
pub(super) fn indent(text: &str) -> String {
    let bytes = text.as_bytes();
    let mut out = String::with_capacity(text.len() * 2);
    let (mut copied, mut depth) = (0, 0);
    for (at, byte) in find(bytes, *b"{[]},:") {
        let cut = match byte {
            b'{' | b'[' if !matches!(bytes[at + 1], b'}' | b']') => {
                depth += 1;
                at + 1
            }
            b'}' | b']' if !matches!(bytes[at - 1], b'{' | b'[') => {
                depth -= 1;
                at
            }
            b',' | b':' => at + 1,
            _ => continue,
        };
        out.push_str(&text[copied..cut]);
        copied = cut;
        if byte == b':' {
            out.push(' ');
        } else {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        }
    }
    out + &text[copied..]
}

/// The number literals of valid JSON, with their offsets.
pub(super) fn numbers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    find(text.as_bytes(), *b"-0123456789").filter_map(move |(at, _)| {
        if at < end {
            return None;
        }
        let length = text[at..].find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        end = length.map_or(text.len(), |length| at + length);
        Some((at, &text[at..end]))
    })
}

/// Whether an object has one key twice, however each is escaped.
pub(super) fn repeats_a_key(text: &str) -> bool {
    let (mut objects, mut previous) = (Vec::<HashSet<String>>::new(), 0);
    for (at, byte) in find(text.as_bytes(), *b"{}:\"") {
        match byte {
            b'{' => objects.push(HashSet::new()),
            b'}' => drop(objects.pop()),
            b':' => {
                let key = serde_json::from_str(&text[previous..at]).ok();
                if key.zip(objects.last_mut()).is_some_and(|(key, keys)| !keys.insert(key)) {
                    return true;
                }
            }
            _ => {}
        }
        previous = at;
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;

    use super::*;

    proptest! {
        #[test]
        fn a_text_is_json_without_its_white_space_only_if_it_is_with_it(
            text in r#"( |\n|\[|\]|,|1|-|tr|ue|"|\\|\{"a":|\}){0,7}"#,
        ) {
            let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
            let compact = compact(&text).unwrap_or(text.clone());
            prop_assert_eq!(is_json(&compact), is_json(&text));
            prop_assert!(!is_json(&text) || find(compact.as_bytes(), *b" \n").next().is_none());
        }
    }
}
