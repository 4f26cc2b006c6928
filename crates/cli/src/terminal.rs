//! Makes text from anywhere safe to show on a terminal.

/// Whether this is a control character, or one that invisibly reorders or breaks a line.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with every unsafe character escaped, line breaks included.
pub(crate) fn one_line(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    escape(text, &mut out, |_| false);
    out
}

/// Appends `text` to `out`, and escapes each unsafe character that `keep` does not accept.
pub(crate) fn escape(text: &str, out: &mut String, keep: impl Fn(char) -> bool) {
    for character in text.chars() {
        if is_unsafe(character) && !keep(character) {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
}

/// `text` with each character that `is_escaped` accepts written as JSON's `\uXXXX`.
pub(crate) fn escape_as_json(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_escaped(character) {
            let mut units = [0; 2];
            out.extend(character.encode_utf16(&mut units).iter().map(|it| format!("\\u{it:04x}")));
        } else {
            out.push(character);
        }
    }
    out
}
