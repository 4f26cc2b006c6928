//! A server's message, made ready for `rmcp`, which reads it into a tree and drops what it does not know.

use std::borrow::Cow;

use duta_types::{Json, check_values};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Fault;

/// In a tool's `_meta`, in place of its `execution`.
pub(super) const NEEDS_TASK: &str = "duta/needsTask";

/// A message, a call's result, or the task around one.
#[derive(Deserialize)]
struct Nest<'a> {
    #[serde(borrow, rename = "structuredContent")]
    data: Option<&'a RawValue>,
    result: Option<Box<Nest<'a>>>,
}

pub(super) fn prepare(message: &str) -> Result<Cow<'_, str>, Fault> {
    let message = pack(message).map_or(message.into(), Cow::Owned);
    check_values(&[&message]).map_err(|_| Fault::TooMany)?;
    Ok(note_needs_of_tasks(&message).map_or(message, Cow::Owned))
}

/// Makes a string of a result's data. As a tree it could take 80 times the room, and be rounded.
fn pack(message: &str) -> Option<String> {
    let result = serde_json::from_str::<Nest<'_>>(message).ok()?.result?;
    let data = result.result.and_then(|of_task| of_task.data).or(result.data)?.get();
    let start = data.as_ptr().addr() - message.as_ptr().addr();
    Some(format!("{}{}{}", &message[..start], Value::from(data), &message[start + data.len()..]))
}

/// The data that [`prepare`] made a string of.
pub(super) fn unpack(data: &Value) -> Option<Json> {
    Json::parse(data.as_str()?).ok()
}

fn note_needs_of_tasks(message: &str) -> Option<String> {
    let message = Some(message).filter(|message| message.contains("\"taskSupport\""))?;
    let mut json = serde_json::from_str::<Value>(message).ok()?;
    let tools = json.pointer_mut("/result/tools")?.as_array_mut()?;
    for tool in tools.iter_mut().filter(|tool| tool["execution"]["taskSupport"] == "required") {
        tool["_meta"] = json!({ NEEDS_TASK: true });
    }
    Some(json.to_string())
}
