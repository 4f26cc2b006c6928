//! The agent, on all three bindings.

use std::sync::Arc;

use a2a::{A2AError, AgentCard, StreamResponse};
use a2a_grpc::GrpcHandler;
use a2a_pb::proto::a2a_service_server::A2aServiceServer;
use a2a_server::agent_card::agent_card_router;
use a2a_server::jsonrpc::jsonrpc_router;
use a2a_server::rest::rest_router;
use a2a_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryPushConfigStore,
    InMemoryTaskStore, StaticAgentCard,
};
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tonic::transport::server::{Server, TcpIncoming};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Scripted;

impl AgentExecutor for Scripted {
    fn execute(&self, context: ExecutorContext) -> Events {
        let message = json!(context.message);
        let word = message["parts"][0]["text"].as_str().unwrap_or_default();
        if word == "reply" {
            return emit(vec![json!({ "message": said("No task needed.") })]);
        }
        let status = |state, text| status(&context, state, text);
        let artifact = |parts: Value, append: bool| {
            let artifact = json!({ "artifactId": "a", "parts": parts });
            update(&context, "artifactUpdate", json!({ "artifact": artifact, "append": append }))
        };
        let task = json!({ "task": {
            "id": context.task_id,
            "contextId": context.context_id,
            "status": { "state": "TASK_STATE_WORKING" },
            "history": [message],
        }});
        let mut events = vec![task];
        match word {
            "ask" => events.push(status("INPUT_REQUIRED", Some("Which size?"))),
            "fail" => events.push(status("FAILED", Some("Out of stock."))),
            "wait" => return emit(events).chain(stream::pending()).boxed(),
            "count" => {
                let chunk = |text| artifact(json!([{ "text": text }]), text != "1");
                events.extend([chunk("1"), chunk("2"), chunk("3"), status("COMPLETED", None)]);
            }
            _ => events
                .extend([artifact(message["parts"].clone(), false), status("COMPLETED", None)]),
        }
        emit(events)
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        emit(vec![status(&context, "CANCELED", None)])
    }
}

fn said(text: &str) -> Value {
    json!({ "messageId": a2a::new_message_id(), "role": "ROLE_AGENT", "parts": [{ "text": text }] })
}

fn status(context: &ExecutorContext, state: &str, text: Option<&str>) -> Value {
    let status = json!({ "state": format!("TASK_STATE_{state}"), "message": text.map(said) });
    update(context, "statusUpdate", json!({ "status": status }))
}

fn update(context: &ExecutorContext, kind: &str, mut fields: Value) -> Value {
    (fields["taskId"], fields["contextId"]) = (json!(context.task_id), json!(context.context_id));
    json!({ kind: fields })
}

fn emit(events: Vec<Value>) -> Events {
    let read =
        |event| serde_json::from_value(event).map_err(|why| A2AError::internal(why.to_string()));
    stream::iter(events).map(read).boxed()
}

pub(crate) async fn serve() -> anyhow::Result<()> {
    let (http, grpc) =
        (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
    let url = format!("http://{}", http.local_addr()?);
    let interface = |url: String, binding| json!({ "url": url, "protocolBinding": binding, "protocolVersion": "1.0" });
    let card: AgentCard = serde_json::from_value(json!({
        "name": "Scripted",
        "description": "Does what one word says.",
        "version": "1",
        "supportedInterfaces": [
            interface(format!("{url}/rpc"), "JSONRPC"),
            interface(format!("{url}/rest"), "HTTP+JSON"),
            interface(format!("http://{}", grpc.local_addr()?), "GRPC"),
        ],
        "capabilities": { "streaming": true, "pushNotifications": true },
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": "echo", "name": "Echo", "description": "Repeats.", "tags": ["test"] }],
    }))?;
    let handler = DefaultRequestHandler::new(Scripted, InMemoryTaskStore::new())
        .with_capabilities(card.capabilities.clone())
        .with_push_config_store(InMemoryPushConfigStore::new());
    let handler = Arc::new(handler);
    let routes = agent_card_router(Arc::new(StaticAgentCard::new(card)))
        .nest("/rpc", jsonrpc_router(handler.clone()))
        .nest("/rest", rest_router(handler.clone()));
    let service = A2aServiceServer::new(GrpcHandler::new(handler));
    tokio::spawn(Server::builder().serve_with_incoming(service, TcpIncoming::from(grpc)));
    println!("{url}");
    Ok(axum::serve(http, routes).await?)
}
