//! A list of exact ids and selectors: an `include`, an `exclude`, or the keys of an agent's tables.

use std::collections::{HashMap, HashSet};

use super::mismatch::{no_match, omission, unknown_id};
use super::selector::{Candidate, Selector};
use crate::SkillCatalog;

/// For each text that could be an id or a selector, whether it was first read as an id.
///
/// The first reading holds while the server runs. Otherwise a source could switch a selector off
/// by offering a skill with that very id, or turn an id into a selector by dropping the skill.
pub(super) type Readings = HashMap<String, bool>;

/// Finding the nearest name reads every skill, so a long list of stale entries gets only some hints.
const HINTS: usize = 10;

pub(super) struct Patterns<'a> {
    /// The sources whose skills the list is about.
    catalogs: &'a [SkillCatalog],
    entries: Vec<Entry<'a>>,
    /// The position of each exact id.
    ids: HashMap<&'a str, usize>,
    /// The positions of the selectors.
    selectors: Vec<usize>,
}

struct Entry<'a> {
    text: &'a str,
    reading: Reading,
}

enum Reading {
    Id { is_offered: bool },
    Selector { selector: Selector, has_matched: bool },
    Invalid(String),
}

/// The positions of the entries that match one skill.
#[derive(Default)]
pub(super) struct Matches {
    pub(super) selectors: Vec<usize>,
    pub(super) exact: Option<usize>,
}

/// An entry that names no skill.
pub(super) struct Unmatched<'a> {
    pub(super) position: usize,
    pub(super) text: &'a str,
    pub(super) reason: String,
    /// Whether it cannot be read at all, which is an error even where it only takes away.
    pub(super) is_invalid: bool,
}

impl<'a> Patterns<'a> {
    pub(super) fn read(
        texts: impl IntoIterator<Item = &'a String>,
        catalogs: &'a [SkillCatalog],
        readings: &mut Readings,
    ) -> Self {
        let mut all =
            Self { catalogs, entries: Vec::new(), ids: HashMap::new(), selectors: Vec::new() };
        let mut offered: Option<HashSet<_>> = None;
        for (position, text) in texts.into_iter().enumerate() {
            let offered = offered.get_or_insert_with(|| {
                catalogs.iter().flat_map(|it| &it.skills).map(|skill| skill.id()).collect()
            });
            let is_offered = offered.contains(text.as_str());
            let reading = match all.is_id(text, is_offered, readings) {
                true => Reading::Id { is_offered },
                false => match text.parse() {
                    Ok(selector) => Reading::Selector { selector, has_matched: false },
                    Err(why) => Reading::Invalid(format!("the selector `{text}` is wrong: {why}")),
                },
            };
            match reading {
                Reading::Id { .. } => _ = all.ids.insert(text, position),
                _ => all.selectors.push(position),
            }
            all.entries.push(Entry { text, reading });
        }
        all
    }

    fn is_id(&self, text: &str, is_offered: bool, readings: &mut Readings) -> bool {
        if Selector::is_plain_id(text) {
            return true;
        }
        let is_id = is_offered || omission(text, self.catalogs).is_some();
        match readings.get(text) {
            Some(was_id) => *was_id,
            None if !is_id && self.is_pending() => false,
            None => *readings.entry(text.to_owned()).or_insert(is_id),
        }
    }

    /// Finds the entries that match `skill`, and notes that they have matched something.
    pub(super) fn matching(&mut self, skill: &Candidate<'_>) -> Matches {
        let mut matches = Matches { exact: self.ids.get(skill.id).copied(), ..Matches::default() };
        for &position in &self.selectors {
            if let Reading::Selector { selector, has_matched } = &mut self.entries[position].reading
                && selector.matches(skill)
            {
                *has_matched = true;
                matches.selectors.push(position);
            }
        }
        matches
    }

    pub(super) fn text(&self, position: usize) -> &'a str {
        self.entries[position].text
    }

    pub(super) fn is_selector(&self, position: usize) -> bool {
        matches!(self.entries[position].reading, Reading::Selector { .. })
    }

    /// The position of `id`, if it is listed exactly.
    pub(super) fn position_of(&self, id: &str) -> Option<usize> {
        self.ids.get(id).copied()
    }

    /// The positions of the exact ids that no source knows of.
    pub(super) fn missing_ids(&self) -> impl Iterator<Item = usize> {
        self.ids.values().copied().filter(|position| {
            let Entry { text, reading } = &self.entries[*position];
            matches!(reading, Reading::Id { is_offered: false })
                && omission(text, self.catalogs).is_none()
        })
    }

    pub(super) fn has_ids(&self) -> bool {
        !self.ids.is_empty()
    }

    /// The entries that matched none of the skills. While a source is pending, any may yet match.
    pub(super) fn unmatched(&self) -> impl Iterator<Item = Unmatched<'a>> {
        let mut count = 0;
        self.entries.iter().enumerate().filter_map(move |(position, Entry { text, reading })| {
            let reason = match reading {
                Reading::Invalid(reason) => reason.clone(),
                _ if self.is_pending() => return None,
                Reading::Id { is_offered: true } | Reading::Selector { has_matched: true, .. } => {
                    return None;
                }
                _ if count >= HINTS => format!("`{text}` matches no skill"),
                Reading::Id { .. } => unknown_id(text, self.catalogs),
                Reading::Selector { selector, .. } => no_match(text, selector, self.catalogs),
            };
            count += 1;
            let is_invalid = matches!(reading, Reading::Invalid(_));
            Some(Unmatched { position, text, reason, is_invalid })
        })
    }

    /// Each exact id that would match other skills if it were a selector, with a warning. Its author
    /// may have meant the selector, and a source may have taken that text as an id since.
    pub(super) fn ambiguous(&self) -> impl Iterator<Item = (&'a str, String)> {
        let ids = self.entries.iter().filter(|it| matches!(it.reading, Reading::Id { .. }));
        ids.filter(|it| !Selector::is_plain_id(it.text)).filter_map(|&Entry { text, .. }| {
            let selector: Selector = text.parse().ok()?;
            let mut skills = self.catalogs.iter().flat_map(|catalog| &catalog.skills);
            let other =
                skills.find(|it| it.id() != text && selector.matches(&Candidate::of(&it.0)))?;
            let other = other.id();
            Some((
                text,
                format!(
                    "`{text}` is a skill's id, so it is no selector and does not match `{other}`"
                ),
            ))
        })
    }

    /// Whether `text` is the id of something that its source has, but cannot offer.
    pub(super) fn is_omitted(&self, text: &str) -> bool {
        omission(text, self.catalogs).is_some()
    }

    fn is_pending(&self) -> bool {
        self.catalogs.iter().any(|catalog| catalog.is_pending)
    }
}

impl Matches {
    /// The positions in the order in which they apply: the selectors, and then the exact id.
    pub(super) fn in_order(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.selectors.iter().copied().chain(self.exact)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.selectors.is_empty() && self.exact.is_none()
    }
}
