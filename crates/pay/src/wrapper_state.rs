//! A wrapper's state, stored as a memo or a bookmark that can be told apart from an inner agent's.

use std::collections::BTreeMap;

use duta_engine::ext::*;
use duta_engine::{Incoming, Released};
use duta_types::Json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// The state of one wrapper. A change to an implementing type is a change of the stored format.
pub(crate) trait WrapperState: Serialize + DeserializeOwned {
    const NAME: &str;

    /// Encodes the state. Its fields are held as one string, so that it never nests too deeply to
    /// store.
    fn write(&self) -> Json {
        json!({ Self::NAME: serde_json::to_string(self).expect("the state always serialises") })
            .into()
    }

    fn read(json: Option<&Json>) -> Option<Self> {
        serde_json::from_str(json?.to::<BTreeMap<String, String>>().ok()?.get(Self::NAME)?).ok()
    }

    /// The state of a turn that a crash has cut short.
    fn resumed(incoming: &Incoming<'_>) -> Option<Self> {
        Self::read(incoming.bookmark().filter(|_| incoming.is_resumed()))
    }

    fn left_with(task: &Released) -> Option<Self> {
        Self::read(task.bookmark()).or_else(|| Self::read(task.memo()))
    }
}
