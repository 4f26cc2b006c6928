//! Finding secrets in text, however URLs, JSON or HTML have escaped them, and hiding them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use duta_types::Json;
use parking_lot::RwLock;
use regex::bytes::{Regex, RegexBuilder};

use super::Secrets;

/// What stands in the place of a secret.
pub const HIDDEN: &str = "[hidden]";

/// A shorter value occurs in any text.
const SHORTEST: usize = 4;
/// A shorter secret counts only as a whole word, since it may be a part of another by chance.
const UNMISTAKABLE: usize = 12;
/// How many of a source's latest tokens are hidden. Earlier ones have expired.
const KEPT_TOKENS: usize = 4;

/// Hides one source's secrets.
#[derive(Default)]
pub struct Redactor(RwLock<Known>);

#[derive(Clone, Default)]
struct Known {
    configured: Vec<String>,
    tokens: VecDeque<String>,
    /// `None` if there is nothing to hide.
    pattern: Option<Regex>,
}

impl Redactor {
    pub(super) fn new(configured: &[String]) -> Self {
        let redactor = Self::default();
        redactor.add_configured(configured);
        redactor
    }

    fn add_configured(&self, secrets: &[String]) {
        let mut known = self.0.write();
        known.configured.extend(secrets.iter().filter(|it| it.len() >= SHORTEST).cloned());
        known.compile();
    }

    /// Hides these `secrets` too.
    pub fn extend(&self, secrets: &Secrets) {
        self.add_configured(&secrets.secret);
    }

    /// One that hides the same, for a call that has tokens of its own.
    pub fn fork(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }

    /// Hides a token too, which the source has just been issued.
    pub fn add_token(&self, token: &str) {
        if token.len() < SHORTEST || self.0.read().secrets().any(|known| known == token) {
            return;
        }
        let mut known = self.0.write();
        known.tokens.push_front(token.to_owned());
        known.tokens.truncate(KEPT_TOKENS);
        known.compile();
    }

    /// `bytes`, with [`HIDDEN`] in the place of each secret.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let known = self.0.read();
        let found = known.pattern.iter().flat_map(|pattern| pattern.find_iter(bytes));
        let (mut shown, mut copied) = (Vec::new(), 0);
        for place in found.map(|found| found.range()) {
            if place.len() >= UNMISTAKABLE || is_whole_word(bytes, &place) {
                shown.extend_from_slice(&bytes[copied..place.start]);
                shown.extend_from_slice(HIDDEN.as_bytes());
                copied = place.end;
            }
        }
        if copied == 0 {
            return bytes.into();
        }
        shown.extend_from_slice(&bytes[copied..]);
        shown.into()
    }

    /// The same for text.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            // A match is whole characters, so nothing is lost here.
            Cow::Owned(shown) => String::from_utf8_lossy(&shown).into_owned().into(),
        }
    }

    /// The same for JSON. If a secret stands outside its strings, it all becomes one string.
    pub fn json(&self, json: &mut Json) {
        if let Cow::Owned(shown) = self.text(json.as_str()) {
            *json = Json::parse(&shown).unwrap_or_else(|_| serde_json::Value::from(shown).into());
        }
    }

    /// Where the end of a chunk begins that may be the start of a secret. If there is no such end,
    /// it is the chunk's length.
    pub fn unfinished(&self, chunk: &[u8]) -> usize {
        let start = |secret: &str| {
            // What follows its first word may be escaped in any way, at up to 8 bytes for one.
            let word = secret.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
            let may_be_escaped = |end: &[u8]| {
                (1..secret.len()).contains(&word.len())
                    && end.starts_with(word.as_bytes())
                    && matches!(end.get(word.len()), Some(b'%' | b'\\' | b'&' | b'+' | b'-' | b'_'))
                    && !end.iter().any(u8::is_ascii_whitespace)
            };
            (chunk.len().saturating_sub(secret.len() * 8)..chunk.len()).find(|&at| {
                secret.as_bytes().starts_with(&chunk[at..]) || may_be_escaped(&chunk[at..])
            })
        };
        self.0.read().secrets().filter_map(start).min().unwrap_or(chunk.len())
    }
}

impl Known {
    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.configured.iter().chain(&self.tokens).map(String::as_str)
    }

    fn compile(&mut self) {
        let mut secrets = Vec::from_iter(self.secrets());
        // The first alternative that matches wins.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let spelt = |secret: &&str| secret.chars().map(spellings).collect::<String>();
        let pattern = Vec::from_iter(secrets.iter().map(spelt)).join("|");
        self.pattern = (!pattern.is_empty()).then(|| {
            let compiled = RegexBuilder::new(&pattern).size_limit(usize::MAX).build();
            compiled.expect("every character is escaped, and there is no limit")
        });
    }
}

/// A pattern for one character: plain, or escaped once or twice.
fn spellings(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        return character.into();
    }
    let (plain, number) = (character.to_string(), u32::from(character));
    let percent = String::from_iter(plain.bytes().map(|byte| format!("%(?:25)?{byte:02x}")));
    let json = String::from_iter(plain.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")));
    let named = match character {
        ' ' => r"|\+",
        '\n' => r"|\\+n",
        '\r' => r"|\\+r",
        '\t' => r"|\\+t",
        '/' | '\\' => r"|\\+[/\\]",
        '"' => r#"|\\+"|&quot;"#,
        '&' => "|&amp;",
        '<' => "|&lt;",
        '>' => "|&gt;",
        _ => "",
    };
    let plain = regex::escape(&plain);
    format!("(?:(?i-u:{percent}|{json}|&#x{number:x};|&#0*{number};){named}|{plain})")
}

fn is_whole_word(bytes: &[u8], place: &Range<usize>) -> bool {
    let starts_word = match &bytes[..place.start] {
        // An escape ends in a letter or a digit, and yet parts two words.
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    };
    starts_word && !bytes.get(place.end).is_some_and(u8::is_ascii_alphanumeric)
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hiding(secret: &str) -> Redactor {
        Redactor::new(&[secret.to_owned()])
    }

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        let redactor = hiding("ab/c+d=é&x");
        for spelling in [
            "ab/c+d=é&x",
            "ab%2Fc%2Bd%3D%C3%A9%26x",
            "ab/c%2bd%3d%c3%a9%26x",
            "ab%252Fc%252Bd%253D%25C3%25A9%2526x",
            r"ab\/c\u002Bd\u003d\u00e9\u0026x",
            r"ab\\\/c+d=é&x",
            "ab&#x2F;c&#43;d=é&amp;x",
        ] {
            assert_eq!(redactor.text(&format!("key={spelling}!")), "key=[hidden]!", "{spelling}");
        }
    }

    #[test]
    fn a_short_secret_counts_only_as_a_whole_word() {
        let shown = hiding("test").text(r"latest tests, test key%3Dtest \ntest").into_owned();
        assert_eq!(shown, r"latest tests, [hidden] key%3D[hidden] \n[hidden]");
    }

    #[test]
    fn json_stays_json() {
        for (given, shown) in
            [(r#"{"a":"1234"}"#, r#"{"a":"[hidden]"}"#), ("[1234]", r#""[[hidden]]""#)]
        {
            let mut json = Json::parse(given).unwrap();
            hiding("1234").json(&mut json);
            assert_eq!(json.as_str(), shown);
        }
    }

    #[test]
    fn the_start_of_a_secret_at_a_chunks_end_is_pointed_out() {
        let redactor = hiding("sk/live-1234");
        let places = ["a sk/li", "a sk%2Fli", "a skill", "done\n"]
            .map(|it| redactor.unfinished(it.as_bytes()));
        assert_eq!(places, [2, 2, 7, 5]);
    }

    #[test]
    fn a_token_is_hidden_from_when_it_is_issued() {
        let redactor = Redactor::default();
        redactor.add_token("eyJ.abc.def");
        assert_eq!(redactor.text("Bearer eyJ.abc.def"), "Bearer [hidden]");
    }
}
