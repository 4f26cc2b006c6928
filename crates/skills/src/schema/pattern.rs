//! Text that fits a schema's `pattern`, for an example.

use std::cell::RefCell;
use std::collections::HashMap;

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::json;

/// The longest example that is made.
const MAX_CHARS: usize = 256;
const MAX_REMEMBERED: usize = 512;

thread_local! {
    /// Compiling a pattern is slow, and a large document uses a few of them thousands of times.
    static VERDICTS: RefCell<HashMap<(String, String), bool>> = RefCell::default();
}

/// Whether `text` fits `pattern`, as the validator reads that. One that it cannot read refuses nothing.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let check = || {
        let validator = jsonschema::draft202012::new(&json!({ "pattern": pattern }));
        validator.map_or(true, |validator| validator.is_valid(&text.into()))
    };
    VERDICTS.with_borrow_mut(|verdicts| {
        if verdicts.len() >= MAX_REMEMBERED {
            verdicts.clear();
        }
        *verdicts.entry((pattern.to_owned(), text.to_owned())).or_insert_with(check)
    })
}

/// Texts that are likely to fit `pattern`, and to have at least `length` characters.
pub(super) fn candidates(pattern: &str, length: usize) -> Vec<String> {
    let Ok(parsed) = regex_syntax::parse(&without_lookarounds(pattern)) else { return Vec::new() };
    // Most lookaheads ask for a mix of kinds of character, or for a length.
    let forms = [("a1A", length), ("aA1!", length.max(8)), ("aA1!", length.max(16))];
    let texts = forms.into_iter().enumerate().map(|(form, (wanted, length))| {
        let write = |extra| {
            let mut writer = Writer { text: Vec::new(), wanted, rotates: form > 0, extra };
            writer.write(&parsed);
            writer.text
        };
        String::from_iter(write(length.saturating_sub(write(0).len())))
    });
    texts.collect()
}

struct Writer {
    text: Vec<char>,
    /// The characters to take from a class, the most wanted first.
    wanted: &'static str,
    /// Whether each position starts at another of them.
    rotates: bool,
    /// How many more characters the repetitions are to add.
    extra: usize,
}

impl Writer {
    fn write(&mut self, part: &Hir) {
        match part.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
            HirKind::Literal(literal) => {
                self.text.extend(String::from_utf8_lossy(&literal.0).chars())
            }
            HirKind::Class(Class::Unicode(class)) => {
                let ranges = || class.ranges().iter().map(|range| range.start()..=range.end());
                let skipped = if self.rotates { self.text.len() % self.wanted.len() } else { 0 };
                let wanted = self.wanted.chars().skip(skipped).chain(self.wanted.chars());
                let mut liked = wanted.chain('!'..='~');
                let found = liked.find(|c| ranges().any(|range| range.contains(c)));
                self.text.extend(found.or_else(|| ranges().next().map(|range| *range.start())));
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(parts) => {
                let has_text = |part: &&Hir| part.properties().maximum_len() != Some(0);
                parts.iter().find(has_text).into_iter().for_each(|part| self.write(part));
            }
            HirKind::Repetition(repeated) => {
                for count in 0..repeated.max.unwrap_or(u32::MAX) {
                    let (before, is_extra) = (self.text.len(), count >= repeated.min);
                    if before >= MAX_CHARS || (is_extra && self.extra == 0) {
                        break;
                    }
                    self.write(&repeated.sub);
                    match self.text.len() - before {
                        0 => break,
                        added if is_extra => self.extra = self.extra.saturating_sub(added),
                        _ => {}
                    }
                }
            }
        }
    }
}

/// `pattern` without its lookaheads and lookbehinds, which the parser does not take.
fn without_lookarounds(pattern: &str) -> String {
    let (mut kept, mut depth, mut in_class, mut is_escaped) = (String::new(), 0, false, false);
    for (at, c) in pattern.char_indices() {
        let opens =
            || ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|it| pattern[at..].starts_with(it));
        let was_inside = depth > 0;
        match c {
            _ if is_escaped => {}
            '[' | ']' => in_class = c == '[',
            '(' if !in_class && (was_inside || opens()) => depth += 1,
            ')' if !in_class && was_inside => depth -= 1,
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped;
        kept.extend(Some(c).filter(|_| !was_inside && depth == 0));
    }
    kept
}
