//! Translates x402's fields between their places in MCP and in A2A.

use duta_types::x402::{PAYLOAD, RECEIPTS, REQUIRED, STATUS};
use duta_types::{Json, Message, Task};
use serde_json::json;

pub(super) fn attach(message: &mut Message, payment: Option<&Json>) {
    if let Some(payment) = payment {
        message.metadata.insert(STATUS.to_owned(), json!("payment-submitted").into());
        message.metadata.insert(PAYLOAD.to_owned(), payment.clone());
    }
}

/// The payment that `task` asks for, if any.
pub(super) fn required(task: &Task) -> Option<&Json> {
    task.status.message.as_ref()?.metadata.get(REQUIRED)
}

/// The receipt of the task's last payment.
pub(super) fn receipt(task: &Task) -> Option<Json> {
    task.status.message.as_ref()?.metadata.get(RECEIPTS)?.to::<Vec<Json>>().ok()?.pop()
}
