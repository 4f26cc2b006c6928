//! Versioned JSON documents that outlast tasks, such as payments.

use async_trait::async_trait;
use duta_types::Timestamp;

use super::error::StoreError;

/// The latest version of each document.
#[async_trait]
pub trait DocumentTable: Send + Sync {
    /// Durably stores all of `documents` or none, and an error means none. Returns false if any
    /// of them is not the next version of its key.
    async fn put_documents(
        &self,
        documents: Vec<StoredDocument>,
        audit: Vec<u8>,
    ) -> Result<bool, StoreError>;

    /// The document with this key.
    async fn document(&self, key: &str) -> Result<Option<StoredDocument>, StoreError>;

    /// A page of one collection, by time and then key, newest first.
    async fn documents(&self, query: DocumentQuery) -> Result<Vec<StoredDocument>, StoreError>;
}

/// One version of a document.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDocument {
    /// The key, which is unique across all collections.
    pub key: String,
    /// The collection, which says what kind of document this is.
    pub collection: String,
    /// The version, from 1. A document replaces only the version just before it.
    pub version: u32,
    /// The time that the document is listed by.
    pub time: Timestamp,
    /// When the document may be purged.
    pub expires: Timestamp,
    /// Whether an operator should look at the document.
    pub is_open: bool,
    /// The content as JSON, which a store does not read.
    pub json: String,
}

/// Which documents to list.
#[derive(Clone, Debug)]
pub struct DocumentQuery {
    /// The collection to list.
    pub collection: String,
    /// Whether to leave out the documents that are not open.
    pub only_open: bool,
    /// Only documents that sort after this time and key.
    pub after: Option<(Timestamp, String)>,
    /// At most this many documents.
    pub limit: u16,
}

impl DocumentQuery {
    /// The time and key that every document of the page is below.
    pub fn upper_bound(&self) -> (i64, &str) {
        self.after.as_ref().map_or((i64::MAX, ""), |(time, key)| (time.millis(), key))
    }
}
