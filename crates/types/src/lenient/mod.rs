//! Reading a peer's reply in spite of mistakes that leave no doubt about its meaning.
//!
//! A reply is read by its version's own rules first. Only a reply that breaks them, or comes out
//! empty, is read again here, in whichever version's shapes it has.
//!
//! Requests are never read this way, and neither are the replies that `duta check` judges.

mod content;
mod object;

use crate::grpc::Rpc;
use crate::{
    Binding, Error, ErrorKind, ListTasksResponse, Message, Operation, ProtoJson, Response,
    SendMessageResponse, StreamResponse, Task, TaskArtifactUpdateEvent, TaskMessageUpdateEvent,
    TaskState, TaskStatus, TaskStatusUpdateEvent, Version, v03,
};
use object::{PeerObject, folded};

/// The members that hold an event, which are also the names of its kinds.
const KINDS: [&str; 6] =
    ["task", "message", "msg", "statusUpdate", "artifactUpdate", "messageUpdate"];

/// Reads the results that come over one binding, in one version.
#[derive(Clone, Copy, Debug)]
pub struct LenientReader(pub Binding, pub Version);

impl LenientReader {
    /// Reads the answer to an operation that does not stream.
    pub fn read_response(self, operation: Operation, json: &[u8]) -> Result<Response, Error> {
        let strict = match self {
            Self(Binding::JsonRpc, Version::V0_3) => v03::read_response(operation, json),
            Self(_, version) => ProtoJson(version).read_response(operation, json),
        };
        match (&strict, operation) {
            (Ok(Response::Task(task) | Response::Sent(SendMessageResponse::Task(task))), _)
                if lacks_content(task) =>
            {
                self.response(operation, json).or(strict)
            }
            (Ok(Response::Sent(SendMessageResponse::Message(message))), _)
                if has_no_parts(message) =>
            {
                self.response(operation, json).or(strict)
            }
            (Err(_), Operation::SendMessage | Operation::GetTask | Operation::CancelTask) => {
                self.response(operation, json)
            }
            // In 0.3, JavaScript's SDK answers with a page of 1.0 that is always empty.
            (Err(_), Operation::ListTasks) if self.1 != Version::V0_3 => {
                self.page(&PeerObject::parse(json)?)
            }
            _ => strict,
        }
    }

    /// Reads an event of a stream. Returns `None` for a kind of event that A2A does not have.
    pub fn read_event(self, json: &[u8]) -> Result<Option<StreamResponse>, Error> {
        let strict = match self {
            Self(Binding::JsonRpc, Version::V0_3) => v03::read_result(json),
            Self(_, version) => ProtoJson(version).read_event(json),
        };
        let may_lack_content = match &strict {
            Err(_) => return self.event(&PeerObject::parse(json)?),
            Ok(StreamResponse::Task(task)) => lacks_content(task),
            Ok(StreamResponse::Message(message)) => has_no_parts(message),
            Ok(StreamResponse::StatusUpdate(update)) => {
                update.status.message.iter().any(has_no_parts)
            }
            Ok(_) => false,
        };
        let again = may_lack_content.then(|| self.event(&PeerObject::parse(json).ok()?).ok());
        again.flatten().map_or(strict.map(Some), Ok)
    }

    /// Reads the protobuf of a response. If it breaks the rules, it is read again as JSON.
    pub fn read_grpc_response(rpc: Rpc, message: &[u8]) -> Result<Response, Error> {
        rpc.read_response(message).or_else(|_| {
            Self(Binding::Grpc, rpc.version)
                .read_response(rpc.operation, &rpc.response_json(message)?)
        })
    }

    /// Reads the protobuf of an event. Returns `None` for a kind of event that A2A does not have.
    pub fn read_grpc_event(rpc: Rpc, message: &[u8]) -> Result<Option<StreamResponse>, Error> {
        (rpc.read_event(message).map(Some))
            .or_else(|_| Self(Binding::Grpc, rpc.version).read_event(&rpc.response_json(message)?))
    }

    fn response(self, operation: Operation, json: &[u8]) -> Result<Response, Error> {
        let wrong = |why| Err(Error::new(ErrorKind::InvalidParams, why));
        match (operation == Operation::SendMessage, self.event(&PeerObject::parse(json)?)?) {
            (true, Some(StreamResponse::Task(task))) => {
                Ok(Response::Sent(SendMessageResponse::Task(task)))
            }
            (true, Some(StreamResponse::Message(message))) => {
                Ok(Response::Sent(SendMessageResponse::Message(message)))
            }
            (true, _) => wrong("the result is neither a task nor a message"),
            (false, Some(StreamResponse::Task(task))) => Ok(Response::Task(task)),
            (false, _) => wrong("the result is not a task"),
        }
    }

    /// An event says what it is by a `kind`, by the member that wraps it, or by its own members.
    fn event(self, event: &PeerObject<'_>) -> Result<Option<StreamResponse>, Error> {
        if let Some(kind) = event.get::<String>("kind")? {
            return self.event_of_kind(&kind, event);
        }
        let has_status = event.has_object("status");
        let kind = match KINDS.into_iter().find(|kind| event.has(kind)) {
            _ if has_status && event.has("id") && !event.has("final") => "task",
            _ if has_status => "statusUpdate",
            _ if event.has_object("artifact") => "artifactUpdate",
            _ if event.has("parts") => "message",
            Some(kind) => {
                return Ok(event.object(kind, |inner| self.event_of_kind(kind, inner))?.flatten());
            }
            None => return Ok(None),
        };
        self.event_of_kind(kind, event)
    }

    fn event_of_kind(
        self,
        kind: &str,
        event: &PeerObject<'_>,
    ) -> Result<Option<StreamResponse>, Error> {
        let task_id = || event.id(if event.has("taskId") { "taskId" } else { "id" });
        Ok(Some(match folded(kind).as_str() {
            "task" => StreamResponse::Task(self.task(event)?),
            "message" | "msg" => StreamResponse::Message(self.message(event)?),
            "statusupdate" => StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
                task_id: task_id()?,
                context_id: event.id("contextId")?,
                status: event.required("status", |status| self.status(status))?,
                metadata: event.or_default("metadata")?,
                generation: event.or_unset("generation"),
                timestamp: event.time("timestamp"),
            }),
            "artifactupdate" => StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: task_id()?,
                context_id: event.id("contextId")?,
                artifact: event.required("artifact", |artifact| self.artifact(artifact))?,
                append: event.or_default("append")?,
                last_chunk: event.or_default("lastChunk")?,
                metadata: event.or_default("metadata")?,
                generation: event.or_unset("generation"),
            }),
            "messageupdate" if self.1 >= Version::V1_1 => {
                StreamResponse::MessageUpdate(TaskMessageUpdateEvent {
                    task_id: task_id()?,
                    context_id: event.id("contextId")?,
                    message: event.required("message", |message| self.message(message))?,
                    metadata: event.or_default("metadata")?,
                    generation: event.or_unset("generation"),
                    timestamp: event.time("timestamp"),
                })
            }
            _ => return Ok(None),
        }))
    }

    fn page(self, page: &PeerObject<'_>) -> Result<Response, Error> {
        Ok(Response::Tasks(ListTasksResponse {
            tasks: page.list("tasks", |task| self.task(task))?,
            next_page_token: page.id("nextPageToken")?,
            page_size: page.count("pageSize")?,
            total_size: page.count("totalSize")?,
        }))
    }

    fn task(self, task: &PeerObject<'_>) -> Result<Task, Error> {
        Ok(Task {
            id: task.id("id")?,
            context_id: task.id("contextId")?,
            status: task.required("status", |status| self.status(status))?,
            artifacts: task.list("artifacts", |artifact| self.artifact(artifact))?,
            history: task.list("history", |message| self.message(message))?,
            metadata: task.or_default("metadata")?,
            generation: task.or_unset("generation"),
            timeline: task.or_unset("timeline"),
            updated_at: task.time("updatedAt"),
            created_at: task.time("createdAt"),
        })
    }

    fn status(self, status: &PeerObject<'_>) -> Result<TaskStatus, Error> {
        let state = match status.enum_name("state", "taskstate").as_deref() {
            Some("cancelled") => Some(TaskState::Canceled),
            Some("unknown") => Some(TaskState::Unspecified),
            word => (0..).map_while(TaskState::from_number).find(|state| {
                word.is_some_and(|word| folded(state.name()) == format!("taskstate{word}"))
            }),
        };
        let message = match status.get::<String>("message") {
            Ok(Some(text)) => Some(Message::agent([text])),
            _ => status.object("message", |message| self.message(message))?,
        };
        Ok(TaskStatus {
            // A state that is not known may be one that ends the task, so it is never passed over.
            state: state.map_or_else(|| status.or_default("state"), Ok)?,
            message,
            timestamp: status.time("timestamp"),
        })
    }
}

/// ProtoJSON skips the members that it does not know. So any object reads as a task with no id, even
/// one that only wraps a task, and a message in the other version's shape reads as one with no parts.
fn lacks_content(task: &Task) -> bool {
    task.id.is_empty() || task.history.iter().chain(&task.status.message).any(has_no_parts)
}

fn has_no_parts(message: &Message) -> bool {
    message.parts.is_empty()
}
