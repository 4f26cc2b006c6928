//! A wrapper's state, as a memo or a bookmark that can be told from an inner agent's.

use std::collections::BTreeMap;

use duta_engine::{Incoming, Released};
use duta_types::Json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// A change to one is a change of the stored format.
pub(crate) trait Note: Serialize + DeserializeOwned {
    const NAME: &str;

    /// It holds its fields as text, so that it is never too deep to store.
    fn write(&self) -> Json {
        json!({ Self::NAME: serde_json::to_string(self).expect("a note always serialises") }).into()
    }

    fn read(json: Option<&Json>) -> Option<Self> {
        serde_json::from_str(json?.to::<BTreeMap<String, String>>().ok()?.get(Self::NAME)?).ok()
    }

    /// That of a turn which a crash has cut short.
    fn resumed(incoming: &Incoming<'_>) -> Option<Self> {
        Self::read(incoming.bookmark().filter(|_| incoming.is_resumed()))
    }

    fn left_with(task: &Released) -> Option<Self> {
        Self::read(task.bookmark()).or_else(|| Self::read(task.memo()))
    }
}
