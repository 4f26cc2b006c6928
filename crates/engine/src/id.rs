//! Ids that sort by age and cannot be guessed, and names for state that outlasts a task.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use duta_types::Timestamp;
use sha2::{Digest, Sha256};

use crate::store::MAX_REPLICAS;

/// The id of a task. A context that the server creates has an id of the same form.
///
/// The key is the task's primary key in the store, so an id needs no index and new rows go at the
/// end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskId {
    /// The part that rises with time.
    pub key: u64,
    /// The random part, which keeps the id from being guessed.
    pub secret: [u8; 16],
}

impl TaskId {
    pub(crate) fn random(key: u64) -> Self {
        Self { key, secret: rand::random() }
    }

    /// When the task was created.
    pub fn created(self) -> Timestamp {
        time_of_key(self.key)
    }

    /// When the task with this id was created, if `id` is a task's id.
    pub fn time_of(id: &str) -> Option<Timestamp> {
        Self::parse(id).map(Self::created)
    }

    /// Parses exactly the form that [`fmt::Display`] writes, so that a task has only one id.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 24];
        hex::decode_to_slice(text, &mut bytes).ok()?;
        let (key, secret) = bytes.split_first_chunk()?;
        let id = Self { key: u64::from_be_bytes(*key), secret: secret.try_into().ok()? };
        (!text.bytes().any(|byte| byte.is_ascii_uppercase())).then_some(id)
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 48];
        hex::encode_to_slice(self.key.to_be_bytes(), &mut text[..16]).map_err(|_| fmt::Error)?;
        hex::encode_to_slice(self.secret, &mut text[16..]).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

/// An id for a context that has no task yet, such as an MCP session's. It ends in a checksum, which
/// tells it from an id that a caller made up and that another caller could make up too.
pub fn new_context_id() -> String {
    with_check(&hex::encode(rand::random::<[u8; 16]>()))
}

/// Whether `id` came from [`new_context_id`].
pub(crate) fn is_random_context_id(id: &str) -> bool {
    id.get(..32).is_some_and(|start| with_check(start) == id)
}

fn with_check(start: &str) -> String {
    format!("{start}{:.8}", state_key(&["context", start]))
}

/// Generates keys. A key is the microseconds since 1970, followed by ten bits of a replica's
/// number.
pub(crate) struct KeyGenerator(AtomicU64);

pub(crate) const STEP: u64 = MAX_REPLICAS as u64 + 1;

pub(crate) fn time_of_key(key: u64) -> Timestamp {
    Timestamp::from_millis((key / STEP / 1000).cast_signed())
}

impl KeyGenerator {
    /// A generator of keys above `last`, even if the clock has gone back since `last` was made.
    pub(crate) fn after(last: u64) -> Self {
        Self(AtomicU64::new(last - last % STEP))
    }

    pub(crate) fn next(&self, replica: u16) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64 * STEP;
        let next = |last: u64| now.max(last + STEP);
        next(self.0.update(Ordering::Relaxed, Ordering::Relaxed, next)) + u64::from(replica)
    }
}

/// The SHA-256 of `names` joined by NULs, in lower-case hexadecimal, which is safe as a file name
/// on any system. Only the first name may itself hold a NUL.
pub fn state_key(names: &[&str]) -> String {
    hex::encode(Sha256::digest(names.join("\0")))
}

/// The prefix of an id that stands for a context and a set of scopes. A context id that a caller
/// gives with this prefix is replaced too, so no caller can name the state of another credential.
pub const CONTEXT_ALIAS_PREFIX: &str = "scoped-";
