//! An echo agent on the official Rust SDK, with its tasks in memory.
//!
//! It takes the SDK's cheapest way: one event, which is the finished task.

use std::sync::Arc;

use a2a::{A2AError, Artifact, StreamResponse, Task, TaskState, TaskStatus};
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use axum::serve::ListenerExt;
use futures_util::stream::{self, BoxStream, StreamExt};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo;

impl AgentExecutor for Echo {
    fn execute(&self, context: ExecutorContext) -> Events {
        let artifact = Artifact {
            artifact_id: "result".to_owned(),
            name: None,
            description: None,
            parts: context.message.iter().flat_map(|message| message.parts.clone()).collect(),
            metadata: None,
            extensions: None,
        };
        let task = Task {
            id: context.task_id,
            context_id: context.context_id,
            status: TaskStatus { state: TaskState::Completed, message: None, timestamp: None },
            artifacts: Some(vec![artifact]),
            history: context.message.map(|message| vec![message]),
            metadata: None,
        };
        stream::iter([Ok(StreamResponse::Task(task))]).boxed()
    }

    fn cancel(&self, _: ExecutorContext) -> Events {
        stream::empty().boxed()
    }
}

#[tokio::main]
pub(crate) async fn serve() -> anyhow::Result<()> {
    let handler = DefaultRequestHandler::new(Echo, InMemoryTaskStore::new());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, a2a_server::jsonrpc::jsonrpc_router(Arc::new(handler))).await?)
}
