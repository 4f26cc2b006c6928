//! What the mock does. A task completes at once, unless its caller does not wait: then it works on.

use std::time::Duration;

use duta_net::{Connector, Egress, Request, UrlSource};
use duta_types::ErrorKind::{self, *};
use duta_types::{Operation, Timestamp};
use serde_json::{Value, json};

use super::{Mock, StoredTask};

const WORKING: &str = "TASK_STATE_WORKING";
const COMPLETED: &str = "TASK_STATE_COMPLETED";

pub(super) struct Call<'a> {
    pub(super) operation: Operation,
    pub(super) params: Value,
    pub(super) caller: &'a str,
    pub(super) is_rest: bool,
}

pub(super) enum MockReply {
    One(Value),
    Events(Vec<Value>),
}

type MockResult<T = Value> = Result<T, ErrorKind>;

impl Mock {
    pub(super) async fn perform(&self, call: Call<'_>) -> MockResult<MockReply> {
        let params = &call.params;
        Ok(MockReply::One(match call.operation {
            Operation::SendMessage => json!({ "task": self.send(&call).await? }),
            Operation::SendStreamingMessage => {
                return Ok(MockReply::Events(self.events(self.send(&call).await?)));
            }
            Operation::SubscribeToTask => {
                return self.subscribe(&call).map(|it| MockReply::Events(vec![it]));
            }
            Operation::GetTask => self.get(&call)?,
            Operation::ListTasks => self.list(&call),
            Operation::CancelTask => self.cancel(&call)?,
            Operation::ListPushConfigs => json!({ "configs": self.state.lock().webhooks }),
            Operation::GetPushConfig => {
                self.state.lock().webhooks.first().cloned().ok_or(TaskNotFound)?
            }
            Operation::DeletePushConfig => {
                self.state
                    .lock()
                    .webhooks
                    .retain(|it| it["id"] != params["id"] || self.is("webhook.delete"));
                json!({})
            }
            Operation::GetExtendedAgentCard if !self.is_open() => self.own_card(),
            _ => return Err(UnsupportedOperation),
        }))
    }

    fn sees(&self, call: &Call<'_>, stored: &StoredTask) -> bool {
        stored.owner == call.caller
            || ["privacy.list", "privacy.anonymous", "privacy.second-caller"].contains(&self.fault)
    }

    fn find(&self, call: &Call<'_>, id: &Value) -> MockResult {
        let state = self.state.lock();
        let stored = state.tasks.iter().find(|it| it.json["id"] == *id && self.sees(call, it));
        stored.map(|it| it.json.clone()).ok_or(self.unless("error.task-not-found", TaskNotFound))
    }

    async fn send(&self, call: &Call<'_>) -> MockResult {
        let (message, configuration) = (&call.params["message"], &call.params["configuration"]);
        if message["parts"][0].is_null() {
            return Err(self.unless("error.params", InvalidParams));
        }
        let may_go_on =
            |found: &MockResult| self.is(if found.is_ok() { "task.ended" } else { "task.unknown" });
        if let Some(found) =
            message.get("taskId").map(|id| self.find(call, id)).filter(|it| !may_go_on(it))
        {
            return found.and(Err(UnsupportedOperation));
        }
        let webhook = configuration.get("taskPushNotificationConfig");
        if webhook.is_some() && !self.fault.starts_with("webhook.") && !self.is("safety.webhook") {
            return Err(InvalidParams);
        }
        let is_known =
            |it: &&StoredTask| it.json["history"][0]["messageId"] == message["messageId"];
        if let Some(first) =
            self.state.lock().tasks.iter().find(is_known).filter(|_| !self.is("safety.repeat"))
        {
            return Ok(first.json.clone());
        }
        let state = match self.fault {
            "send.answers" => return Err(Internal),
            "send.succeeds" => "TASK_STATE_FAILED",
            "send.immediately" => {
                tokio::time::sleep(Duration::from_millis(1050)).await;
                COMPLETED
            }
            _ if configuration["returnImmediately"] == true => WORKING,
            _ => COMPLETED,
        };
        let mut task = self.store_task(call, state);
        if let Some(webhook) = webhook {
            self.deliver(webhook.clone(), &task).await;
        }
        match self.fault {
            "send.blocks" => task["status"]["state"] = json!(WORKING),
            "reply.shape" => task["artifacts"][0]["artifactId"] = Value::Null,
            "reply.names" => {
                task["context_id"] = task.as_object_mut().unwrap().remove("contextId").unwrap()
            }
            "no zone" => task["status"]["timestamp"] = json!("2026-01-31T10:30:00"),
            "old state" => task["status"]["state"] = json!("completed"),
            "reply.timestamps" => task["status"]["timestamp"] = json!("2026-01-31T10:30:00+01:00"),
            _ => {}
        }
        Ok(task)
    }

    fn store_task(&self, call: &Call<'_>, state: &str) -> Value {
        let (message, tasks) = (&call.params["message"], &mut self.state.lock().tasks);
        let random = || json!(format!("{:032x}", rand::random::<u128>()));
        let id = match self.fault {
            "task.new-id" => json!("the-one-and-only-task"),
            "privacy.ids" => json!(format!("task-{:020}", tasks.len())),
            _ => random(),
        };
        let context = message.get("contextId").filter(|_| !self.is("task.context")).cloned();
        let role = if self.is("send.role") { "ROLE_USER" } else { "ROLE_AGENT" };
        let said = json!({ "messageId": "m", "role": role, "parts": [{ "text": "Done." }] });
        let artifact = (!self.is("send.result"))
            .then(|| json!({ "artifactId": "a", "parts": message["parts"] }));
        let json = json!({
            "id": id,
            "contextId": context.unwrap_or_else(random),
            "status": { "state": state, "message": said, "timestamp": Timestamp::from_millis(tasks.len() as i64) },
            "artifacts": Vec::from_iter(artifact),
            "history": [message],
        });
        tasks.push(StoredTask { json: json.clone(), owner: call.caller.to_owned() });
        json
    }

    async fn deliver(&self, mut webhook: Value, task: &Value) {
        let body = if self.is("webhook.payload") { task.clone() } else { json!({ "task": task }) };
        let mut request =
            Request::new(http::Method::POST, webhook["url"].as_str().unwrap().parse().unwrap());
        if !self.is("webhook.authentication") {
            let token =
                format!("Bearer {}", webhook["authentication"]["credentials"].as_str().unwrap());
            request = request.header(http::header::AUTHORIZATION, token.parse().unwrap());
        }
        Connector::new(Egress::default())
            .unwrap()
            .send(request.body(body.to_string()), UrlSource::Operator)
            .await
            .unwrap();
        webhook["id"] = json!("w");
        self.state.lock().webhooks.push(webhook);
    }

    fn events(&self, task: Value) -> Vec<Value> {
        let mut opening = task.clone();
        opening["status"] = json!({ "state": WORKING });
        let update = |id: &Value, state| json!({ "statusUpdate": { "taskId": id, "contextId": task["contextId"], "status": { "state": state } } });
        let (opening, end) = (json!({ "task": opening }), update(&task["id"], COMPLETED));
        match self.fault {
            "stream.opening" => vec![end],
            "stream.ids" => vec![opening, update(&json!("other"), COMPLETED)],
            "stream.states" => vec![opening, end, update(&task["id"], WORKING)],
            "stream.complete" => vec![opening],
            _ => vec![opening, end],
        }
    }

    fn subscribe(&self, call: &Call<'_>) -> MockResult {
        let task = self.find(call, &call.params["id"])?;
        if task["status"]["state"] != WORKING && !self.is("subscribe.ended") {
            return Err(UnsupportedOperation);
        }
        let update = json!({ "taskId": task["id"], "contextId": task["contextId"], "status": task["status"] });
        Ok(if self.is("subscribe.opening") {
            json!({ "statusUpdate": update })
        } else {
            json!({ "task": task })
        })
    }

    fn get(&self, call: &Call<'_>) -> MockResult {
        let mut task = self.find(call, &call.params["id"])?;
        if self.is("task.get") || (self.is("interface.agrees") && call.is_rest) {
            task["artifacts"] = json!([]);
        }
        if call.params["historyLength"] == 0 && !self.is("task.history") {
            task["history"] = json!([]);
        }
        Ok(task)
    }

    fn cancel(&self, call: &Call<'_>) -> MockResult {
        let mut task = self.find(call, &call.params["id"])?;
        if task["status"]["state"] != WORKING {
            return Err(self.unless("cancel.ended", TaskNotCancelable));
        }
        task["status"]["state"] = json!("TASK_STATE_CANCELED");
        let mut state = self.state.lock();
        let stored = state.tasks.iter_mut().find(|it| it.json["id"] == task["id"]).unwrap();
        stored.json["status"]["state"] =
            json!(if self.is("cancel.running") { COMPLETED } else { "TASK_STATE_CANCELED" });
        Ok(task)
    }

    fn list(&self, call: &Call<'_>) -> Value {
        let (params, state) = (&call.params, self.state.lock());
        let context = params.get("contextId").filter(|_| !self.is("list.filter"));
        let fits = |it: &&StoredTask| {
            self.sees(call, it) && context.is_none_or(|id| it.json["contextId"] == *id)
        };
        let mut all = Vec::from_iter(state.tasks.iter().filter(fits).map(|it| it.json.clone()));
        if !self.is("list.order") {
            all.reverse();
        }
        if !self.is("list.artifacts") {
            all.iter_mut().for_each(|task| drop(task.as_object_mut().unwrap().remove("artifacts")));
        }
        let at =
            params["pageToken"].as_str().filter(|_| !self.is("list.paging")).map_or(0, str::len);
        let next = if at + 1 < all.len() { "x".repeat(at + 1) } else { String::new() };
        let total = (!self.is("list.answers")).then_some(all.len());
        json!({ "tasks": Vec::from_iter(all.get(at)), "nextPageToken": next, "pageSize": 1, "totalSize": total })
    }
}
