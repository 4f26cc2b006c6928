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
const MIN_SECRET_BYTES: usize = 4;
/// A shorter secret is hidden only as a whole word, since another word may contain it by chance.
const MIN_SUBSTRING_BYTES: usize = 12;
/// What ends a text that was cut short. The start of a secret just before it is hidden too, if that
/// has at least `MIN_PREFIX_BYTES`.
const ELLIPSIS: &str = "…";
const MIN_PREFIX_BYTES: usize = 6;
/// How many of a source's latest tokens are hidden. Earlier ones have expired.
const KEPT_TOKENS: usize = 4;

/// Hides one source's secrets.
#[derive(Default)]
pub struct Redactor(RwLock<SecretSet>);

#[derive(Clone, Default)]
struct SecretSet {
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
        known.configured.extend(secrets.iter().filter(|it| it.len() >= MIN_SECRET_BYTES).cloned());
        known.compile();
    }

    /// Hides these `secrets` too.
    pub fn extend(&self, secrets: &Secrets) {
        self.add_configured(&secrets.secret);
    }

    /// A redactor of the same secrets, for a call that has tokens of its own.
    pub fn fork(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }

    /// Hides a token too, which the source has just been issued.
    pub fn add_token(&self, token: &str) {
        if token.len() < MIN_SECRET_BYTES || self.0.read().secrets().any(|known| known == token) {
            return;
        }
        let mut known = self.0.write();
        known.tokens.push_front(token.to_owned());
        known.tokens.truncate(KEPT_TOKENS);
        known.compile();
    }

    /// `bytes`, with [`HIDDEN`] in the place of each secret.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(bytes, |range| match bytes[range.clone()].contains(&0) {
            // In UTF-16 every other byte is a zero.
            true => Vec::from_iter(HIDDEN.bytes().flat_map(|byte| [0, byte]).skip(1)).into(),
            false => HIDDEN.as_bytes().into(),
        })
    }

    /// `text`, with [`HIDDEN`] in the place of each secret.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            // A match is whole characters, so nothing is lost here.
            Cow::Owned(redacted) => String::from_utf8_lossy(&redacted).into_owned().into(),
        }
    }

    /// Hides the secrets in JSON. A number that is a secret becomes a string.
    pub fn json(&self, json: &mut Json) {
        let text = json.as_str().as_bytes();
        let (mut scanned, mut is_in_string) = (0, false);
        let redacted = self.replace(text, |range| {
            while scanned < range.start {
                is_in_string ^= text[scanned] == b'"';
                scanned += if text[scanned] == b'\\' { 2 } else { 1 };
            }
            let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| b":,[]}".contains(byte));
            match is_edge(text[..range.start].last()) && is_edge(text.get(range.end)) {
                _ if is_in_string => HIDDEN.as_bytes().into(),
                true => format!("{HIDDEN:?}").into_bytes().into(),
                false => text[range.clone()].into(),
            }
        });
        if let Cow::Owned(redacted) = redacted {
            // The result is invalid JSON only if a secret contains JSON's own punctuation.
            let redacted = String::from_utf8_lossy(&redacted);
            *json =
                Json::parse(&redacted).unwrap_or_else(|_| serde_json::Value::from(redacted).into());
        }
    }

    /// `bytes`, with what `replacement` gives for the place of each secret.
    fn replace<'a>(
        &self,
        bytes: &'a [u8],
        mut replacement: impl FnMut(&Range<usize>) -> Cow<'a, [u8]>,
    ) -> Cow<'a, [u8]> {
        let (mut redacted, mut copied) = (Vec::new(), 0);
        for range in self.0.read().ranges(bytes) {
            if range.start >= copied {
                redacted.extend_from_slice(&bytes[copied..range.start]);
                redacted.extend_from_slice(&replacement(&range));
                copied = range.end;
            }
        }
        if copied == 0 {
            return bytes.into();
        }
        redacted.extend_from_slice(&bytes[copied..]);
        redacted.into()
    }

    /// Where the end of a chunk begins that may be the start of a secret. If there is no such end,
    /// it is the chunk's length.
    pub fn unfinished(&self, chunk: &[u8]) -> usize {
        let start = |secret: &str| {
            // After a secret's first word, each byte may be escaped, and then takes up to 8 bytes.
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

impl SecretSet {
    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.configured.iter().chain(&self.tokens).map(String::as_str)
    }

    /// Where `bytes` have a secret, or the start of one that was cut short, in order.
    fn ranges(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let Some(pattern) = &self.pattern else { return Vec::new() };
        let found = pattern.find_iter(bytes).map(|found| found.range());
        let mut ranges = Vec::from_iter(
            found.filter(|it| it.len() >= MIN_SUBSTRING_BYTES || is_whole_word(bytes, it)),
        );
        for cut in memchr::memmem::find_iter(bytes, ELLIPSIS) {
            let starts = self
                .secrets()
                .flat_map(|it| (MIN_PREFIX_BYTES..it.len()).map(|end| &it.as_bytes()[..end]));
            let longest =
                starts.filter(|start| bytes[..cut].ends_with(start)).map(<[u8]>::len).max();
            ranges.extend(longest.map(|length| cut - length..cut));
        }
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    fn compile(&mut self) {
        let mut secrets = Vec::from_iter(self.secrets());
        // The first alternative that matches wins.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let spelt = |secret: &&str| secret.chars().map(spellings).collect::<String>();
        let in_utf16 = |secret: &&str| {
            Vec::from_iter(secret.chars().map(|c| regex::escape(&c.to_string()))).join(r"\x00")
        };
        let alternatives = secrets.iter().map(spelt).chain(secrets.iter().map(in_utf16));
        let pattern = Vec::from_iter(alternatives).join("|");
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

fn is_whole_word(bytes: &[u8], range: &Range<usize>) -> bool {
    let starts_word = match &bytes[..range.start] {
        // An escape sequence ends in a letter or a digit, and yet it separates two words.
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    };
    starts_word && !bytes.get(range.end).is_some_and(u8::is_ascii_alphanumeric)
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
        let redacted = hiding("test").text(r"latest tests, test key%3Dtest \ntest").into_owned();
        assert_eq!(redacted, r"latest tests, [hidden] key%3D[hidden] \n[hidden]");
    }

    #[test]
    fn json_stays_json() {
        let mut json = Json::parse(r#"{"a\"":"1234","b":[1234,0.1234],"c":"x:1234,"}"#).unwrap();
        hiding("1234").json(&mut json);
        assert_eq!(
            json.as_str(),
            r#"{"a\"":"[hidden]","b":["[hidden]",0.1234],"c":"x:[hidden],"}"#
        );
    }

    #[test]
    fn a_secret_is_hidden_where_a_text_was_cut_short_and_in_utf16() {
        let redactor = hiding("sk_live_0123456789");
        assert_eq!(redactor.text("bad key sk_live_01234… ask…"), "bad key [hidden]… ask…");
        let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(redactor.bytes(&utf16("a,sk_live_0123456789,b")), utf16("a,[hidden],b"));
    }

    #[test]
    fn the_start_of_a_secret_at_a_chunks_end_is_pointed_out() {
        let redactor = hiding("sk/live-1234");
        let ranges = ["a sk/li", "a sk%2Fli", "a skill", "done\n"]
            .map(|it| redactor.unfinished(it.as_bytes()));
        assert_eq!(ranges, [2, 2, 7, 5]);
    }

    #[test]
    fn a_token_is_hidden_from_when_it_is_issued() {
        let redactor = Redactor::default();
        redactor.add_token("eyJ.abc.def");
        assert_eq!(redactor.text("Bearer eyJ.abc.def"), "Bearer [hidden]");
    }
}
