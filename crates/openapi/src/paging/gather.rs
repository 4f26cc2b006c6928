//! Joining several pages into one result.

use std::fmt;

use duta_types::Json;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::envelope::{MAX_DEPTH, is_about_paging, list_in};

/// The pages so far. Each list has the items of them all, and all else is as the last page has it.
#[derive(Debug)]
pub struct Gathered {
    root: Node,
    /// The text of the last page's main list.
    last_list: Option<String>,
    size: usize,
}

#[derive(Debug)]
enum Node {
    /// JSON values with commas between, and where those of the last page begin.
    List {
        items: String,
        last_start: usize,
    },
    Object(Vec<(String, Node)>),
    Other(String),
}

impl Gathered {
    /// Starts from the `first` page, if that has a list.
    pub fn new(first: &Json) -> Option<Self> {
        let last_list = Some(list_in(first)?.to_owned());
        Some(Self { root: Node::of(first.as_str(), 1), last_list, size: first.as_str().len() })
    }

    /// Whether `page` has the very items that the last one had, as when an API ignores the paging.
    pub fn ends_with(&self, page: &Json) -> bool {
        list_in(page).is_some_and(|list| list != "[]" && Some(list) == self.last_list.as_deref())
    }

    /// How many bytes the pages have had.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Adds the next `page`.
    pub fn add(&mut self, page: &Json) {
        self.root.join(Node::of(page.as_str(), 1));
        self.last_list = list_in(page).map(str::to_owned);
        self.size += page.as_str().len();
    }

    /// All the pages, in the shape of one.
    pub fn finish(self) -> Json {
        let mut text = String::with_capacity(self.size);
        self.root.write(&mut text);
        Json::parse(&text).expect("each value stands as deep as it did in its own page")
    }
}

impl Node {
    fn of(text: &str, depth: usize) -> Self {
        if let Some(items) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            return Self::List { items: items.to_owned(), last_start: 0 };
        }
        let members = (depth <= MAX_DEPTH).then(|| serde_json::from_str(text).ok()).flatten();
        let Some(Members(members)) = members else { return Self::Other(text.to_owned()) };
        let member = |(name, value): (String, &RawValue)| match is_about_paging(&name) {
            true => (name, Self::Other(value.get().to_owned())),
            false => (name, Self::of(value.get(), depth + 1)),
        };
        Self::Object(members.into_iter().map(member).collect())
    }

    fn join(&mut self, next: Self) {
        match (&mut *self, next) {
            // A list that each page repeats, such as the names of columns, is wanted once.
            (Self::List { items, last_start }, Self::List { items: more, .. }) => {
                if !more.is_empty() && items[*last_start..] != more {
                    items.push_str(if items.is_empty() { "" } else { "," });
                    *last_start = items.len();
                    items.push_str(&more);
                }
            }
            (Self::Object(members), Self::Object(next)) => {
                // APIs leave out an empty list, and the cursor of the last page.
                members
                    .retain(|(name, node)| node.has_list() || next.iter().any(|it| it.0 == *name));
                for (name, node) in next {
                    match members.iter_mut().find(|(known, _)| *known == name) {
                        Some((_, earlier)) => earlier.join(node),
                        None => members.push((name, node)),
                    }
                }
            }
            (earlier, _) if earlier.has_list() => {}
            (earlier, next) => *earlier = next,
        }
    }

    fn has_list(&self) -> bool {
        match self {
            Self::List { .. } => true,
            Self::Object(members) => members.iter().any(|(_, node)| node.has_list()),
            Self::Other(_) => false,
        }
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::List { items, .. } => out.extend(["[", items, "]"]),
            Self::Other(text) => out.push_str(text),
            Self::Object(members) => {
                out.push('{');
                for (index, (name, node)) in members.iter().enumerate() {
                    let name = Value::from(&**name).to_string();
                    out.extend([if index == 0 { "" } else { "," }, &name, ":"]);
                    node.write(out);
                }
                out.push('}');
            }
        }
    }
}

/// The members of an object in their order, each as it was written.
pub(super) struct Members<'a>(pub(super) Vec<(String, &'a RawValue)>);

impl<'a> Members<'a> {
    pub(super) fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.get())
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
