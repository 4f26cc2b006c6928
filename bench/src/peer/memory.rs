//! An echo agent on the official Rust SDK, with its tasks in memory.
//!
//! For a blocking call it takes the SDK's cheapest way: one event, which is the finished task. For a
//! stream it sends the same four events as Duta.

use std::sync::Arc;

use a2a::{
    A2AError, Artifact, Message, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent,
};
use a2a_pb::proto::a2a_service_server::A2aServiceServer;
use axum::serve::ListenerExt;
use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::transport::server::{Server, TcpIncoming};

use crate::work::Work;

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo(Work);

impl Echo {
    fn answer(&self, task_id: String, context_id: String, message: Option<Message>) -> Events {
        let artifact = Artifact {
            artifact_id: "result".to_owned(),
            name: None,
            description: None,
            parts: message.iter().flat_map(|message| message.parts.clone()).collect(),
            metadata: None,
            extensions: None,
        };
        let status = |state| TaskStatus { state, message: None, timestamp: None };
        let task = |id, context_id, state, artifacts| {
            let (status, history) = (status(state), message.map(|message| vec![message]));
            StreamResponse::Task(Task {
                id,
                context_id,
                status,
                artifacts,
                history,
                metadata: None,
            })
        };
        if !self.0.streams() {
            let task = task(task_id, context_id, TaskState::Completed, Some(vec![artifact]));
            return stream::iter([Ok(task)]).boxed();
        }
        let update = |state| {
            StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
                task_id: task_id.clone(),
                context_id: context_id.clone(),
                status: status(state),
                metadata: None,
            })
        };
        let events = [
            task(task_id.clone(), context_id.clone(), TaskState::Submitted, None),
            update(TaskState::Working),
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: task_id.clone(),
                context_id: context_id.clone(),
                artifact,
                append: None,
                last_chunk: Some(true),
                metadata: None,
            }),
            update(TaskState::Completed),
        ];
        stream::iter(events.map(Ok)).boxed()
    }
}

/// Makes `Echo` an agent of one version of the SDK's server.
macro_rules! executor {
    ($sdk:ident) => {
        impl $sdk::AgentExecutor for Echo {
            fn execute(&self, context: $sdk::ExecutorContext) -> Events {
                self.answer(context.task_id, context.context_id, context.message)
            }

            fn cancel(&self, _: $sdk::ExecutorContext) -> Events {
                stream::empty().boxed()
            }
        }
    };
}

executor!(a2a_server);
executor!(a2a_grpc_server);

#[tokio::main]
pub(crate) async fn serve(work: Work) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    if work.is_grpc() {
        let store = a2a_grpc_server::InMemoryTaskStore::new();
        let handler = Arc::new(a2a_grpc_server::DefaultRequestHandler::new(Echo(work), store));
        let service = A2aServiceServer::new(a2a_grpc::GrpcHandler::new(handler));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        return Ok(Server::builder().serve_with_incoming(service, incoming).await?);
    }
    let store = a2a_server::InMemoryTaskStore::new();
    let handler = Arc::new(a2a_server::DefaultRequestHandler::new(Echo(work), store));
    let routes = match work {
        Work::Rest => a2a_server::rest::rest_router(handler),
        _ => a2a_server::jsonrpc::jsonrpc_router(handler),
    };
    Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await?)
}
