//! The everyday words of requests, which are read from the text file of each language.
//!
//! A file has sections, whose entries have commas between them:
//!
//! | Section | Its entries |
//! | --- | --- |
//! | `filler` | Say nothing of which skill is meant |
//! | `determiner` | Are fillers that come between a verb and its object |
//! | `question` | Start a request that only reads |
//! | `person` | Are fillers that stand for a user |
//! | `value` | Are followed by a name or a text, as "called" is |
//! | `get`, `list`, `create`, `update`, `delete`, `perform` | Are verbs for that action |
//! | `plain` | Are verbs that say nothing but their action |
//! | `synonyms` | Stand for the others on their line. In `a, b > c`, `a` and `b` lead to `c` and not back |

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::action::Actions;
use crate::language::{Language, english_stem};
use crate::words::{is_ideograph, split};

/// The most words that an entry has.
pub(crate) const MAX_PHRASE: usize = 4;

const FILES: [(Language, &str); 3] = [
    (Language::English, include_str!("english.txt")),
    (Language::Indonesian, include_str!("indonesian.txt")),
    (Language::Chinese, include_str!("chinese.txt")),
];

/// What a word or a phrase does in a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    pub(crate) is_filler: bool,
    pub(crate) is_determiner: bool,
    pub(crate) is_question: bool,
    pub(crate) is_person: bool,
    pub(crate) starts_value: bool,
    pub(crate) is_plain_verb: bool,
    pub(crate) actions: Actions,
    language: Option<Language>,
}

#[derive(Default)]
pub(crate) struct Vocabulary {
    /// By words as they are written, with spaces between.
    roles: HashMap<String, Role>,
    /// By stems, with spaces between. Each synonym is the stems of its words.
    synonyms: HashMap<String, Vec<Vec<String>>>,
}

impl Vocabulary {
    pub(crate) fn get() -> &'static Self {
        static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
            let mut vocabulary = Vocabulary::default();
            FILES.into_iter().for_each(|(language, text)| vocabulary.read(language, text));
            vocabulary
        });
        &VOCABULARY
    }

    pub(crate) fn role(&self, phrase: &str) -> Option<Role> {
        self.roles.get(phrase).copied()
    }

    /// The role of a word of a document, where verbs are often written as in "Creates a user".
    pub(crate) fn role_in_document(&self, word: &str) -> Role {
        let base =
            |end| self.role(word.strip_suffix(end)?).filter(|it| it.actions != Actions::NONE);
        self.role(word).or_else(|| base("s")).or_else(|| base("es")).unwrap_or_default()
    }

    pub(crate) fn synonyms(&self, stems: &str) -> &[Vec<String>] {
        self.synonyms.get(stems).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn language_of(&self, word: &str) -> Option<Language> {
        match word.starts_with(is_ideograph) {
            true => Some(Language::Chinese),
            false => self.role_in_document(word).language,
        }
    }

    fn read(&mut self, language: Language, text: &str) {
        let mut section = "";
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
                Some(name) => section = name,
                None if section == "synonyms" => self.add_synonyms(line),
                None => line.split(',').for_each(|entry| self.add_role(language, section, entry)),
            }
        }
    }

    fn add_role(&mut self, language: Language, section: &str, entry: &str) {
        let role = self.roles.entry(split(entry).join(" ")).or_default();
        role.language.get_or_insert(language);
        role.is_filler |=
            matches!(section, "filler" | "determiner" | "question" | "person" | "value");
        role.is_determiner |= section == "determiner";
        role.is_question |= section == "question";
        role.is_person |= section == "person";
        role.starts_value |= section == "value";
        role.is_plain_verb |= section == "plain";
        role.actions = role.actions
            | match section {
                "get" => Actions::GET,
                "list" => Actions::LIST,
                "create" => Actions::CREATE,
                "update" => Actions::UPDATE,
                "delete" => Actions::DELETE,
                "perform" => Actions::PERFORM,
                _ => Actions::NONE,
            };
    }

    fn add_synonyms(&mut self, line: &str) {
        let stems = |entry| Vec::from_iter(split(entry).iter().map(|word| english_stem(word)));
        let (from, to) = line.split_once('>').unwrap_or((line, line));
        let to = Vec::from_iter(to.split(',').map(stems));
        for entry in from.split(',').map(stems) {
            let known = self.synonyms.entry(entry.join(" ")).or_default();
            known.extend(to.iter().filter(|it| **it != entry).cloned());
        }
    }
}
