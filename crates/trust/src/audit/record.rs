//! One thing that happened, as a line of JSON.

use std::borrow::Cow;
use std::net::IpAddr;

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The operation of the record that lets older links be deleted.
pub const PURGE: &str = "PurgeAudit";

const MAX_ID_BYTES: usize = 128;

/// A record to write. What is empty is left out.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    /// When it happened.
    pub time: Timestamp,
    /// Who called, or whose task the server or an operator acted on.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub caller: &'a str,
    /// The agents that act for the caller, the one that made the call first.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub actors: &'a [String],
    /// Where a refused call came from, if nobody had signed in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The agent here.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub agent: &'a str,
    /// What was asked for or done.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub operation: &'a str,
    /// The skill.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub skill: &'a str,
    /// The task here.
    #[serde(skip_serializing_if = "str::is_empty", serialize_with = "as_id")]
    pub task_id: &'a str,
    /// Its context.
    #[serde(skip_serializing_if = "str::is_empty", serialize_with = "as_id")]
    pub context_id: &'a str,
    /// As it came in or went out.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub traceparent: &'a str,
    /// The origin of the agent that was called.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub peer: &'a str,
    /// The fingerprint of its card.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub peer_card: &'a str,
    /// Its id for the task.
    #[serde(skip_serializing_if = "str::is_empty", serialize_with = "as_id")]
    pub peer_task_id: &'a str,
    /// What came of it.
    pub outcome: &'a str,
    /// Why it was refused.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: &'a str,
    /// How many calls or tasks it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The time before which links may be purged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Timestamp>,
}

impl Record<'_> {
    /// Adds its line to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.reserve(384);
        serde_json::to_writer(&mut *out, self).expect("a record always serialises");
        out.push(b'\n');
    }
}

fn as_id<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&id(text))
}

/// Others choose some ids, and could put content in one. What does not look like an id is digested.
fn id(text: &str) -> Cow<'_, str> {
    let is_plain =
        |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'_' | b'.' | b':');
    match text.len() <= MAX_ID_BYTES && text.bytes().all(is_plain) {
        true => text.into(),
        false => format!("sha256:{}", hex::encode(Sha256::digest(text))).into(),
    }
}

/// What is read back of a record.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Heading<'a> {
    time: Timestamp,
    #[serde(borrow)]
    caller: Cow<'a, str>,
    #[serde(borrow)]
    task_id: Cow<'a, str>,
    #[serde(borrow)]
    peer_task_id: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) operation: Cow<'a, str>,
    pub(super) before: Option<Timestamp>,
}

/// Which records are wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// From this time on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Of this caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// Of the task that has this id, here or at a peer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

impl Filter {
    /// Whether it lets every record through.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it lets this one through. One that cannot be read passes, so that it is noticed.
    pub fn admits(&self, record: &[u8]) -> bool {
        self.is_empty() || serde_json::from_slice(record).ok().is_none_or(|it| self.matches(&it))
    }

    fn matches(&self, Heading { time, caller, task_id, peer_task_id, .. }: &Heading<'_>) -> bool {
        self.since.is_none_or(|since| since <= *time)
            && self.until.is_none_or(|until| *time < until)
            && self.caller.as_ref().is_none_or(|wanted| wanted == caller)
            && self.task.as_deref().map(id).is_none_or(|it| [task_id, peer_task_id].contains(&&it))
    }
}
