//! Bounds on text that someone else wrote.

/// `text` on one line, with nothing in it that a terminal or a log would act on.
pub(crate) fn one_line(text: &str) -> String {
    words(text).collect::<Vec<_>>().join(" ")
}

/// The pieces of `text` between white space and control characters.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())
}
