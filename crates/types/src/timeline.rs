//! What A2A 1.1 adds to a task: a count of its changes, and the record of them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::proto_json::{OrUnset, int64_field};
use crate::{Message, TaskStatus, Timestamp, WriteJson};

/// How many changes a task has had, from 1. Zero means that the agent does not count them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(pub u64);

impl Generation {
    /// This generation, unless it is zero.
    pub fn known(self) -> Option<Self> {
        Some(self).filter(|it| it.0 > 0)
    }

    pub(crate) fn from_int64(number: i64) -> Result<Self, &'static str> {
        number.try_into().map(Self).map_err(|_| "must not be negative")
    }

    pub(crate) fn to_int64(self) -> i64 {
        self.0.try_into().unwrap_or(i64::MAX)
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Generation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        int64_field::serialize(&self.to_int64(), serializer)
    }
}

impl<'de> Deserialize<'de> for Generation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_int64(int64_field::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl WriteJson for Generation {
    fn write_json(&self, out: &mut Vec<u8>) {
        crate::BySerde(self).write_json(out);
    }
}

/// A message of the caller's or a status of the agent's, in its place among a task's changes.
///
/// An entry of a kind that a later version has added has neither.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// What the caller sent.
    pub message: Option<Message>,
    /// The state that the task entered, with what the agent said.
    pub status: Option<TaskStatus>,
    /// The task's generation once this was added.
    pub generation: Generation,
    /// When it was added.
    pub timestamp: Option<Timestamp>,
}

proto_message!(frequent TimelineEntry {
    message: "message",
    status: "status",
    generation: "generation",
    timestamp: "timestamp" as OrUnset<Option<Timestamp>>,
});
