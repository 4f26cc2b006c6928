//! Finds a page's list, and the paging metadata around it in the body and the headers.
//!
//! The list is found in the text of the JSON, and never read as a tree: it may be large, and its
//! numbers must stay as they were written.

use duta_types::Json;
use duta_types::json_text::{JsonMember, items, member, members};
use serde_json::Value;

use super::names::{CONTAINERS, FoldedNames, LISTS};
use super::{folded, whole_number};
use crate::{ApiReply, ReplyHeaders};

pub(super) const MAX_DEPTH: usize = 5;
const MAX_METADATA_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct PageEnvelope<'a> {
    /// The text of the array, and how many items it has.
    list: Option<(&'a str, u64)>,
    /// The member names that lead to the list.
    path: Vec<String>,
    /// The scalar values around the list, by their folded names.
    metadata: Vec<(String, Value)>,
}

/// A quick test that saves parsing the reply of an operation with no fields for paging. The words
/// are cut short so that they match in either case.
pub(super) fn may_be_page(json: &Json, reply: &ApiReply) -> bool {
    let has_word = || {
        ["next", "Next", "ore\":", "otal", "runcated"]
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
    let PageEnvelope { list, path, .. } = PageEnvelope::read(Some(json), &ReplyHeaders::default());
    Some((path, list?.0))
}

impl<'a> PageEnvelope<'a> {
    pub(super) fn read(json: Option<&'a Json>, headers: &ReplyHeaders) -> Self {
        let mut envelope = Self::default();
        for (name, value) in headers.iter() {
            envelope.metadata.push(match (name, value.rsplit_once('/')) {
                ("content-range", Some((_, total))) if !value.starts_with("bytes") => {
                    ("totalcount".to_owned(), total.into())
                }
                _ => (folded(name.trim_start_matches("x-")), value.into()),
            });
        }
        let Some(text) = json.map(Json::as_str) else { return envelope };
        let list = envelope.search(text);
        envelope.list = list.map(|list| (list, items(list).len() as u64));
        envelope
    }

    /// Finds the list by descending through the largest members, and collects the metadata.
    fn search(&mut self, text: &'a str) -> Option<&'a str> {
        if text.starts_with('[') {
            return Some(text);
        }
        let members = (self.path.len() < MAX_DEPTH).then(|| members(text))?;
        self.collect_metadata(&members, 1);
        let rank = |JsonMember { name, value, .. }: &JsonMember<'_>| {
            let is_metadata = || is_about_paging(name) || name == "errors";
            let kind = match value.as_bytes() {
                [b'[', ..] if !is_metadata() => 3,
                [b'{', ..] if !is_metadata() => 2,
                // The items themselves may be pages, links or errors.
                [b'[', b'{', ..] if next_among_links(value).is_none() => 1,
                _ => return None,
            };
            Some((LISTS.contains(&&*folded(name)) && value.contains('['), kind, value.len()))
        };
        let ranked = members.into_iter().filter_map(|member| Some((rank(&member)?, member)));
        let (_, JsonMember { name, value, .. }) = ranked.max_by_key(|(rank, _)| *rank)?;
        self.path.push(name.into_owned());
        self.search(value)
    }

    fn collect_metadata(&mut self, outer: &[JsonMember<'_>], depth: usize) {
        for member in outer.iter().filter(|member| member.value.len() <= MAX_METADATA_BYTES) {
            let (name, text) = (folded(&member.name), member.value);
            if text.starts_with('{') {
                let inner = members(text);
                let named = |name: &&str| inner.iter().find(|member| member.name == *name);
                match ["href", "url", "link"].iter().find_map(named) {
                    Some(link) => self.metadata.extend(link.value.parse().map(|link| (name, link))),
                    None if depth < MAX_DEPTH && is_about_paging(&name) => {
                        self.collect_metadata(&inner, depth + 1)
                    }
                    None => {}
                }
            } else if name == "links" {
                self.metadata.extend(next_among_links(text));
            } else if !text.starts_with('[') {
                self.metadata.extend(text.parse().map(|value| (name, value)));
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
    fn values(&self, names: FoldedNames) -> impl Iterator<Item = (&str, &Value)> {
        let under = |name| self.metadata.iter().filter(move |(known, _)| known == name);
        names.iter().flat_map(under).map(|(name, value)| (&**name, value))
    }

    pub(super) fn texts(&self, names: FoldedNames) -> impl Iterator<Item = &str> {
        self.values(names).filter_map(|(_, value)| value.as_str())
    }

    pub(super) fn number(&self, names: FoldedNames) -> Option<u64> {
        self.values(names).find_map(|(_, value)| whole_number(value))
    }

    pub(super) fn flag(&self, names: FoldedNames) -> Option<bool> {
        let flag = |value: &Value| value.as_bool().or_else(|| value.as_str()?.parse().ok());
        self.values(names).find_map(|(_, value)| flag(value))
    }

    /// The first cursor under `names`, with its name.
    pub(super) fn cursor(&self, names: FoldedNames) -> Option<(&str, Value)> {
        let is_cursor = |value: &Value| match value {
            Value::String(text) => !text.is_empty() && !is_link(text),
            other => other.as_u64().is_some_and(|number| number > 0),
        };
        self.values(names).find(|(_, value)| is_cursor(value)).map(|(name, it)| (name, it.clone()))
    }

    /// Whether one of `names` is null, empty, false or zero, which means that nothing follows.
    pub(super) fn has_empty(&self, names: &[FoldedNames]) -> bool {
        let mut values = names.iter().flat_map(|names| self.values(names));
        values.any(|(_, value)| value.is_null() || value == "" || value == false || value == 0)
    }

    pub(super) fn last_id(&self) -> Option<Value> {
        let last = || member(items(self.list?.0).pop()?, "id")?.parse().ok();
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
