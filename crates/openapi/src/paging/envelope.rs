//! A page's list, and what stands around it in the body and the headers.
//!
//! The list is found in the text of the JSON, and never read as a tree: it may be large, and its
//! numbers must stay as they were written.

use duta_types::Json;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::members::Members;
use super::names::{CONTAINERS, LISTS, Names};
use super::{folded, whole};
use crate::{Headers, Reply};

pub(super) const MAX_DEPTH: usize = 5;
const MAX_FACT_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Envelope<'a> {
    /// The text of the array, and how many items it has.
    list: Option<(&'a str, u64)>,
    /// The names that lead to it.
    path: Vec<String>,
    /// The plain values around it, by their folded names.
    facts: Vec<(String, Value)>,
}

/// Whether the reply of an operation with no fields for paging is worth a closer look.
pub(super) fn may_be_page(json: &Json, reply: &Reply) -> bool {
    let has_word = || {
        ["next", "Next", "ore\"", "otal", "runcated"]
            .iter()
            .any(|word| json.as_str().contains(word))
    };
    reply.headers.iter().any(|(name, _)| name != "etag") || (json.is_object() && has_word())
}

/// Whether a member of this name says how a list goes on, and is no part of it.
pub(super) fn is_about_paging(name: &str) -> bool {
    CONTAINERS.contains(&&*folded(name))
}

/// The names that lead to the list in `json`, and its text.
pub(super) fn list_in(json: &Json) -> Option<(Vec<String>, &str)> {
    let Envelope { list, path, .. } = Envelope::read(Some(json), &Headers::default());
    Some((path, list?.0))
}

impl<'a> Envelope<'a> {
    pub(super) fn read(json: Option<&'a Json>, headers: &Headers) -> Self {
        let mut envelope = Self::default();
        for (name, value) in headers.iter() {
            envelope.facts.push(match (name, value.rsplit_once('/')) {
                ("content-range", Some((_, total))) if !value.starts_with("bytes") => {
                    ("totalcount".to_owned(), total.into())
                }
                _ => (folded(name.trim_start_matches("x-")), value.into()),
            });
        }
        let Some(text) = json.map(Json::as_str) else { return envelope };
        let list = envelope.search(text);
        envelope.list = list.and_then(|list| {
            Some((list, serde_json::from_str::<Vec<IgnoredAny>>(list).ok()?.len() as u64))
        });
        envelope
    }

    /// Finds the list in `text`, going down through the largest members, and notes what is beside it.
    fn search(&mut self, text: &'a str) -> Option<&'a str> {
        if text.starts_with('[') {
            return Some(text);
        }
        let members = Members::of(text).filter(|_| self.path.len() < MAX_DEPTH)?;
        self.note(&members, 1);
        let rank = |(name, value): &(String, &str)| {
            let is_aside = is_about_paging(name) || name == "errors";
            let kind = match value.as_bytes() {
                [b'[', ..] if !is_aside => 3,
                [b'{', ..] if !is_aside => 2,
                // The items themselves may be pages, links or errors.
                [b'[', b'{', ..] if next_among_links(value).is_none() => 1,
                _ => return None,
            };
            Some((LISTS.contains(&&*folded(name)) && value.contains('['), kind, value.len()))
        };
        let (name, value) =
            members.0.into_iter().filter(|it| rank(it).is_some()).max_by_key(rank)?;
        self.path.push(name);
        self.search(value)
    }

    fn note(&mut self, members: &Members<'_>, depth: usize) {
        for (name, text) in members.0.iter().filter(|(_, text)| text.len() <= MAX_FACT_BYTES) {
            let name = folded(name);
            match Members::of(text) {
                Some(inner) => match ["href", "url", "link"].iter().find_map(|it| inner.get(it)) {
                    Some(link) => self.facts.extend(link.parse().map(|link| (name, link))),
                    None if depth < MAX_DEPTH && is_about_paging(&name) => {
                        self.note(&inner, depth + 1)
                    }
                    None => {}
                },
                None if name == "links" => self.facts.extend(next_among_links(text)),
                None if text.starts_with('[') => {}
                None => self.facts.extend(text.parse().map(|value| (name, value))),
            }
        }
    }

    pub(super) fn len(&self) -> Option<u64> {
        self.list.map(|(_, length)| length)
    }

    /// Whether the body is the list and nothing else.
    pub(super) fn is_bare(&self) -> bool {
        self.list.is_some() && self.path.is_empty()
    }

    /// Whether the list is of the kind that comes in pages, and no mere field such as `tags`.
    pub(super) fn has_rows(&self) -> bool {
        let is_named = self.path.last().is_none_or(|name| LISTS.contains(&&*folded(name)));
        self.list.is_some_and(|(text, _)| is_named || text.starts_with("[{"))
    }

    /// The values under `names`, in their order.
    fn values(&self, names: Names) -> impl Iterator<Item = (&str, &Value)> {
        let under = |name| self.facts.iter().filter(move |(known, _)| known == name);
        names.iter().flat_map(under).map(|(name, value)| (&**name, value))
    }

    pub(super) fn texts(&self, names: Names) -> impl Iterator<Item = &str> {
        self.values(names).filter_map(|(_, value)| value.as_str())
    }

    pub(super) fn number(&self, names: Names) -> Option<u64> {
        self.values(names).find_map(|(_, value)| whole(value))
    }

    pub(super) fn flag(&self, names: Names) -> Option<bool> {
        let flag = |value: &Value| value.as_bool().or_else(|| value.as_str()?.parse().ok());
        self.values(names).find_map(|(_, value)| flag(value))
    }

    /// The first cursor under `names`, with its name.
    pub(super) fn cursor(&self, names: Names) -> Option<(&str, Value)> {
        let is_cursor = |value: &Value| match value {
            Value::String(text) => !text.is_empty() && !is_link(text),
            other => other.as_u64().is_some_and(|number| number > 0),
        };
        self.values(names).find(|(_, value)| is_cursor(value)).map(|(name, it)| (name, it.clone()))
    }

    /// Whether the API has said, by a null or an empty text, that there is no such thing.
    pub(super) fn has_empty(&self, names: &[Names]) -> bool {
        let mut values = names.iter().flat_map(|names| self.values(names));
        values.any(|(_, value)| value.is_null() || value == "" || value == false || value == 0)
    }

    pub(super) fn last_id(&self) -> Option<Value> {
        let last = || {
            let last = serde_json::from_str::<Vec<&RawValue>>(self.list?.0).ok()?.pop()?;
            Members::of(last.get())?.get("id")?.parse().ok()
        };
        self.cursor(&["lastid"]).map(|(_, id)| id).or_else(last)
    }
}

pub(super) fn is_link(text: &str) -> bool {
    ["http://", "https://", "?"].iter().any(|start| text.starts_with(start))
        || (text.contains('/') && text.contains('?'))
        || (text.starts_with('/') && !text.contains(['+', '=']) && text[1..].contains('/'))
}

/// The target of `{"rel": "next", "href": …}` in a list of links.
fn next_among_links(text: &str) -> Option<(String, Value)> {
    let links: Vec<Value> = serde_json::from_str(text).ok()?;
    let next = links.into_iter().find(|link| link["rel"] == "next")?;
    Some(("next".to_owned(), next.get("href")?.clone()))
}
