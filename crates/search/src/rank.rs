//! Scores the documents for a request.

use std::ops::Bound;

use foldhash::HashMap;

use crate::index::{Index, Posting, rarity};
use crate::query::{Concept, Query};
use crate::words::{folded, split};

/// The weight of a synonym, beside a term as it was written.
const SYNONYM: f32 = 0.7;
/// The weight of a term that a word may be a misspelling or the beginning of.
const NEAR: f32 = 0.5;
const MAX_NEAR: usize = 4;
/// The terms that an unknown word stands for, where it may be a person's name.
const PERSON: [&str; 2] = ["user", "member"];
/// The factor on the score of a document of whose name the request says nothing.
const UNNAMED: f32 = 0.4;

/// The outcome of a search.
#[derive(Debug)]
pub struct Ranking {
    /// The documents that match, the best first.
    pub hits: Vec<Hit>,
    /// Whether the request asks for something to be changed.
    pub asks_for_change: bool,
}

/// A document that matches.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// Its position among the documents of the index.
    pub position: usize,
    /// Its score, as a share of the best.
    pub score: f32,
}

/// A term of the index that a concept stands for.
struct Match<'a> {
    term: &'a str,
    postings: &'a [Posting],
    /// How sure it is that the request means this term, from 0 to 1.
    certainty: f32,
    weight: f32,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    relevance: f32,
    /// How much of the document's name the request accounts for.
    named: f32,
    /// The best that the concept in hand has added to `relevance`.
    best: f32,
    is_match: bool,
}

impl Index {
    /// Ranks the documents that match `request`, of those whose positions `is_offered` accepts.
    pub fn search(&self, request: &str, is_offered: impl Fn(usize) -> bool) -> Ranking {
        let query = Query::read(request, self.language);
        let tallies = self.tally(&query.concepts);
        let ids = ids_in(request);
        let mut hits = Vec::new();
        for (position, (entry, tally)) in self.entries.iter().zip(tallies).enumerate() {
            let is_named = ids.iter().any(|id| **id == *entry.folded_id);
            if (tally.is_match || is_named) && is_offered(position) {
                let named = UNNAMED + (1.0 - UNNAMED) * tally.named.min(1.0);
                let score =
                    tally.relevance * named * query.actions.fit(entry.actions) * entry.prior;
                hits.push((is_named, Hit { position, score }));
            }
        }
        let top = hits.iter().map(|(_, hit)| hit.score).fold(f32::EPSILON, f32::max);
        let scale = if hits.iter().any(|(is_named, _)| *is_named) { 0.5 / top } else { 1.0 / top };
        let mut hits = Vec::from_iter(hits.into_iter().map(|(is_named, hit)| Hit {
            score: if is_named { 1.0 } else { hit.score * scale },
            ..hit
        }));
        hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(a.position.cmp(&b.position)));
        Ranking { hits, asks_for_change: query.actions.only_writes() }
    }

    fn tally(&self, concepts: &[Concept]) -> Vec<Tally> {
        let matches = Vec::from_iter(concepts.iter().map(|concept| self.matches(concept)));
        // A term that several words lead to counts once, for the word that gives it most weight.
        let mut weights = HashMap::<&str, f32>::default();
        for found in matches.iter().flatten() {
            let weight = weights.entry(found.term).or_default();
            *weight = weight.max(found.weight);
        }
        let is_vague = concepts.iter().all(|concept| concept.is_weak);
        let mut tallies = vec![Tally::default(); self.entries.len()];
        for (concept, mut matches) in concepts.iter().zip(matches) {
            let is_telling = !concept.is_weak || (is_vague && !concept.written.is_empty());
            matches.retain(|found| {
                weights.get(found.term) == Some(&found.weight)
                    && weights.remove(found.term).is_some()
            });
            for found in &matches {
                for posting in found.postings {
                    let tally = &mut tallies[posting.document as usize];
                    tally.best = tally.best.max(found.weight * posting.strength);
                    tally.named += found.certainty * posting.share;
                    tally.is_match |= is_telling;
                }
            }
            for posting in matches.iter().flat_map(|found| found.postings) {
                let tally = &mut tallies[posting.document as usize];
                tally.relevance += std::mem::take(&mut tally.best);
            }
        }
        tallies
    }

    fn matches<'a>(&'a self, concept: &'a Concept) -> Vec<Match<'a>> {
        let known =
            |terms: &'a [String]| terms.iter().filter_map(|it| self.terms.get_key_value(it));
        let rarity = |postings: &[Posting]| rarity(postings.len(), self.entries.len());
        let written = Vec::from_iter(known(&concept.written));
        let mut synonyms = Vec::from_iter(known(&concept.synonyms));
        if concept.may_be_name && written.is_empty() && synonyms.is_empty() {
            synonyms.extend(PERSON.iter().filter_map(|it| self.terms.get_key_value(*it)));
        }
        // A rare synonym of a common word says no more than that word does.
        let most = written.first().or(synonyms.first()).map(|(_, postings)| rarity(postings));
        let near = match concept.written.first().filter(|_| concept.is_word) {
            Some(term) => self.near(term, written.is_empty() && concept.synonyms.is_empty()),
            None => Vec::new(),
        };
        let all = (written.into_iter().map(|term| (term, 1.0)))
            .chain(synonyms.into_iter().map(|term| (term, SYNONYM)))
            .chain(near.into_iter().map(|term| (term, NEAR)));
        let found = all.map(|((term, postings), likeness)| Match {
            term,
            postings,
            certainty: (concept.weight * likeness * 1.25).min(1.0),
            weight: concept.weight * likeness * rarity(postings).min(most.unwrap_or(f32::MAX)),
        });
        found.collect()
    }

    /// The terms that begin with `term`, and those that it is one slip from if it `is_unknown`.
    fn near(&self, term: &str, is_unknown: bool) -> Vec<(&String, &Vec<Posting>)> {
        let starting = |start: &'_ str| {
            let (from, start) = ((Bound::Included(start), Bound::Unbounded), start.to_owned());
            self.terms.range::<str, _>(from).take_while(move |(it, _)| it.starts_with(&start))
        };
        let length = term.chars().count();
        let longer = starting(term).filter(|(it, _)| *it != term).take_while(|_| length >= 4);
        let slips = starting(&term[..term.ceil_char_boundary(1)])
            .take_while(|_| is_unknown && length >= 4)
            .filter(|(it, _)| it.len().abs_diff(term.len()) <= 1 && is_slip(term, it));
        longer.chain(slips).take(MAX_NEAR).collect()
    }
}

/// Many short words differ by one letter, so for those only two swapped letters count as a slip.
fn is_slip(written: &str, known: &str) -> bool {
    strsim::osa_distance(written, known) == 1
        && (written.len() > 4 || strsim::levenshtein(written, known) == 2)
}

/// The tokens of `request` that may be ids, folded. An id of one word counts only at the start.
fn ids_in(request: &str) -> Vec<String> {
    let tokens = request.split_whitespace().take(16).enumerate();
    let is_call = request.split_whitespace().nth(1).is_none_or(|next| next.contains('='));
    let ids = tokens.filter(|(at, token)| (*at == 0 && is_call) || split(token).len() > 1);
    ids.map(|(_, token)| folded(token)).filter(|id| !id.is_empty()).collect()
}
