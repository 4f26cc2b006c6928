//! The inverted index: for each term, the documents that have it and how much it means to each.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::action::Actions;
use crate::document::Document;
use crate::language::{Language, stems};
use crate::vocabulary::Vocabulary;
use crate::words::{folded, is_ideograph, split};

/// BM25's `k1`: how soon more mentions of a term stop counting.
const SATURATION: f32 = 1.2;
/// BM25's `b`: how much less a mention counts in a longer field.
const LENGTH_EFFECT: f32 = 0.5;

/// For each field of [`fields`]: the weight of a mention, and the field's part in the document's name.
const FIELD_WEIGHTS: [(f32, f32); 8] = [
    (1.2, 0.35), // The id.
    (1.6, 0.4),  // The title.
    (0.6, 0.25), // The last segment of the path, which names the object.
    (0.5, 0.0),  // The whole path.
    (0.4, 0.0),  // The tags.
    (0.4, 0.0),  // The description.
    (0.35, 0.0), // The fields.
    (6.0, 0.0),  // The keywords.
];
const KEYWORDS: usize = 7;
/// The operator chose each keyword for the document, so one of them is half of a name.
const KEYWORD_SHARE: f32 = 0.5;

/// The documents, ready to be searched.
pub struct Index {
    pub(crate) language: Option<Language>,
    pub(crate) entries: Vec<Entry>,
    /// In order, so that the terms with one beginning can be found.
    pub(crate) terms: BTreeMap<String, Vec<Posting>>,
}

/// Something that has an index, which it may build only when that is first asked for.
pub trait Searchable: Send + Sync {
    /// The index. The first call may take a second, and so belongs on a thread that may block.
    fn index(&self) -> &Index;
}

pub(crate) struct Entry {
    pub(crate) id: Box<str>,
    pub(crate) folded_id: Box<str>,
    pub(crate) actions: Actions,
    pub(crate) prior: f32,
}

/// One term in one document.
#[derive(Clone, Copy, Default)]
pub(crate) struct Posting {
    pub(crate) document: u32,
    /// How strongly the document is about the term, from 0 to 1.
    pub(crate) strength: f32,
    /// The term's share of the document's name.
    pub(crate) share: f32,
}

/// Gives each term a number, and stems each distinct word only once.
#[derive(Default)]
struct Lexicon {
    language: Option<Language>,
    by_word: HashMap<String, Vec<usize>>,
    by_term: HashMap<String, usize>,
    /// Whether each term can be a part of a name, which a verb such as "get" cannot.
    is_naming: Vec<bool>,
}

impl Index {
    /// Indexes `documents`, which a search then knows by their positions.
    pub fn new(documents: &[Document<'_>]) -> Self {
        let language = Language::of(documents.iter().map(|document| &*document.title));
        let mut lexicon = Lexicon { language, ..Lexicon::default() };
        let analyzed = Vec::from_iter(documents.iter().map(|it| fields(it, &mut lexicon)));
        let usual_lengths: [f32; 8] = std::array::from_fn(|field| {
            let lengths = analyzed.iter().map(|it| it[field].len()).filter(|length| *length > 0);
            lengths.clone().sum::<usize>() as f32 / lengths.count().max(1) as f32
        });
        let mut frequencies = vec![0; lexicon.is_naming.len()];
        for fields in &analyzed {
            distinct(fields.concat()).into_iter().for_each(|term| frequencies[term] += 1);
        }
        let naming = frequencies.iter().zip(&lexicon.is_naming);
        let naming = Vec::from_iter(naming.map(|(frequency, is_naming)| match is_naming {
            true => rarity(*frequency, documents.len()),
            false => 0.0,
        }));
        let mut postings = vec![Vec::new(); naming.len()];
        for (document, fields) in (0..).zip(&analyzed) {
            for (term, posting) in weigh(fields, &usual_lengths, &naming) {
                postings[term].push(Posting { document, ..posting });
            }
        }
        let terms = lexicon.by_term.into_iter();
        let entry = |document: &Document<'_>| Entry {
            id: document.id.into(),
            folded_id: folded(document.id).into(),
            actions: document.actions(language),
            prior: document.prior(),
        };
        Self {
            language,
            entries: documents.iter().map(entry).collect(),
            terms: terms.map(|(term, at)| (term, std::mem::take(&mut postings[at]))).collect(),
        }
    }

    /// The language that the documents are in, if it can be told.
    pub fn language(&self) -> Option<Language> {
        self.language
    }

    /// The id of the document at `position`.
    pub fn id(&self, position: usize) -> &str {
        &self.entries[position].id
    }
}

/// BM25's inverse document frequency, for a term that `frequency` of `all` documents have.
pub(crate) fn rarity(frequency: usize, all: usize) -> f32 {
    (1.0 + (all as f32 - frequency as f32 + 0.5) / (frequency as f32 + 0.5)).ln()
}

/// The distinct terms of each field.
fn fields(document: &Document<'_>, lexicon: &mut Lexicon) -> [Vec<usize>; 8] {
    [
        lexicon.terms([document.id]),
        lexicon.terms([&*document.title]),
        lexicon.terms(document.segments().next_back()),
        lexicon.terms(document.segments()),
        lexicon.terms(document.tags.iter().map(String::as_str)),
        lexicon.terms([&*document.description]),
        lexicon.terms(document.fields.iter().map(String::as_str)),
        lexicon.terms(document.keywords.iter().map(String::as_str)),
    ]
}

/// What each term means to the document with these `fields`.
fn weigh(
    fields: &[Vec<usize>; 8],
    usual_lengths: &[f32; 8],
    naming: &[f32],
) -> HashMap<usize, Posting> {
    let mut postings = HashMap::<usize, Posting>::default();
    let totals = fields.each_ref().map(|terms| terms.iter().map(|it| naming[*it]).sum::<f32>());
    let present = FIELD_WEIGHTS.iter().zip(totals).filter(|(_, total)| *total > 0.0);
    let whole_name: f32 = present.map(|((_, part), _)| part).sum();
    for (field, terms) in fields.iter().enumerate() {
        let (weight, part) = FIELD_WEIGHTS[field];
        let length = terms.len() as f32 / usual_lengths[field];
        for term in terms {
            let posting = postings.entry(*term).or_default();
            posting.strength += weight / (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * length);
            if field == KEYWORDS {
                posting.share += KEYWORD_SHARE;
            } else if part > 0.0 && naming[*term] > 0.0 {
                posting.share += part / whole_name * naming[*term] / totals[field];
            }
        }
    }
    postings.values_mut().for_each(|it| it.strength /= it.strength + SATURATION);
    postings
}

fn distinct(mut terms: Vec<usize>) -> Vec<usize> {
    terms.sort_unstable();
    terms.dedup();
    terms
}

impl Lexicon {
    fn terms<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let mut terms = Vec::new();
        for words in texts.into_iter().map(split) {
            // A request may write "re-run" as one word, and a Chinese word is most often two characters.
            let is_one_word = |pair: &&[String]| {
                pair[0] == "re" || pair.iter().all(|word| word.starts_with(is_ideograph))
            };
            let pairs = Vec::from_iter(words.windows(2).filter(is_one_word).map(<[_]>::concat));
            for word in words.into_iter().chain(pairs) {
                match self.by_word.get(&word) {
                    Some(known) => terms.extend(known),
                    None => terms.extend(self.add(word)),
                }
            }
        }
        distinct(terms)
    }

    fn add(&mut self, word: String) -> &[usize] {
        let role = Vocabulary::get().role_in_document(&word);
        // In a document, these say whose things a skill is about.
        let is_filler = role.is_filler && !matches!(&*word, "me" | "my" | "myself");
        let stems = if is_filler { Vec::new() } else { stems(&word, self.language) };
        let is_naming =
            !role.is_plain_verb && word != "post" && !word.starts_with(char::is_numeric);
        let numbers = stems.into_iter().map(|stem| {
            *self.by_term.entry(stem).or_insert_with(|| {
                self.is_naming.push(is_naming);
                self.is_naming.len() - 1
            })
        });
        let numbers = numbers.collect();
        self.by_word.entry(word).or_insert(numbers)
    }
}
