//! One page of the skills that fit a request: the best in full, and the rest a line each.

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::Caller;
use duta_search::{Hit, Ranking, Searchable};
use duta_types::clip;
use serde_json::json;

use super::{Absence, Directory, entry};
use crate::definition::SkillDefinition;
use crate::key_value::examples;
use crate::wording::{first_sentence, list_within, summary};
use duta_types::listing::{DESCRIBE, SEARCH};

/// The room for a page's entries, with their ids once more for a data part. The sentences around
/// them bring a reply to at most 4 KB.
const PAGE_BYTES: usize = 3400;
/// The part of that room which may go to entries in full.
const FULL_BYTES: usize = 1700;
const GROUPS_BYTES: usize = 1200;
const MAX_FULL: usize = 3;
/// The least score, as a share of the best, of a skill that is shown in full.
const FULL_SCORE: f32 = 0.85;
/// Past its first few lines, the first page ends at a skill with less than this share of the best score.
const LINE_SCORE: f32 = 0.2;
/// How many lines are always shown.
const FIRST_LINES: usize = 10;
/// How many lines also name their skills' required fields.
const DETAILED_LINES: usize = 5;
/// An agent with at most this many skills lists them all for a wrong try.
const FEW_SKILLS: usize = 20;
const QUERY_CHARS: usize = 1000;

/// What a caller is shown for one search.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) text: String,
    /// The ids that the text offers, in its order.
    pub(crate) ids: Vec<String>,
    /// Where the next page starts, if there is one.
    pub(crate) next: Option<usize>,
}

impl Directory {
    /// The skills that fit `query`, or all of them if it is empty, from the one at `start` on.
    pub(crate) fn search(&self, query: &str, start: usize, caller: &Caller) -> Page {
        let is_open = self.openness(caller);
        let is_listing = query.trim().is_empty();
        let Ranking { hits, asks_for_change } = match is_listing {
            true => {
                let all = (0..self.own().len()).filter(|position| is_open(*position));
                let hits = all.map(|position| Hit { position, score: 0.0 }).collect();
                Ranking { hits, asks_for_change: false }
            }
            false => self.index().search(&clip(query, QUERY_CHARS), &is_open),
        };
        let mut page = self.page(&hits, start, !is_listing && start == 0);
        page.text = match page.next {
            _ if hits.is_empty() => self.no_match(caller),
            _ if page.ids.is_empty() => "There are no more skills.".to_owned(),
            Some(next) => {
                let (more, query) =
                    (hits.len() - next, if is_listing { "" } else { "this query and " });
                format!("{}\nFor {more} more, search with {query}cursor={next}.", page.text)
            }
            None => page.text,
        };
        page.text += &self.notes(caller, asks_for_change);
        page
    }

    /// What to offer a caller whose message, `text`, was no call. It always has a call to send, unless
    /// the caller may use no skill.
    pub(crate) fn suggest(self: &Arc<Self>, text: &str, caller: &Caller) -> String {
        let is_open = self.openness(caller);
        let Some(index) = self.ready_index() else {
            return format!("Search for the skill first. {}", self.search_example(text));
        };
        let Ranking { mut hits, asks_for_change } =
            index.search(&clip(text, QUERY_CHARS), &is_open);
        let mut open =
            Vec::from_iter((0..self.own().len()).filter(|at| is_open(*at)).take(FEW_SKILLS + 1));
        let is_few = open.len() <= FEW_SKILLS;
        if is_few {
            open.retain(|position| hits.iter().all(|hit| hit.position != *position));
            // An example may be sent back as it is, so one that is harmless comes first.
            open.sort_by_key(|position| !self.own()[*position].policy().is_read_only());
            let score = if hits.is_empty() { 1.0 } else { LINE_SCORE };
            hits.iter_mut().for_each(|hit| hit.score = hit.score.max(LINE_SCORE));
            hits.extend(open.into_iter().map(|position| Hit { position, score }));
        }
        let page = self.page(&hits, 0, true);
        let offer = match page.next {
            _ if hits.is_empty() && is_few => self.no_match(caller),
            _ if hits.is_empty() => {
                format!("{} {}", self.no_match(caller), self.search_example(""))
            }
            Some(_) if self.is_built_in(SEARCH) => {
                format!(
                    "The nearest skills:\n\n{}\n`{SEARCH}` finds others, by a `query`.",
                    page.text
                )
            }
            _ => format!("The nearest skills:\n\n{}", page.text),
        };
        offer + &self.notes(caller, asks_for_change)
    }

    /// The entries from `start` on that fit in a page. Only the page `is_first` of a ranking shows
    /// some in full, and leaves out those that fit far worse.
    fn page(&self, hits: &[Hit], start: usize, is_first: bool) -> Page {
        let (mut page, mut bytes, mut lines) = (Page::default(), 0, 0);
        for (rank, hit) in hits.iter().enumerate().skip(start) {
            let skill = &self.own()[hit.position];
            let may_be_full = is_first && lines == 0 && rank < MAX_FULL;
            let full = match rank {
                0 if may_be_full => Some(entry::usage_with_result(skill)),
                _ if may_be_full && hit.score >= FULL_SCORE && bytes < FULL_BYTES => {
                    Some(entry::usage(skill)).filter(|usage| bytes + usage.len() <= FULL_BYTES)
                }
                _ => None,
            };
            let is_line = full.is_none();
            let text = full.map(|usage| usage + "\n\n").unwrap_or_else(|| {
                let line = entry::line(skill, is_first && lines < DETAILED_LINES);
                format!(
                    "{}{line}\n",
                    if lines == 0 { self.lines_heading(rank > start) } else { String::new() }
                )
            });
            bytes += text.len() + skill.id().len() + r#""","#.len();
            let is_far = is_first && lines >= FIRST_LINES && hit.score < LINE_SCORE;
            if rank > start && (bytes > PAGE_BYTES || is_far) {
                page.next = Some(rank);
                break;
            }
            lines += usize::from(is_line);
            page.text += &text;
            page.ids.push(skill.id().to_owned());
        }
        page.text.truncate(page.text.trim_end().len());
        page
    }

    fn lines_heading(&self, follows_others: bool) -> String {
        let heading = if follows_others { "Other skills" } else { "Skills" };
        match self.is_built_in(DESCRIBE) {
            true => format!("{heading} (`{DESCRIBE}` gives the fields of a `skill`):\n"),
            false => format!("{heading}:\n"),
        }
    }

    fn no_match(&self, caller: &Caller) -> String {
        let open = Vec::from_iter(self.open_to(caller));
        if open.is_empty() {
            return "This agent has no skill that you may use at present.".to_owned();
        }
        let mut sizes = HashMap::<&str, usize>::new();
        open.iter()
            .flat_map(|skill| groups(skill))
            .for_each(|it| *sizes.entry(it).or_default() += 1);
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|(group, size)| (std::cmp::Reverse(*size), *group));
        let named = sizes.iter().map(|(group, size)| format!("{} ({size})", summary(group, 60)));
        let overview = match sizes.len() {
            0 | 1 => {
                format!("The skills: {}", list_within(open.iter().map(|it| it.id()), GROUPS_BYTES))
            }
            _ => format!("The groups of skills: {}", list_within(named, GROUPS_BYTES)),
        };
        let language =
            self.index().language().map(|it| format!(", which is {it}")).unwrap_or_default();
        format!(
            "No skill matches. Name the action and its object, in the language of the skills' own \
             descriptions{language}.\n{overview}.\nWith no query, `{SEARCH}` lists them all."
        )
    }

    fn search_example(&self, text: &str) -> String {
        let query = summary(first_sentence(text), 100);
        let input = if query.is_empty() { json!({}) } else { json!({ "query": query }) };
        format!("Send a message like this one:\n{}", examples(SEARCH, &input).swap_remove(0))
    }

    /// Why the skill that `caller` wants may not be among those that it is shown.
    fn notes(&self, caller: &Caller, asks_for_change: bool) -> String {
        let mut notes = String::new();
        if caller.is_anonymous() && self.own().iter().any(|it| !it.policy().is_public()) {
            notes += "\nCallers who sign in are offered more skills.";
        }
        let lacks_scope = |it: &SkillDefinition| !it.policy().admits(caller);
        if !caller.is_anonymous() && asks_for_change && self.own().iter().any(lacks_scope) {
            notes +=
                "\nSome skills are not shown, since they need a scope that your credential lacks.";
        }
        let withholds = || self.absent.iter().any(|(_, why)| matches!(why, Absence::Write));
        if asks_for_change && withholds() && self.open_to(caller).next().is_some() {
            notes += match self.own().iter().all(|skill| skill.policy().is_read_only()) {
                true => "\nThe operator has published no skill that changes anything.",
                false => {
                    "\nThe operator has published only some of the skills that change things, so \
                     check that one does what you mean before you call it."
                }
            };
        }
        notes
    }
}

/// A skill's tags, or else the first segment of its path that names something.
fn groups(skill: &SkillDefinition) -> impl Iterator<Item = &str> {
    let tags = &skill.profile.card.tags;
    let is_name = |segment: &&str| {
        !matches!(*segment, "" | "api" | "rest")
            && !segment
                .trim_start_matches('v')
                .starts_with(|c: char| c == '{' || c.is_ascii_digit())
    };
    let route = skill.route.as_ref().filter(|_| tags.is_empty());
    tags.iter().map(String::as_str).chain(route.and_then(|it| it.path.split('/').find(is_name)))
}
