//! Drives an SDK's caller, and reads what its SDK made of the replies.

use std::sync::atomic::{AtomicU32, Ordering};

use duta_types::{StreamResponse, Task, decode, v03};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::sdk::{Language, Running, Sdk};

pub(super) struct Caller {
    sdk: Sdk,
    process: Running,
    headers: Value,
}

impl Caller {
    pub(super) fn start(sdk: Sdk, url: &str) -> Self {
        let arguments = [url, &sdk.binding.to_string(), sdk.version.as_str()];
        let process = Running::start(sdk.program("caller").args(arguments));
        Self { sdk, process, headers: json!({}) }
    }

    pub(super) fn sign_in(&mut self, header: &str, value: &str) {
        self.headers = json!({ header: value });
    }

    /// The parameters of a send with one `text` or `data` part, in this caller's version.
    pub(super) fn message(&self, kind: &str, content: impl Into<Value>) -> Value {
        static SENT: AtomicU32 = AtomicU32::new(0);
        let id = SENT.fetch_add(1, Ordering::Relaxed).to_string();
        let mut message = json!({ "messageId": id, "role": "ROLE_USER" });
        message["parts"] = json!([{ kind: content.into() }]);
        if self.sdk.is_old() {
            (message["kind"], message["role"]) = (json!("message"), json!("user"));
            message["parts"][0]["kind"] = json!(kind);
        }
        json!({ "message": message })
    }

    pub(super) async fn order(&mut self, operation: &str, params: Value) {
        let order = json!({ "operation": operation, "params": params, "headers": self.headers });
        let stdin = self.process.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{order}\n").as_bytes()).await.unwrap();
    }

    /// The next event of the last order, or the error that the SDK raised.
    pub(super) async fn event(&mut self) -> Result<Option<StreamResponse>, String> {
        let line: Value = self.process.line().await.expect("the caller ended").parse().unwrap();
        if let Some(error) = line.get("error") {
            return Err(error.to_string());
        }
        let read =
            |json: &[u8]| if self.sdk.is_old() { v03::read_result(json) } else { decode(json) };
        let mut event = line.get("event").map(|event| read(event.to_string().as_bytes()).unwrap());
        // This SDK drops `append` as it reads.
        if let Some(StreamResponse::ArtifactUpdate(update)) = &mut event {
            update.append |= self.sdk.is_old_proto(Language::Js);
        }
        Ok(event)
    }

    /// The remaining events of the last order.
    pub(super) async fn rest(&mut self) -> Result<Vec<StreamResponse>, String> {
        let mut events = Vec::new();
        while let Some(event) = self.event().await? {
            events.push(event);
        }
        Ok(events)
    }

    /// The task that an order's events add up to.
    pub(super) async fn task(&mut self, operation: &str, params: Value) -> Result<Task, String> {
        self.order(operation, params).await;
        Ok(fold(self.rest().await?))
    }

    pub(super) async fn say(&mut self, text: &str) -> Result<Task, String> {
        self.task("send", self.message("text", text)).await
    }
}

pub(super) fn fold(events: impl IntoIterator<Item = StreamResponse>) -> Task {
    let mut task = Task::default();
    events.into_iter().for_each(|event| task.apply(event));
    task
}
