//! Documents that outlast tasks, such as payments.

use duta_types::Timestamp;

/// One version of a document. What it says is its writer's, and opaque to a store.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Unique among all books.
    pub key: String,
    /// The kind of document.
    pub book: String,
    /// From 1. An entry takes the place only of the version just before it.
    pub version: u32,
    /// What it is listed by.
    pub time: Timestamp,
    /// When it may be purged.
    pub expires: Timestamp,
    /// Whether an operator should look at it.
    pub is_open: bool,
    /// JSON.
    pub document: String,
}

/// A page of one book, by time and then key, newest first.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// The book.
    pub book: String,
    /// Whether to leave out the entries that are not open.
    pub only_open: bool,
    /// Only entries that sort after this time and key.
    pub after: Option<(Timestamp, String)>,
    /// At most this many.
    pub limit: u16,
}

impl Leaf {
    /// The time and key that every entry of the page is below.
    pub fn bound(&self) -> (i64, &str) {
        self.after.as_ref().map_or((i64::MAX, ""), |(time, key)| (time.millis(), key))
    }
}
