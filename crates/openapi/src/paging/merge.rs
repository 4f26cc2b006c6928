//! Merges several pages into one result.

use duta_types::Json;
use duta_types::json_text::{JsonMember, items, member, members};
use serde_json::Value;

use super::envelope::{MAX_DEPTH, is_about_paging, list_in};

/// The pages so far. Each list has the items of all pages, and other values are the last page's.
#[derive(Debug)]
pub struct MergedPages {
    root: MergedValue,
    /// The member names that lead to the main list.
    path: Vec<String>,
    last_list: String,
    size: usize,
}

#[derive(Debug)]
enum MergedValue {
    /// For each page with any items, those items as JSON with commas between.
    List(Vec<String>),
    Object(Vec<(String, MergedValue)>),
    Other(String),
}

impl MergedPages {
    /// Starts from the `first` page, if that has a list.
    pub fn new(first: &Json) -> Option<Self> {
        let (path, list) = list_in(first)?;
        let root = MergedValue::of(first.as_str(), Some(&path), 1);
        Some(Self { root, path, last_list: list.to_owned(), size: first.as_str().len() })
    }

    /// The items of `page`, from where the first page had its own.
    pub fn items<'a>(&self, page: &'a Json) -> Option<Vec<&'a str>> {
        self.list(page).filter(|list| list.starts_with('[')).map(items)
    }

    /// Whether `page` has the very items that the last one had.
    pub fn ends_with(&self, page: &Json) -> bool {
        self.list(page).is_some_and(|list| list != "[]" && list == self.last_list)
    }

    /// Whether `page` has a field that the pages before had not, as an error would.
    pub fn is_unlike(&self, page: &Json) -> bool {
        let (MergedValue::Object(known), true) = (&self.root, page.is_object()) else {
            return !matches!(page.as_str(), "null" | "[]");
        };
        members(page.as_str()).iter().any(|new| known.iter().all(|(name, _)| *name != new.name))
    }

    /// How many bytes the pages have had.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Adds the next `page`.
    pub fn add(&mut self, page: &Json) {
        self.root.join(MergedValue::of(page.as_str(), Some(&self.path), 1));
        self.last_list = self.list(page).unwrap_or_default().to_owned();
        self.size += page.as_str().len();
    }

    /// All the pages, in the shape of one.
    pub fn finish(self) -> Json {
        let mut text = String::with_capacity(self.size);
        self.root.write(Some(&self.path), self.root.first_length(&self.path), &mut text);
        Json::parse(&text).expect("each value stands as deep as it did in its own page")
    }

    fn list<'a>(&self, page: &'a Json) -> Option<&'a str> {
        self.path.iter().try_fold(page.as_str(), |text, name| member(text, name))
    }
}

/// What is left of the `path` to the main list below the member `name`, if it leads through that.
fn below<'a>(path: Option<&'a [String]>, name: &str) -> Option<&'a [String]> {
    path?.split_first().filter(|(first, _)| *first == name).map(|(_, rest)| rest)
}

fn length(joined: &str) -> usize {
    items(&format!("[{joined}]")).len()
}

impl MergedValue {
    fn of(text: &str, path: Option<&[String]>, depth: usize) -> Self {
        if let Some(items) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            return Self::List(Vec::from_iter((!items.is_empty()).then(|| items.to_owned())));
        }
        if !text.starts_with('{') || depth > MAX_DEPTH {
            return Self::Other(text.to_owned());
        }
        let member = |JsonMember { name, value, .. }| match below(path, &name) {
            None if is_about_paging(&name) => (name.into_owned(), Self::Other(value.to_owned())),
            rest => (name.into_owned(), Self::of(value, rest, depth + 1)),
        };
        Self::Object(members(text).into_iter().map(member).collect())
    }

    fn join(&mut self, next: Self) {
        match (&mut *self, next) {
            (Self::List(pages), Self::List(more)) => pages.extend(more),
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
            Self::List(_) => true,
            Self::Object(members) => members.iter().any(|(_, node)| node.has_list()),
            Self::Other(_) => false,
        }
    }

    /// How many items the list at `path` had in its first page.
    fn first_length(&self, path: &[String]) -> usize {
        match (self, path.split_first()) {
            (Self::List(pages), None) => pages.first().map_or(0, |items| length(items)),
            (Self::Object(members), Some((wanted, rest))) => {
                let member = members.iter().find(|(name, _)| name == wanted);
                member.map_or(0, |(_, node)| node.first_length(rest))
            }
            _ => 0,
        }
    }

    fn write(&self, path: Option<&[String]>, page_length: usize, out: &mut String) {
        match self {
            Self::List(pages) => {
                // A list that every page repeats, such as the names of columns, is wanted once,
                // unless it has an item for each of the main list's.
                let is_repeated = path.is_none()
                    && pages.first().is_some_and(|first| {
                        pages.iter().all(|page| page == first) && length(first) != page_length
                    });
                let pages = if is_repeated { &pages[..1] } else { pages };
                out.extend(["[", &pages.join(","), "]"]);
            }
            Self::Other(text) => out.push_str(text),
            Self::Object(members) => {
                out.push('{');
                for (index, (name, node)) in members.iter().enumerate() {
                    let quoted = Value::from(&**name).to_string();
                    out.extend([if index == 0 { "" } else { "," }, &quoted, ":"]);
                    node.write(below(path, name), page_length, out);
                }
                out.push('}');
            }
        }
    }
}
