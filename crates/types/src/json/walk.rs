//! Walks the text of compact JSON. No tree is built, so every value stays as it was written.

use std::borrow::Cow;

use super::structure::find;

/// One member of an object.
pub struct JsonMember<'a> {
    /// The key, without its quotes and escapes.
    pub name: Cow<'a, str>,
    /// The value, as it is written.
    pub value: &'a str,
    /// The key and the value, as they are written.
    pub text: &'a str,
}

/// The members of the object at the start of `text`, if there is one.
pub fn members(text: &str) -> Vec<JsonMember<'_>> {
    let mut unread = text.strip_prefix('{').unwrap_or_default();
    let next = || {
        let start = unread.strip_prefix(',').unwrap_or(unread);
        let (name, value) = (next_key(&mut unread)?.1, next_value(&mut unread));
        Some(JsonMember { name, value, text: &start[..start.len() - unread.len()] })
    };
    std::iter::from_fn(next).collect()
}

/// The value of the first member of this `name`, in the object at the start of `text`.
pub fn member<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    members(text).into_iter().find(|member| member.name == name).map(|member| member.value)
}

/// The items of the array at the start of `text`, if there is one.
pub fn items(text: &str) -> Vec<&str> {
    let mut unread = text.strip_prefix('[').unwrap_or_default();
    let next = || {
        unread = unread.strip_prefix(',').unwrap_or(unread);
        Some(next_value(&mut unread)).filter(|item| !item.is_empty())
    };
    std::iter::from_fn(next).collect()
}

/// Takes the next key of an object, and returns it as it is written and as it is meant.
pub fn next_key<'a>(unread: &mut &'a str) -> Option<(&'a str, Cow<'a, str>)> {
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
pub fn next_value<'a>(unread: &mut &'a str) -> &'a str {
    let bytes = unread.as_bytes();
    let end = match bytes.first() {
        Some(b'{' | b'[') => end_of_container(bytes),
        Some(b'"') => end_of_string(bytes),
        _ => bytes.iter().position(|byte| matches!(byte, b',' | b'}' | b']')),
    };
    let value;
    (value, *unread) = unread.split_at(end.unwrap_or(bytes.len()));
    value
}

fn end_of_container(text: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    find(text, *b"{[]}").find_map(|(at, byte)| {
        depth = if matches!(byte, b'{' | b'[') { depth + 1 } else { depth - 1 };
        (depth == 0).then_some(at + 1)
    })
}

fn end_of_string(text: &[u8]) -> Option<usize> {
    let mut end = 1;
    loop {
        end += memchr::memchr2(b'"', b'\\', text.get(end..)?)?;
        if text[end] == b'"' {
            return Some(end + 1);
        }
        end += 2;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn json() -> impl Strategy<Value = Value> {
        let text = || r#"[é"\\{\[\]},: a]{0,40}"#;
        let leaf = prop_oneof![any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
        leaf.prop_recursive(4, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn the_members_and_items_are_those_that_a_parser_finds(value in json()) {
            let text = value.to_string();
            let found = members(&text).into_iter().map(|it| (it.name.into_owned(), it.value.to_owned()));
            let parsed = value.as_object().into_iter().flatten();
            prop_assert!(found.eq(parsed.map(|(name, value)| (name.clone(), value.to_string()))));
            let parsed = value.as_array().into_iter().flatten().map(Value::to_string);
            prop_assert!(parsed.eq(items(&text)));
        }
    }
}
