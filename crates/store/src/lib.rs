//! Duta's task log on SQLite.
