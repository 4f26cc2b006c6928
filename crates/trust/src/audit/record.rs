//! One thing that happened, as a line of JSON.

use std::borrow::Cow;
use std::net::IpAddr;

use duta_types::{BySerde, ObjectWriter, Timestamp, Trace};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Gap;

/// The operation of the record that lets older links be deleted.
pub const PURGE: &str = "PurgeAudit";
/// The operation of the record which says that others will be missing.
pub const UNAUDITED: &str = "StartUnaudited";

const MAX_ID_BYTES: usize = 128;
const OPENING: &[u8] = br#"{"time":"#;

pub(super) fn is_record(line: &[u8]) -> bool {
    line.starts_with(OPENING)
}

/// A record to write. What is empty is left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct AuditRecord<'a> {
    /// When it happened.
    pub time: Timestamp,
    /// Who called, or whose task the server or an operator acted on.
    pub caller: &'a str,
    /// The agents that act for the caller, the one that made the call first.
    pub actors: &'a [String],
    /// The operator who acted on the caller's task.
    pub operator: &'a str,
    /// Where a refused call came from, if nobody had signed in.
    pub address: Option<IpAddr>,
    /// The agent here.
    pub agent: &'a str,
    /// What was asked for or done.
    pub operation: &'a str,
    /// The skill.
    pub skill: &'a str,
    /// The task here.
    pub task_id: &'a str,
    /// Its context.
    pub context_id: &'a str,
    /// The trace context, as it came in or went out.
    pub trace: Option<&'a Trace>,
    /// The origin of the agent that was called.
    pub peer: &'a str,
    /// The fingerprint of its card.
    pub peer_card: &'a str,
    /// Its id for the task.
    pub peer_task_id: &'a str,
    /// The id of a payment.
    pub payment: &'a str,
    /// Its sum and its unit.
    pub amount: &'a str,
    /// What came of it.
    pub outcome: &'a str,
    /// Why it was refused.
    pub reason: &'a str,
    /// The scope or the rule that refused it.
    pub denied_by: &'a str,
    /// How many calls or tasks it stands for.
    pub count: Option<u64>,
    /// The time before which links may be purged.
    pub before: Option<Timestamp>,
    /// The links that are lost.
    pub gap: Option<&'a Gap>,
}

impl AuditRecord<'_> {
    /// Its line, with the line's end.
    pub fn line(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(384);
        ObjectWriter::write(&mut out, |line| {
            line.add("time", &self.time);
            add_text(line, "caller", self.caller);
            if !self.actors.is_empty() {
                line.add("actors", &BySerde(self.actors));
            }
            add_text(line, "operator", self.operator);
            self.address.inspect(|address| line.add("address", &BySerde(address)));
            add_text(line, "agent", self.agent);
            add_text(line, "operation", self.operation);
            add_text(line, "skill", self.skill);
            add_text(line, "taskId", &id(self.task_id));
            add_text(line, "contextId", &id(self.context_id));
            self.trace.inspect(|trace| line.add("traceparent", *trace));
            add_text(line, "peer", self.peer);
            add_text(line, "peerCard", self.peer_card);
            add_text(line, "peerTaskId", &id(self.peer_task_id));
            add_text(line, "payment", self.payment);
            add_text(line, "amount", self.amount);
            add_text(line, "outcome", self.outcome);
            add_text(line, "reason", self.reason);
            add_text(line, "deniedBy", self.denied_by);
            self.count.inspect(|count| line.add("count", &BySerde(count)));
            line.add_if_set("before", &self.before);
            self.gap.inspect(|gap| line.add("gap", &BySerde(*gap)));
        });
        out.push(b'\n');
        out
    }
}

fn add_text(line: &mut ObjectWriter<'_>, name: &'static str, text: &str) {
    if !text.is_empty() {
        line.add(name, text);
    }
}

/// Callers and peers choose some ids, and could hide content in them, so an unusual id is hashed.
fn id(text: &str) -> Cow<'_, str> {
    // A fold does not stop early, so the compiler can check many bytes at a time.
    let is_plain = |all, byte: u8| {
        all & (byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'_' | b'.' | b':'))
    };
    match text.len() <= MAX_ID_BYTES && text.bytes().fold(true, is_plain) {
        true => text.into(),
        false => format!("sha256:{}", hex::encode(Sha256::digest(text))).into(),
    }
}

/// The fields of a record that are read back.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct RecordFields<'a> {
    pub(super) time: Timestamp,
    #[serde(borrow)]
    pub(super) caller: Cow<'a, str>,
    #[serde(borrow)]
    task_id: Cow<'a, str>,
    #[serde(borrow)]
    peer_task_id: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) operation: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) reason: Cow<'a, str>,
    pub(super) before: Option<Timestamp>,
    pub(super) gap: Option<Gap>,
}

/// Which records are wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditFilter {
    /// From this time on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Of this caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// Only records of the task that has this id, here or at a peer, or this [short id](short_id).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

impl AuditFilter {
    /// Whether it lets every record through.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether this record passes. A record that cannot be read passes, so that it is noticed.
    pub fn admits(&self, record: &[u8]) -> bool {
        self.is_empty() || serde_json::from_slice(record).ok().is_none_or(|it| self.matches(&it))
    }

    fn matches(&self, fields: &RecordFields<'_>) -> bool {
        let RecordFields { time, caller, task_id, peer_task_id, gap, .. } = fields;
        // The lost records may have been of any caller or task.
        if let Some(gap) = gap {
            return self.since.is_none_or(|since| since <= *time)
                && self.until.is_none_or(|until| gap.after < Some(until));
        }
        self.since.is_none_or(|since| since <= *time)
            && self.until.is_none_or(|until| *time < until)
            && self.caller.as_ref().is_none_or(|wanted| wanted == caller)
            && self.task.as_deref().is_none_or(|wanted| {
                [task_id, peer_task_id].contains(&&id(wanted))
                    || short_id(wanted).is_some_and(|end| task_id.ends_with(end))
            })
    }
}

/// `text` as the last eight digits of a task's id, which is how the console shortens ids.
pub fn short_id(text: &str) -> Option<&str> {
    let digits = text.trim_start_matches(['…', '.']);
    (digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}
