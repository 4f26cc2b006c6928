//! x402's carriage in MCP, to and from that in A2A.

use duta_types::x402::{PAYLOAD, RECEIPTS, REQUIRED, STATUS};
use duta_types::{Json, Message, Task};
use serde_json::json;

pub(super) fn attach(message: &mut Message, payment: Option<&Json>) {
    if let Some(payment) = payment {
        message.metadata.insert(STATUS.to_owned(), json!("payment-submitted").into());
        message.metadata.insert(PAYLOAD.to_owned(), payment.clone());
    }
}

/// What `task` asks to be paid.
pub(super) fn required(task: &Task) -> Option<&Json> {
    task.status.message.as_ref()?.metadata.get(REQUIRED)
}

/// That of its last payment.
pub(super) fn receipt(task: &Task) -> Option<Json> {
    task.status.message.as_ref()?.metadata.get(RECEIPTS)?.to::<Vec<Json>>().ok()?.pop()
}
