//! An echo agent on `a2a-protocol-server`, with its tasks in PostgreSQL.
//!
//! The server writes twice for each event, so the agent sends just one, which is the finished task.

use std::pin::Pin;
use std::sync::Arc;

use a2a_protocol_server::{
    AgentExecutor, EventQueueWriter, JsonRpcDispatcher, PostgresTaskStore, RequestContext,
    RequestHandlerBuilder, Server,
};
use a2a_protocol_types::{
    A2aResult, Artifact, ContextId, StreamResponse, Task, TaskState, TaskStatus,
};
use sqlx::postgres::PgPoolOptions;

struct Echo;

impl AgentExecutor for Echo {
    fn execute<'a>(
        &'a self,
        context: &'a RequestContext,
        queue: &'a dyn EventQueueWriter,
    ) -> Pin<Box<dyn Future<Output = A2aResult<()>> + Send + 'a>> {
        queue.write(StreamResponse::Task(Task {
            id: context.task_id.clone(),
            context_id: ContextId::new(&context.context_id),
            status: TaskStatus::with_timestamp(TaskState::Completed),
            artifacts: Some(vec![Artifact::new("result", context.message.parts.clone())]),
            history: Some(vec![context.message.clone()]),
            metadata: None,
        }))
    }
}

#[tokio::main]
pub(crate) async fn serve(database: &str, pool: u32) -> anyhow::Result<()> {
    // Its own pool has ten connections, opens them under load, and pings one before each query.
    let options =
        PgPoolOptions::new().min_connections(pool).max_connections(pool).test_before_acquire(false);
    let store = PostgresTaskStore::from_pool(options.connect(database).await?).await?;
    let handler = RequestHandlerBuilder::new(Echo)
        .with_task_store(store)
        .with_max_concurrent_streams(1 << 20)
        .without_executor_timeout()
        .without_agent_card()
        .build()?;
    let server = Server::bind("127.0.0.1:0").await?;
    println!("http://{}", server.local_addr()?);
    let dispatcher = JsonRpcDispatcher::new(Arc::new(handler));
    server.serve_with_shutdown(dispatcher, std::future::pending()).await;
    Ok(())
}
