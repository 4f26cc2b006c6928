//! The caller, on any one binding.

use std::sync::Arc;

use a2a::{SendMessageResponse, StreamResponse};
use a2a_client::A2AClientFactory;
use a2a_client::agent_card::AgentCardResolver;
use a2a_client::auth::AuthInterceptor;
use a2a_grpc::GrpcTransportFactory;
use a2a_pb::protojson_conv::{from_value, to_value};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use serde_json::{Value, json};

pub(crate) async fn obey(url: &str, binding: &str) -> anyhow::Result<()> {
    for line in std::io::stdin().lines() {
        match perform(url, binding, serde_json::from_str(&line?)?).await {
            Ok(()) => println!("{{}}"),
            Err(error) => println!(
                "{}",
                json!({ "error": format!("{:?}", error.downcast::<a2a::A2AError>()?) })
            ),
        }
    }
    Ok(())
}

async fn perform(url: &str, binding: &str, mut order: Value) -> anyhow::Result<()> {
    let mut factory = A2AClientFactory::builder()
        .register(Arc::new(GrpcTransportFactory::new()))
        .preferred_bindings(vec![binding.to_owned()]);
    for (name, value) in order["headers"].as_object().into_iter().flatten() {
        let header = AuthInterceptor::custom(name, value.as_str().unwrap_or_default());
        factory = factory.with_interceptor(Arc::new(header));
    }
    let card = AgentCardResolver::new(None).resolve(url).await?;
    let (client, interface) = factory.build().create_from_card_with_interface(&card).await?;
    anyhow::ensure!(interface.protocol_binding == binding, "the SDK chose {interface:?}");

    let params = order["params"].take();
    let tasks = |tasks: Vec<_>| stream::iter(tasks).map(StreamResponse::Task).map(Ok).boxed();
    let mut events = match order["operation"].as_str().unwrap_or_default() {
        "send" => match client.send_message(&from_value(params)?).await? {
            SendMessageResponse::Task(task) => tasks(vec![task]),
            SendMessageResponse::Message(it) => {
                stream::iter([Ok(StreamResponse::Message(it))]).boxed()
            }
        },
        "stream" => client.send_streaming_message(&from_value(params)?).await?,
        "subscribe" => client.subscribe_to_task(&from_value(params)?).await?,
        "list" => tasks(client.list_tasks(&from_value(params)?).await?.tasks),
        "get" => tasks(vec![client.get_task(&from_value(params)?).await?]),
        _ => tasks(vec![client.cancel_task(&from_value(params)?).await?]),
    };
    while let Some(event) = events.try_next().await? {
        println!("{}", json!({ "event": to_value(&event)? }));
    }
    Ok(())
}
