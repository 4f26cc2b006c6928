//! Starts a task, and hears of it through a webhook.
//!
//! Run `duta serve --echo --egress-allow 127.0.0.1:9100` first.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use duta::types::{SendMessageRequest, SendMessageResponse, TaskPushNotificationConfig};
use duta::{Client, WebhookReceiver};

const URL: &str = "http://127.0.0.1:9100/";

async fn hook(
    State(receiver): State<WebhookReceiver>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    match receiver.receive(&headers, &body).await {
        Ok(Some(notification)) => println!("{:?}", notification.handled()),
        Ok(None) => {}
        Err(refusal) => return refusal.status(),
    }
    StatusCode::NO_CONTENT
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::connect("127.0.0.1:9000").await?;
    let receiver = WebhookReceiver::new(&client, URL)?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:9100").await?;

    let mut request = SendMessageRequest::from("hello");
    request.configuration.return_immediately = true;
    request.configuration.task_push_notification_config =
        Some(TaskPushNotificationConfig::new(URL));
    if let SendMessageResponse::Task(task) = client.send(request).await? {
        receiver.expect(task.id);
    }
    let app = axum::Router::new().route("/", axum::routing::post(hook)).with_state(receiver);
    Ok(axum::serve(listener, app).await?)
}
