//! Makes text from a document or an API safe to print.

/// `text` on one line, with nothing in it that a terminal or a log would act on.
pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
