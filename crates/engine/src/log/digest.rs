//! What makes two messages the same message. A change here is a change of the stored format.

use duta_types::{Content, ExactJson, Json, Message, Metadata, SKILL_ID};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::Owner;

/// All that two copies of a message have in common.
pub(crate) struct MessageIdentity<'a> {
    pub(crate) agent: &'a str,
    pub(crate) owner: &'a Owner,
    pub(crate) message: &'a Message,
    /// If there is a key, it takes the place of the message's id and context.
    pub(crate) idempotency_key: Option<&'a str>,
    pub(crate) skill: Option<String>,
}

impl MessageIdentity<'_> {
    /// With no skill and no key, this is the digest of format 1.
    pub(crate) fn digest(&self) -> [u8; 32] {
        let Self { agent, owner, message, idempotency_key, skill } = self;
        let mut hash = Sha256::new();
        let mut field = |tag: u8, bytes: &[u8]| {
            hash.update([tag]);
            hash.update((bytes.len() as u64).to_be_bytes());
            hash.update(bytes);
        };
        field(b'a', agent.as_bytes());
        field(b'o', owner.as_str().as_bytes());
        match idempotency_key {
            Some(key) => field(b'i', key.as_bytes()),
            None => field(b'm', message.message_id.as_bytes()),
        }
        // A follow-up is the same with or without the context, which its task implies.
        match message.task_id.as_str() {
            "" if idempotency_key.is_some() => {}
            "" => field(b'c', message.context_id.as_bytes()),
            task => field(b't', task.as_bytes()),
        }
        skill.iter().for_each(|skill| field(b's', skill.as_bytes()));
        for id in &message.reference_task_ids {
            field(b'r', id.as_bytes());
        }
        for part in &message.parts {
            match &part.content {
                Content::Text(text) => field(b'T', text.as_bytes()),
                Content::Raw(bytes) => field(b'R', bytes),
                Content::Url(url) => field(b'U', url.as_bytes()),
                Content::Data(data) => field(b'D', canonical(data).as_bytes()),
                _ => field(b'?', &serde_json::to_vec(part).unwrap_or_default()),
            }
            field(b'f', part.filename.as_bytes());
            field(b'y', part.media_type.as_bytes());
            for (key, value) in &part.metadata {
                field(b'k', key.as_bytes());
                field(b'v', canonical(value).as_bytes());
            }
        }
        hash.finalize().into()
    }
}

/// The first skill that is named in any of these `places`.
pub(crate) fn stated_skill<const N: usize>(places: [&Metadata; N]) -> Option<String> {
    let names = places.into_iter().flat_map(|it| [it.get(SKILL_ID), it.get("skillId")]);
    names.flatten().find_map(|name| name.to().ok())
}

/// Writes `json` in one form for hashing. A client that holds data in a protobuf `Struct` may
/// reorder its keys on a retry, and writes `2` as `2.0`.
fn canonical(json: &Json) -> String {
    // Numbers that differ by less than a double can hold did not come through a `Struct`, so such
    // JSON is hashed as it is.
    let exact = ExactJson::parse(json.as_str()).ok().filter(|exact| !exact.has_close_numbers());
    let Some(mut exact) = exact else { return json.to_string() };
    let mut value = exact.value.take();
    value.sort_all_objects();
    drop_zero_fractions(&mut value, &exact);
    exact.render(&value)
}

fn drop_zero_fractions(value: &mut Value, exact: &ExactJson) {
    match value {
        Value::Number(number) => {
            if let Some(integer) = exact.as_integer(number) {
                *number = integer;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_zero_fractions(item, exact)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|item| drop_zero_fractions(item, exact))
        }
        _ => {}
    }
}
