//! What is known of one skill, and what follows from it for the ranking.

use crate::action::Actions;
use crate::language::{Language, stems};
use crate::vocabulary::{MAX_PHRASE, Vocabulary};
use crate::words::{is_ideograph, is_plural, split};

/// How far into a title or an id its verb may stand.
const VERB_WITHIN: usize = 4;

/// One thing that can be found.
#[derive(Clone, Debug, Default)]
pub struct Document<'a> {
    /// Its id, in any style, such as `issueAddLabel` or `issues/add-labels`.
    pub id: &'a str,
    /// What it does, in one sentence.
    pub title: String,
    /// The rest of what is said of it, as plain text.
    pub description: String,
    /// The groups that it is in.
    pub tags: &'a [String],
    /// More words to find it by.
    pub keywords: &'a [String],
    /// Its HTTP method in upper case, or nothing.
    pub method: &'a str,
    /// Its path, as in `/users/{id}`, or nothing.
    pub path: &'a str,
    /// The names of its fields, and the values that they list.
    pub fields: Vec<String>,
    /// Whether it changes nothing.
    pub is_read_only: bool,
    /// Whether its source advises against it.
    pub is_deprecated: bool,
}

impl Document<'_> {
    /// The segments of the path that are not variables.
    pub(crate) fn segments(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.split('/').filter(|segment| !segment.is_empty() && !segment.contains('{'))
    }

    /// What it does. Its own verb says more than its method, since many APIs do everything by POST.
    pub(crate) fn actions(&self, language: Option<Language>) -> Actions {
        let (title, mut id) = (split(&self.title), split(self.id));
        if id.first().is_some_and(|first| first.eq_ignore_ascii_case(self.method)) {
            id.remove(0);
        }
        let verbs = [verb(&title, language), verb(&id, language)];
        let said = verbs.into_iter().flatten().next();
        match (self.method, said) {
            _ if self.is_read_only => self.kind_of_read(&title, &id),
            ("DELETE", _) => Actions::DELETE,
            ("POST" | "", Some(said)) if said.only_reads() => self.kind_of_read(&title, &id),
            ("PATCH", _) => Actions::UPDATE,
            (_, Some(said)) if said.only_writes() => said,
            ("PUT", _) => Actions::UPDATE | Actions::CREATE,
            _ if self.path.ends_with('}') => Actions::UPDATE | Actions::PERFORM,
            _ => Actions::CREATE | Actions::PERFORM,
        }
    }

    fn kind_of_read(&self, title: &[String], id: &[String]) -> Actions {
        let lists = |word: &String| {
            let role = Vocabulary::get().role(word).unwrap_or_default();
            role.actions == Actions::LIST || matches!(&**word, "lists" | "all" | "列")
        };
        let last = split(self.path.rsplit('/').find(|it| !it.is_empty()).unwrap_or(self.id)).pop();
        match last {
            _ if title.iter().chain(id).any(lists) => Actions::LIST,
            _ if self.path.ends_with('}') => Actions::GET,
            Some(last) if is_plural(&last) => Actions::LIST,
            _ => Actions::READ,
        }
    }

    /// The factor on its score. Of two that fit alike, the simpler one is more often meant.
    pub(crate) fn prior(&self) -> f32 {
        let depth = self.path.matches('/').count().min(12) as f32;
        (1.0 - 0.015 * depth) * if self.is_deprecated { 0.7 } else { 1.0 }
    }
}

/// The actions of the first verb among `words`.
fn verb(words: &[String], language: Option<Language>) -> Option<Actions> {
    let vocabulary = Vocabulary::get();
    (0..words.len().min(VERB_WITHIN)).find_map(|start| {
        // One Chinese character is too often a part of another word.
        let longest = MAX_PHRASE.min(words.len() - start);
        let phrases = (2..=longest).rev().map(|length| words[start..start + length].join(" "));
        let word = Some(&words[start]).filter(|word| !word.starts_with(is_ideograph));
        let roots = word.into_iter().flat_map(|word| stems(word, language).into_iter().skip(1));
        let mut roles = (phrases.filter_map(|phrase| vocabulary.role(&phrase)))
            .chain(word.map(|word| vocabulary.role_in_document(word)))
            .chain(roots.filter_map(|root| vocabulary.role(&root)));
        // Further in, a word such as "issue" or "file" is a noun.
        let is_sure = |is_plain| start == 0 || is_plain;
        let role = roles.find(|it| it.actions != Actions::NONE && is_sure(it.is_plain_verb))?;
        Some(role.actions)
    })
}
