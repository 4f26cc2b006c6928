//! An echo agent on `a2a-protocol-server`, which is no official SDK, on JSON-RPC and HTTP+JSON.

use std::pin::Pin;
use std::sync::Arc;

use a2a_protocol_server::{
    AgentExecutor, CombinedDispatcher, EventEmitter, EventQueueWriter, RequestContext,
    RequestHandlerBuilder, Server,
};
use a2a_protocol_types::{A2aResult, TaskState};
use serde_json::json;

struct Echo;

impl AgentExecutor for Echo {
    fn execute<'a>(
        &'a self,
        context: &'a RequestContext,
        queue: &'a dyn EventQueueWriter,
    ) -> Pin<Box<dyn Future<Output = A2aResult<()>> + Send + 'a>> {
        Box::pin(async move {
            let task = EventEmitter::new(context, queue);
            task.status(TaskState::Working).await?;
            task.artifact("a", context.message.parts.clone(), None, Some(true)).await?;
            task.status(TaskState::Completed).await
        })
    }
}

pub(crate) async fn serve() -> anyhow::Result<()> {
    let server = Server::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", server.local_addr()?);
    let interface =
        |binding| json!({ "url": url, "protocolBinding": binding, "protocolVersion": "1.0" });
    let card = serde_json::from_value(json!({
        "name": "Echo",
        "description": "Repeats.",
        "version": "1",
        "supportedInterfaces": [interface("JSONRPC"), interface("HTTP+JSON")],
        "capabilities": { "streaming": true },
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": "echo", "name": "Echo", "description": "Repeats.", "tags": ["test"] }],
    }))?;
    let handler = RequestHandlerBuilder::new(Echo).with_agent_card(card).build()?;
    println!("{url}");
    server
        .serve_with_shutdown(CombinedDispatcher::new(Arc::new(handler)), std::future::pending())
        .await;
    Ok(())
}
