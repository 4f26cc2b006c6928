//! Walks the text of compact JSON. No tree is built, so every value stays as it was written.

use std::borrow::Cow;

/// One member of an object.
pub(crate) struct JsonMember<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) value: &'a str,
    /// The key and the value, as they are written.
    pub(crate) text: &'a str,
}

/// The members of the object at the start of `text`, if there is one.
pub(crate) fn members(text: &str) -> Vec<JsonMember<'_>> {
    let mut unread = text.strip_prefix('{').unwrap_or_default();
    let next = || {
        let start = unread.strip_prefix(',').unwrap_or(unread);
        let (name, value) = (next_key(&mut unread)?.1, next_value(&mut unread));
        Some(JsonMember { name, value, text: &start[..start.len() - unread.len()] })
    };
    std::iter::from_fn(next).collect()
}

/// The items of the array at the start of `text`, if there is one.
pub(crate) fn items(text: &str) -> Vec<&str> {
    let mut unread = text.strip_prefix('[').unwrap_or_default();
    let next = || {
        unread = unread.strip_prefix(',').unwrap_or(unread);
        Some(next_value(&mut unread)).filter(|item| !item.is_empty())
    };
    std::iter::from_fn(next).collect()
}

/// Takes the next key of an object, and returns it as it is written and as it is meant.
pub(crate) fn next_key<'a>(unread: &mut &'a str) -> Option<(&'a str, Cow<'a, str>)> {
    *unread = unread.strip_prefix(',').unwrap_or(unread);
    let key = unread.starts_with('"').then(|| next_value(unread))?;
    *unread = &unread[1..];
    let name = match key.contains('\\') {
        true => serde_json::from_str::<String>(key).unwrap_or_default().into(),
        false => key[1..key.len() - 1].into(),
    };
    Some((key, name))
}

/// Takes one value off the start of `unread`.
pub(crate) fn next_value<'a>(unread: &mut &'a str) -> &'a str {
    let (bytes, mut end, mut depth) = (unread.as_bytes(), 0, 0_usize);
    while let Some(byte) = bytes.get(end) {
        match byte {
            b',' | b':' | b'}' | b']' if depth == 0 => break,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => {
                end += 1;
                while bytes[end] != b'"' {
                    end += if bytes[end] == b'\\' { 2 } else { 1 };
                }
            }
            _ => {}
        }
        end += 1;
    }
    let value;
    (value, *unread) = unread.split_at(end);
    value
}
