//! Applies one source's `include` and `exclude`.

use std::slice;

use super::patterns::{Matches, Patterns, Readings, Unmatched};
use super::selection::Problems;
use super::selector::Candidate;
use super::{PublishError, Verdict};
use crate::SkillCatalog;

pub(super) struct SourceFilter<'a> {
    index: usize,
    include: Option<Patterns<'a>>,
    exclude: Patterns<'a>,
}

impl<'a> SourceFilter<'a> {
    /// The filter of the source at position `index`.
    pub(super) fn new(index: usize, catalog: &'a SkillCatalog, readings: &mut Readings) -> Self {
        let mut read = |texts| Patterns::read(texts, slice::from_ref(catalog), readings);
        let include = catalog.filter.include.as_ref().map(&mut read);
        Self { index, include, exclude: read(&catalog.filter.exclude) }
    }

    /// The entries of `include` that match `skill`, or else why it is left out.
    pub(super) fn admit(&mut self, skill: &Candidate<'_>) -> Result<Matches, Verdict> {
        let included = self.include.as_mut().map(|include| include.matching(skill));
        match (self.exclude.matching(skill).in_order().next_back(), included) {
            (Some(position), _) => Err(Verdict::Excluded(self.exclude.text(position).to_owned())),
            (None, Some(matches)) if matches.is_empty() => Err(Verdict::NotIncluded),
            (None, included) => Ok(included.unwrap_or_default()),
        }
    }

    pub(super) fn excludes_an_id(&self) -> bool {
        self.exclude.has_ids()
    }

    pub(super) fn excludes_a_missing_id(&self) -> bool {
        self.exclude.missing_ids().next().is_some()
    }

    /// Reports each entry that matched nothing, once every skill has been seen.
    pub(super) fn finish(self, problems: &mut Problems) {
        let error = |key, text: &str, reason| PublishError::Filter {
            index: self.index,
            key,
            entry: text.to_owned(),
            reason,
        };
        let unmatched = self.include.iter().flat_map(Patterns::unmatched);
        problems.errors.extend(unmatched.map(|it| error("include", it.text, it.reason)));
        for Unmatched { text, reason, is_invalid, .. } in self.exclude.unmatched() {
            if is_invalid {
                problems.errors.push(error("exclude", text, reason));
            } else if !self.exclude.is_omitted(text) {
                problems.warnings.push(error("exclude", text, reason));
            }
        }
        let ambiguous = self.exclude.ambiguous();
        problems.warnings.extend(ambiguous.map(|(text, why)| error("exclude", text, why)));
    }
}
