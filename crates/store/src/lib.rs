//! The databases behind the engine's [`Store`](duta_engine::Store).

mod sqlite;

pub use sqlite::{OpenError, Sqlite};
