//! Reads a request: what it wants done, and which of its words say to what.

use crate::action::Actions;
use crate::language::{Language, stems};
use crate::vocabulary::{MAX_PHRASE, Role, Vocabulary};
use crate::words::{is_ideograph, is_plural, split};

/// A request says what it wants early, and the work of a search grows with its words.
const MAX_WORDS: usize = 48;
/// The weight of a word that is likely a part of a value, such as a title in quotes.
const VALUE: f32 = 0.3;
/// The weight of a verb that says nothing but its action, and of what a filler implies.
const WEAK: f32 = 0.4;
/// The weight of a verb that is often a noun too, as in "file a bug", and of "who" or "someone".
const UNSURE: f32 = 0.65;
/// How much less each word counts than the one before it.
const DECAY: f32 = 0.03;

pub(crate) struct Query {
    pub(crate) actions: Actions,
    pub(crate) concepts: Vec<Concept>,
}

/// One thing that a request says. Of the terms that may say it, the best in each document counts.
pub(crate) struct Concept {
    /// The terms as the request has them.
    pub(crate) written: Vec<String>,
    pub(crate) synonyms: Vec<String>,
    pub(crate) weight: f32,
    /// Whether it is too vague to make a document a match by itself.
    pub(crate) is_weak: bool,
    /// Whether it is a word that may be misspelt or cut short.
    pub(crate) is_word: bool,
    /// Whether it stands where a person's name does, as in "add carol to the team".
    pub(crate) may_be_name: bool,
}

struct Word {
    text: String,
    stems: Vec<String>,
    weight: f32,
    /// The role of the longest known phrase that the word is in.
    role: Role,
    /// Whether that phrase starts with this word.
    is_first: bool,
}

impl Query {
    pub(crate) fn read(text: &str, language: Option<Language>) -> Self {
        let weighted = text
            .split_whitespace()
            .scan(Position::default(), |position, token| Some(position.words_of(token)));
        let word = |(text, weight): (String, f32)| {
            let stems = stems(&text, language);
            Word { text, stems, weight, role: Role::default(), is_first: true }
        };
        let mut words = Vec::from_iter(weighted.flatten().take(MAX_WORDS).map(word));
        assign_roles(&mut words);
        Self { actions: actions(&words), concepts: concepts(&words) }
    }
}

/// Where in a request a token stands.
#[derive(Default)]
struct Position {
    tokens: usize,
    in_quotes: bool,
    after_colon: bool,
}

impl Position {
    /// The words of a token that has no space in it, each with its weight.
    fn words_of(&mut self, token: &str) -> Vec<(String, f32)> {
        const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];
        let bare = token.trim_end_matches(['.', ',', '?', '!', ';', ':']);
        self.in_quotes |= bare.starts_with(QUOTES) && self.tokens > 0;
        let is_name = self.tokens > 0
            && bare.starts_with(char::is_uppercase)
            && bare.contains(char::is_lowercase);
        let weight = match () {
            () if self.in_quotes || self.after_colon => VALUE,
            () if is_name => 2.0 * VALUE,
            () => 1.0,
        };
        let weighted = |text, weight| split(text).into_iter().map(move |word| (word, weight));
        let words = match (bare.split_once('='), kind_of_value(bare)) {
            _ if bare.contains(is_ideograph) => weighted(bare, weight).collect(),
            (Some((key, _)), _) => weighted(key, VALUE).collect(),
            (_, Some(kind)) if self.tokens > 0 || !kind.is_empty() => {
                weighted(kind, 2.0 * VALUE * weight).chain(weighted(bare, VALUE / 2.0)).collect()
            }
            _ => weighted(bare, weight).collect(),
        };
        self.in_quotes &= !(bare.ends_with(QUOTES) && bare.len() > 1);
        self.in_quotes |= bare.contains("=\"") && !bare.ends_with('"');
        self.after_colon |= token.ends_with(':') && self.tokens > 1;
        self.tokens += 1;
        words
    }
}

/// If `token` is a value such as `ann@example.com`, the word for its kind, which may be none.
fn kind_of_value(token: &str) -> Option<&'static str> {
    let is_extension =
        |end: &str| (2..=4).contains(&end.len()) && end.chars().all(char::is_lowercase);
    let is_file = token.rsplit_once('.').is_some_and(|(_, end)| {
        is_extension(end)
            && !["com", "org", "net", "io", "list", "get", "info", "add", "set"].contains(&end)
    });
    match token.chars().next()? {
        _ if token.contains("://") => Some("url"),
        '@' => Some("user"),
        '#' if !token.contains(char::is_numeric) => Some("channel"),
        '$' | '€' | '£' | '¥' => Some("amount"),
        _ if token.contains('@') => Some("email"),
        _ if is_file => Some("file"),
        _ if token.contains(|c: char| c.is_numeric() || c == '/') => Some(""),
        _ => None,
    }
}

fn assign_roles(words: &mut [Word]) {
    let vocabulary = Vocabulary::get();
    let (mut start, mut in_value, mut has_subject) = (0, false, false);
    while start < words.len() {
        let rest = &mut words[start..];
        let phrase = (1..=MAX_PHRASE.min(rest.len())).rev().find_map(|length| {
            let texts = Vec::from_iter(rest[..length].iter().map(|word| &*word.text));
            Some((length, vocabulary.role(&texts.join(" "))?))
        });
        let root = || rest[0].stems[1..].iter().find_map(|root| Some((1, vocabulary.role(root)?)));
        let (length, role) = phrase.or_else(root).unwrap_or((1, Role::default()));
        // A preposition ends a value, as in "called notes in the acme team".
        in_value &= !matches!(&*rest[0].text, "in" | "on" | "to" | "for");
        for (at, word) in rest[..length].iter_mut().enumerate() {
            (word.role, word.is_first) = (role, at == 0);
            word.weight = if in_value { word.weight.min(VALUE) } else { word.weight };
        }
        in_value |= role.starts_value && has_subject;
        has_subject |= !role.is_filler && !role.is_plain_verb && !role.actions.only_reads();
        start += length;
    }
}

/// What the request wants done, from its first verb or question word.
fn actions(words: &[Word]) -> Actions {
    let words = Vec::from_iter(words.iter().filter(|word| word.is_first && word.weight > VALUE));
    let is_noun = |word: &Word| !word.role.is_filler && !word.role.is_plain_verb;
    let has_plural = words.iter().any(|word| is_noun(word) && is_plural(&word.text));
    let reading = |said| match said {
        Actions::GET if has_plural => Actions::LIST,
        said => said,
    };
    let mut is_leading = true;
    for (at, word) in words.iter().enumerate() {
        let (role, next) = (word.role, words.get(at + 1));
        let has_object = next.is_some_and(|next| next.role.is_determiner || next.text == "up");
        let is_chinese = word.text.starts_with(is_ideograph);
        let is_verb = is_leading || is_chinese || role.is_plain_verb;
        if role.is_question && (is_leading || is_chinese) {
            return if has_plural || role.is_person { Actions::LIST } else { Actions::READ };
        } else if role.actions != Actions::NONE && is_verb {
            // "Open issues" may well ask to see them.
            let may_describe =
                has_plural && !role.is_plain_verb && next.is_some_and(|next| !next.role.is_filler);
            return reading(role.actions)
                | if may_describe { Actions::LIST } else { Actions::NONE };
        } else if is_leading && !role.is_filler && has_object {
            // The vocabulary has the verbs that read, so an unknown verb changes something.
            return Actions::CREATE | Actions::UPDATE | Actions::PERFORM;
        }
        is_leading &= role.is_filler && !(role.is_determiner && at == 0);
    }
    if has_plural { Actions::LIST } else { Actions::NONE }
}

fn concepts(words: &[Word]) -> Vec<Concept> {
    let vocabulary = Vocabulary::get();
    let first = words.iter().position(|word| !word.role.is_filler);
    let (mut concepts, mut decay) = (Vec::new(), 1.0);
    for (start, word) in words.iter().enumerate() {
        let Word { role, .. } = word;
        let is_weak = (role.is_filler && !role.is_person) || role.is_plain_verb;
        let is_character = word.text.starts_with(is_ideograph);
        let is_in_phrase = words.get(start + 1).is_some_and(|next| !next.is_first);
        let is_unsure_verb = Some(start) == first
            && (is_in_phrase || role.actions.overlaps(Actions::CREATE | Actions::GET));
        let sureness = match () {
            () if is_weak => WEAK,
            () if is_unsure_verb || role.is_person => UNSURE,
            () => 1.0,
        };
        let weight = word.weight * decay * sureness;
        let concept = |written, synonyms| Concept {
            written,
            synonyms,
            weight,
            is_weak,
            is_word: false,
            may_be_name: false,
        };
        let phrases = (2..=MAX_PHRASE.min(words.len() - start)).map(|length| {
            Vec::from_iter(words[start..start + length].iter().map(|it| &*it.stems[0])).join(" ")
        });
        let own = synonyms(word.stems.iter().flat_map(|stem| vocabulary.synonyms(stem)));
        let of_phrases = synonyms(phrases.flat_map(|phrase| vocabulary.synonyms(&phrase)));
        let (mut own, written) = (own.into_iter(), word.stems.clone());
        concepts.push(Concept {
            weight: if is_character { weight * WEAK } else { weight },
            is_word: !is_weak && word.weight > VALUE,
            may_be_name: first
                .is_some_and(|verb| start == verb + 1 && words[verb].role.actions != Actions::NONE)
                && !role.is_filler
                && words.get(start + 1).is_some_and(|next| next.role.is_filler),
            ..concept(
                if word.role.is_filler { Vec::new() } else { written },
                own.next().unwrap_or_default(),
            )
        });
        concepts.extend(own.map(|terms| concept(Vec::new(), terms)));
        concepts.extend(of_phrases.into_iter().map(|terms| Concept {
            weight: word.weight * decay,
            is_weak: word.role.is_plain_verb,
            ..concept(Vec::new(), terms)
        }));
        // A document may write "user groups" as one word.
        if let Some(next) = words.get(start + 1).filter(|_| !word.role.is_filler) {
            let mut joined = stems(&format!("{}{}", word.text, next.text), None);
            joined.retain(|stem| *stem != word.stems[0]);
            concepts.push(concept(joined, Vec::new()));
        }
        if !word.role.is_filler && !is_character {
            decay *= 1.0 - DECAY;
        }
    }
    concepts
}

/// The first terms of all `synonyms`, then their second terms, and so on.
fn synonyms<'a>(synonyms: impl Iterator<Item = &'a Vec<String>>) -> Vec<Vec<String>> {
    let mut places: Vec<Vec<String>> = Vec::new();
    for stems in synonyms {
        let terms = match stems.first().is_some_and(|first| first.starts_with(is_ideograph)) {
            true => stems.windows(2).map(<[_]>::concat).collect(),
            false => stems.clone(),
        };
        places.resize(places.len().max(terms.len()), Vec::new());
        places.iter_mut().zip(terms).for_each(|(place, term)| place.push(term));
    }
    places
}
