//! The language of an index, and the stems of its words.

use std::fmt;

use pagefind_stem::{Algorithm, Stemmer};

use crate::vocabulary::Vocabulary;
use crate::words::{is_ideograph, split};

/// How many titles are enough to tell their language.
const SAMPLE: usize = 200;

/// A language that the index has a vocabulary for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// English.
    English,
    /// Indonesian.
    Indonesian,
    /// Chinese.
    Chinese,
}

impl Language {
    /// The language of `titles`. English words turn up in documents of every language, so a smaller
    /// share of another language outweighs them.
    pub(crate) fn of<'a>(titles: impl ExactSizeIterator<Item = &'a str>) -> Option<Self> {
        let step = titles.len().div_ceil(SAMPLE).max(1);
        let titles = Vec::from_iter(titles.step_by(step).map(split));
        let is_used = |(language, one_in): &(Self, usize)| {
            let is_known = |word: &String| Vocabulary::get().language_of(word) == Some(*language);
            // Indonesian titles mostly have their verbs with a prefix, as `membuat` is `buat`.
            let has_prefix = |word: &str| *language == Self::Indonesian && word.starts_with("me");
            let is_own = |word: &String| {
                is_known(word)
                    || (has_prefix(word) && stems(word, Some(*language)).iter().any(is_known))
            };
            titles.iter().filter(|words| words.iter().any(is_own)).count() * one_in > titles.len()
        };
        let shares = [(Self::Chinese, 6), (Self::Indonesian, 6), (Self::English, 2)];
        shares.into_iter().find(is_used).map(|(language, _)| language)
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub(crate) fn english_stem(word: &str) -> String {
    match word.starts_with(is_ideograph) {
        true => word.to_owned(),
        false => Stemmer::create(Algorithm::English).stem(word).into_owned(),
    }
}

/// The terms that `word` is indexed and looked up under. The first is its English stem.
pub(crate) fn stems(word: &str, language: Option<Language>) -> Vec<String> {
    let mut stems = vec![english_stem(word)];
    if language == Some(Language::Indonesian) {
        let stem = Stemmer::create(Algorithm::Indonesian).stem(word).into_owned();
        // These prefixes swallow a root's first letter, as `mengirim` does that of `kirim`.
        let swallowed = [("meng", 'k'), ("peng", 'k'), ("men", 't'), ("pen", 't')]
            .into_iter()
            .find(|(prefix, _)| {
                word.starts_with(prefix) && stem.starts_with(['a', 'e', 'i', 'o', 'u'])
            })
            .map(|(_, letter)| format!("{letter}{stem}"));
        stems.extend([stem].into_iter().chain(swallowed));
        stems.dedup();
    }
    stems
}
