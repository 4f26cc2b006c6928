//! Splits prose and identifiers into words.

/// A longer run of letters is a hash or an encoded value, which nobody searches for.
const MAX_WORD_BYTES: usize = 48;

/// The words of `text`, in lower case. `getHTTPStatus` has three.
///
/// Chinese has no spaces, so each of its characters is a word. The index adds each pair of them,
/// which does the work of a segmenter without its dictionary of several megabytes.
pub(crate) fn split(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let (mut chars, mut previous) = (text.chars(), ' ');
    while let Some(c) = chars.next() {
        let is_break = !c.is_alphanumeric()
            || is_ideograph(c)
            || is_ideograph(previous)
            || c.is_numeric() != previous.is_numeric()
            || (c.is_uppercase() && (previous.is_lowercase() || starts_word(chars.as_str())));
        if is_break && !word.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        if c.is_alphanumeric() {
            word.extend(c.to_lowercase());
        }
        previous = c;
    }
    words.push(word);
    words.retain(|word| (1..=MAX_WORD_BYTES).contains(&word.len()));
    words
}

/// Whether the capital before `rest` starts a word. The last capital of `IDs` does not.
fn starts_word(rest: &str) -> bool {
    let length = rest.find(|c: char| !c.is_lowercase()).unwrap_or(rest.len());
    !matches!(&rest[..length], "" | "s")
}

/// Whether `c` is Chinese, or of a Japanese script, which has no spaces either.
pub(crate) fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Whether an English `word` looks like a plural.
pub(crate) fn is_plural(word: &str) -> bool {
    let is_singular = ["ss", "us", "is"].iter().any(|end| word.ends_with(end));
    (word.len() > 2 && word.ends_with('s') && !is_singular) || word == "people"
}

/// An id without its case and its punctuation.
pub(crate) fn folded(id: &str) -> String {
    id.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
