//! Messages on their way to and from `rmcp`, which holds each as a tree. A tree rounds long numbers,
//! and `rmcp` drops what it does not know.

use std::borrow::Cow;

use duta_types::{ExactJson, Json, check_values, replace_lone_surrogates};
use rmcp::model::ClientJsonRpcMessage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::McpError;

/// In a tool's `_meta`, in place of its `execution`.
pub(super) const NEEDS_TASK: &str = "duta/needsTask";

/// In an object that is to be sent, the member that holds the whole object's exact text.
const EXACT: &str = "duta/exact";

/// A message, a call's result, or the task around one.
#[derive(Deserialize)]
struct ResultEnvelope<'a> {
    #[serde(borrow, rename = "structuredContent")]
    data: Option<&'a RawValue>,
    result: Option<Box<ResultEnvelope<'a>>>,
}

/// A caller's fields as a tree that [`write`] sends with its numbers as they were written.
pub(super) fn with_exact_numbers(mut fields: ExactJson) -> Value {
    let (text, rounded) = (fields.render(&fields.value), fields.value.to_string());
    // A caller's own member of that name is only ever sent inside the exact text.
    if (text != rounded || text.contains(EXACT))
        && let Some(members) = fields.value.as_object_mut()
    {
        members.insert(EXACT.to_owned(), text.into());
    }
    fields.value
}

/// The text of a message for a server.
pub(super) fn write(message: &ClientJsonRpcMessage) -> String {
    let text = serde_json::to_string(message).expect("a message always serialises");
    if !text.contains(EXACT) {
        return text;
    }
    let mut tree = json!(message);
    let (mut numbers, mut unseen) = (ExactJson::from(tree.clone()), vec![&mut tree]);
    while let Some(value) = unseen.pop() {
        let exact = value.get(EXACT).and_then(Value::as_str).map(ExactJson::parse);
        match (exact.and_then(|exact| numbers.import_tree(exact.ok()?).ok()), value) {
            (Some(exact), value) => *value = exact,
            (None, Value::Object(members)) => unseen.extend(members.values_mut()),
            _ => {}
        }
    }
    numbers.render(&tree)
}

/// A server's message, as `rmcp` must get it.
pub(super) fn prepare(message: &str) -> Result<Cow<'_, str>, McpError> {
    let message = replace_lone_surrogates(message);
    let message = pack(&message).map_or(message, Cow::Owned);
    check_values(&[&message]).map_err(|_| McpError::TooMany)?;
    Ok(mark_tools_that_need_tasks(&message).map_or(message, Cow::Owned))
}

/// Makes a string of a result's data. As a tree it could take 80 times the room, and be rounded.
fn pack(message: &str) -> Option<String> {
    let result = serde_json::from_str::<ResultEnvelope<'_>>(message).ok()?.result?;
    let data = result.result.and_then(|of_task| of_task.data).or(result.data)?.get();
    let start = data.as_ptr().addr() - message.as_ptr().addr();
    Some(format!("{}{}{}", &message[..start], Value::from(data), &message[start + data.len()..]))
}

/// The data that [`prepare`] made a string of.
pub(super) fn unpack(data: &Value) -> Option<Json> {
    Json::parse(data.as_str()?).ok()
}

fn mark_tools_that_need_tasks(message: &str) -> Option<String> {
    let message = Some(message).filter(|message| message.contains("\"taskSupport\""))?;
    let mut json = serde_json::from_str::<Value>(message).ok()?;
    let tools = json.pointer_mut("/result/tools")?.as_array_mut()?;
    for tool in tools.iter_mut().filter(|tool| tool["execution"]["taskSupport"] == "required") {
        tool["_meta"] = json!({ NEEDS_TASK: true });
    }
    Some(json.to_string())
}
