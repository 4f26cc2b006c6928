//! An agent on the official Rust SDK, with its tasks in memory.
//!
//! It echoes, unless its message is the address of a feed. For a blocking call it takes the SDK's
//! cheapest way: one event, which is the finished task. For a stream it sends the same four events as Duta.

use std::sync::Arc;

use a2a::{
    A2AError, Artifact, Message, Part, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent,
};
use a2a_pb::proto::a2a_service_server::A2aServiceServer;
use axum::serve::ListenerExt;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpListener;
use tonic::transport::server::{Server, TcpIncoming};

use crate::mock::feed;

/// The SDK drops a reader that is 32 events behind, so the agent lets its readers run after so many.
const CHUNKS_AT_ONCE: u32 = 16;

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Agent {
    streams: bool,
}

#[derive(Clone)]
struct Ids {
    task: String,
    context: String,
}

impl Agent {
    fn answer(&self, ids: Ids, message: Message) -> Events {
        let parts = message.parts.clone();
        if !self.streams {
            let task = ids.into_task(TaskState::Completed, message, Some(vec![artifact(parts)]));
            return stream::iter([Ok(task)]).boxed();
        }
        let address = message.text().filter(|text| text.starts_with("127.")).map(str::to_owned);
        let submitted = ids.clone().into_task(TaskState::Submitted, message, None);
        let (working, completed) =
            (ids.status(TaskState::Working), ids.status(TaskState::Completed));
        let Some(address) = address else {
            let events = [submitted, working, ids.chunk(parts, None, Some(true)), completed];
            return stream::iter(events.map(Ok)).boxed();
        };
        let numbers = feed::bursts(address).flat_map(stream::iter).then(async |number| {
            if number % CHUNKS_AT_ONCE == 0 {
                tokio::task::yield_now().await;
            }
            number
        });
        let chunks =
            numbers.map(move |at| ids.chunk(vec![Part::text(feed::chunk(at))], Some(at > 0), None));
        stream::iter([submitted, working])
            .chain(chunks)
            .chain(stream::iter([completed]))
            .map(Ok)
            .boxed()
    }
}

impl Ids {
    fn into_task(
        self,
        state: TaskState,
        message: Message,
        artifacts: Option<Vec<Artifact>>,
    ) -> StreamResponse {
        let (Self { task: id, context: context_id }, history) = (self, Some(vec![message]));
        StreamResponse::Task(Task {
            id,
            context_id,
            status: status(state),
            artifacts,
            history,
            metadata: None,
        })
    }

    fn status(&self, state: TaskState) -> StreamResponse {
        let Self { task: task_id, context: context_id } = self.clone();
        let (status, metadata) = (status(state), None);
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status,
            metadata,
        })
    }

    fn chunk(
        &self,
        parts: Vec<Part>,
        append: Option<bool>,
        last_chunk: Option<bool>,
    ) -> StreamResponse {
        let Self { task: task_id, context: context_id } = self.clone();
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id,
            context_id,
            artifact: artifact(parts),
            append,
            last_chunk,
            metadata: None,
        })
    }
}

fn status(state: TaskState) -> TaskStatus {
    TaskStatus { state, message: None, timestamp: None }
}

fn artifact(parts: Vec<Part>) -> Artifact {
    let (name, description, metadata, extensions) = Default::default();
    Artifact { artifact_id: "result".to_owned(), name, description, parts, metadata, extensions }
}

/// Makes `Agent` an agent of one version of the SDK's server.
macro_rules! executor {
    ($sdk:ident) => {
        impl $sdk::AgentExecutor for Agent {
            fn execute(&self, call: $sdk::ExecutorContext) -> Events {
                let ids = Ids { task: call.task_id, context: call.context_id };
                self.answer(ids, call.message.expect("every call here is a send"))
            }

            fn cancel(&self, _: $sdk::ExecutorContext) -> Events {
                stream::empty().boxed()
            }
        }
    };
}

executor!(a2a_server);
executor!(a2a_grpc_server);

pub(super) async fn serve(listener: TcpListener, streams: bool) -> anyhow::Result<()> {
    let store = a2a_server::InMemoryTaskStore::new();
    let handler = Arc::new(a2a_server::DefaultRequestHandler::new(Agent { streams }, store));
    let routes = a2a_server::jsonrpc::jsonrpc_router(Arc::clone(&handler))
        .merge(a2a_server::rest::rest_router(handler));
    Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await?)
}

pub(super) async fn serve_grpc(listener: TcpListener, streams: bool) -> anyhow::Result<()> {
    let store = a2a_grpc_server::InMemoryTaskStore::new();
    let handler = Arc::new(a2a_grpc_server::DefaultRequestHandler::new(Agent { streams }, store));
    let service = A2aServiceServer::new(a2a_grpc::GrpcHandler::new(handler));
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Ok(Server::builder().serve_with_incoming(service, incoming).await?)
}
