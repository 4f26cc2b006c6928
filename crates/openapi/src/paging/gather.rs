//! Joining the lists of several pages into one.

use std::ops::Range;

use duta_types::Json;

use super::envelope::list_in;

/// The items of the pages so far, and the last page, whose counts and cursor are the ones that hold.
#[derive(Debug)]
pub struct Gathered {
    /// JSON values with commas between.
    items: String,
    last: Json,
}

impl Gathered {
    /// Starts from the first page, or gives that back if it has no list.
    pub fn new(first: Json) -> Result<Self, Json> {
        match place_of_items(&first) {
            Some(place) => Ok(Self { items: first.as_str()[place].to_owned(), last: first }),
            None => Err(first),
        }
    }

    /// Whether `page` has the very items that the last one had, as when an API ignores the paging.
    pub fn ends_with(&self, page: &Json) -> bool {
        list_in(page).is_some_and(|list| list != "[]" && Some(list) == list_in(&self.last))
    }

    /// How many bytes the items have.
    pub fn size(&self) -> usize {
        self.items.len()
    }

    /// Adds the items of `page`. APIs leave an empty list out, so a page with none adds nothing.
    pub fn add(&mut self, page: Json) {
        let Some(place) = place_of_items(&page) else { return };
        if !self.items.is_empty() && !place.is_empty() {
            self.items.push(',');
        }
        self.items.push_str(&page.as_str()[place]);
        self.last = page;
    }

    /// The last page, with all the items in the place of its own.
    pub fn finish(self) -> Json {
        let (text, place) = (self.last.as_str(), place_of_items(&self.last).unwrap_or_default());
        let whole = [&text[..place.start], &self.items, &text[place.end..]].concat();
        // Only an item that nests deeper in this page than it did in its own could be refused.
        Json::parse(&whole).unwrap_or_else(|_| serde_json::Value::from(whole).into())
    }
}

/// Where the items are in the text of `page`, between their brackets.
fn place_of_items(page: &Json) -> Option<Range<usize>> {
    let list = list_in(page)?;
    let start = list.as_ptr().addr() - page.as_str().as_ptr().addr();
    Some(start + 1..start + list.len() - 1)
}
