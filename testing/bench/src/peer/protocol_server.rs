//! An echo agent on `a2a-protocol-server`, with its tasks in SQLite or PostgreSQL.
//!
//! The server writes twice for each event, so the agent sends just one, which is the finished task.

use std::pin::Pin;
use std::sync::Arc;

use a2a_protocol_server::{
    AgentExecutor, EventQueueWriter, JsonRpcDispatcher, PostgresTaskStore, RequestContext,
    RequestHandlerBuilder, Server, SqliteTaskStore,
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

/// `postgres` is a database's URL, and the size of the pool.
pub(super) async fn serve(postgres: Option<(String, u32)>) -> anyhow::Result<()> {
    let builder = RequestHandlerBuilder::new(Echo);
    let builder = match postgres {
        Some((url, size)) => {
            // Its own pool has ten connections, opens them under load, and pings one before each query.
            let pool = PgPoolOptions::new().min_connections(size).max_connections(size);
            let pool = pool.test_before_acquire(false).connect(&url).await?;
            builder.with_task_store(PostgresTaskStore::from_pool(pool).await?)
        }
        None => builder.with_task_store(SqliteTaskStore::with_migrations("sqlite:tasks.db").await?),
    };
    let handler = builder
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
