//! Ranks skills by how well they fit a request in plain words. No model is involved.
//!
//! An [`Index`] is built once from a [`Document`] for each skill. A search scores three things: the
//! words that a request shares with a document (BM25F), how much of the document's name the request
//! accounts for, and whether both mean the same kind of action. The words that people use for each
//! action, and the synonyms, are in the text files of `vocabulary/`.

mod action;
mod document;
mod index;
mod language;
mod query;
mod rank;
mod vocabulary;
mod words;

pub use document::Document;
pub use index::{Index, Searchable};
pub use language::Language;
pub use rank::{Hit, Ranking};
