//! Names of tools and of fields that every host takes. A name that is valid never changes.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

/// MCP allows 128 characters, but the APIs of most models do not.
const MAX_NAME: usize = 64;
const DIGEST_BYTES: usize = 4;

/// The name of the tool for the skill `id`. It depends on the id alone, and is none of `reserved`.
pub fn tool_name(id: &str, reserved: &[&str]) -> String {
    let plain = with_tool_name_characters(id);
    match plain == id && id.len() <= MAX_NAME && !id.is_empty() && !reserved.contains(&id) {
        true => plain,
        false => with_digest(&plain, id),
    }
}

/// `text` with `_` for each character that no tool's name may have, and before a leading digit or
/// hyphen, which Gemini refuses.
pub fn with_tool_name_characters(text: &str) -> String {
    let lead = text.starts_with(|c: char| c.is_ascii_digit() || c == '-').then_some('_');
    let rest = text.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    lead.into_iter().chain(rest).collect()
}

/// The listed name of each of one object's fields, in the same order.
pub(super) fn field_names(names: &[&str]) -> Vec<String> {
    let readable: Vec<_> = names.iter().map(|name| readable(name)).collect();
    let mut seen = HashSet::new();
    let shared: HashSet<_> = readable.iter().filter(|name| !seen.insert(*name)).collect();
    let listed = names.iter().zip(&readable).map(|(name, readable)| {
        match is_field_name(name) || (is_field_name(readable) && !shared.contains(readable)) {
            true => readable.clone(),
            false => with_digest(if readable.is_empty() { "field" } else { readable }, name),
        }
    });
    listed.collect()
}

fn is_field_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '-')
}

fn is_field_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_field_character)
}

/// Makes `page_size` of `page[size]`, and `Sent_lt` of `Sent<`.
fn readable(name: &str) -> String {
    let spelled = [("<=", " lte "), (">=", " gte "), ("<", " lt "), (">", " gt "), ("!=", " ne ")]
        .iter()
        .fold(name.to_owned(), |name, (sign, word)| name.replace(sign, word));
    let words = spelled.split(|c| !is_field_character(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

fn with_digest(stem: &str, of: &str) -> String {
    let digest = hex::encode(&Sha256::digest(of)[..DIGEST_BYTES]);
    format!("{stem:.width$}_{digest}", width = MAX_NAME - digest.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_are_no_names_get_distinct_names_that_do_not_change() {
        let name = |id: &str| tool_name(id, &["taken"]);
        assert_eq!(name("orders_get-1"), "orders_get-1");
        assert_eq!(name("GET /a"), "GET__a_f302dfbc");
        let long = "x".repeat(MAX_NAME);
        let (first, second) = (format!("{long}1"), format!("{long}2"));
        let ids = ["", "a b", "a/b", "a.b", "a_b", "2fa", "é", "taken", &long, &first, &second];
        let names: HashSet<_> = ids.into_iter().map(name).collect();
        assert_eq!(names.len(), ids.len());
        assert!(names.iter().all(|it| name(it) == *it));
    }

    #[test]
    fn a_field_keeps_a_valid_name_even_if_another_reads_alike() {
        let listed = field_names(&["top", "$top", "page[size]", "Sent<", "Sent>", "名称"]);
        assert_eq!(
            [&listed[0], &listed[2], &listed[3], &listed[4]],
            ["top", "page_size", "Sent_lt", "Sent_gt"]
        );
        assert!(listed[1].starts_with("top_") && listed[5].starts_with("field_"), "{listed:?}");
    }
}
