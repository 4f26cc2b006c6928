//! Cutting text short, and comparing it without its case.

/// At most `chars` characters of `text`, with a mark if there were more.
pub fn clip(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

/// The characters of `text`, folded so that two which differ only by case are equal.
///
/// That covers Unicode's simple case folding, which Go's `encoding/json` uses, so the Kelvin sign is
/// `k` and the long s is `s`. It also takes the Turkish forms of `i` for `i`, as Java does.
pub fn fold_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| {
        if c.is_ascii() {
            return c.to_ascii_lowercase();
        }
        let mut upper = c.to_uppercase();
        let upper = upper.next().filter(|_| upper.next().is_none()).unwrap_or(c);
        match upper {
            // These fold to another letter, though neither of the two has a capital of its own.
            '\u{1fd3}' => '\u{390}',
            '\u{1fe3}' => '\u{3b0}',
            '\u{fb05}' => '\u{fb06}',
            _ => upper.to_lowercase().next().unwrap_or(upper),
        }
    })
}
