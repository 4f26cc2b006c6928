//! The calls that a card must offer: webhooks and the extended card.

use axum::response::Response;
use duta_client::ClientErrorKind::*;
use duta_types::{ErrorKind, TaskPushNotificationConfig};
use serde_json::json;

use crate::mock::*;

const URL: &str = "https://hooks.example/a";

async fn offering<const N: usize>(wire: (&str, &str), replies: [Response; N]) -> Mock {
    let mock = Mock::agent(&[wire], replies).await;
    let capabilities = json!({ "pushNotifications": true, "extendedAgentCard": true });
    mock.edit_card(|card| card["capabilities"] = capabilities);
    mock
}

fn config() -> TaskPushNotificationConfig {
    let mut config = TaskPushNotificationConfig::new(URL);
    (config.task_id, config.id) = ("t".to_owned(), "w".to_owned());
    config
}

async fn call_each(mock: &Mock) {
    let client = mock.client().await;
    assert_eq!(client.create_push_config(config()).await.unwrap(), config());
    assert_eq!(client.get_push_config("t", "w").await.unwrap(), config());
    assert_eq!(client.list_push_configs("t").await.unwrap().configs, [config()]);
    client.delete_push_config("t", "w").await.unwrap();
    assert_eq!(client.extended_card().await.unwrap().name, "Mock");
}

#[tokio::test]
async fn each_call_has_its_route_on_http_json() {
    let hook = json!({ "taskId": "t", "id": "w", "url": URL });
    let replies =
        [hook.clone(), hook.clone(), json!({ "configs": [hook] }), json!({}), card(URL, &[RPC])];
    let mock = offering(REST, replies.map(ok)).await;
    call_each(&mock).await;
    let expected = [
        "POST /tasks/t/pushNotificationConfigs",
        "GET /tasks/t/pushNotificationConfigs/w",
        "GET /tasks/t/pushNotificationConfigs",
        "DELETE /tasks/t/pushNotificationConfigs/w",
        "GET /extendedAgentCard",
    ];
    assert_eq!(mock.lines(), expected);
}

#[tokio::test]
async fn each_call_has_its_shape_in_0_3() {
    let hook = json!({ "taskId": "t", "pushNotificationConfig": { "id": "w", "url": URL } });
    let card = json!({ "name": "Mock", "url": URL, "protocolVersion": "0.3.0" });
    let replies = [hook.clone(), hook.clone(), json!([hook]), json!(null), card];
    let mock = offering(OLD, replies.map(|reply| ok(result(reply)))).await;
    call_each(&mock).await;
    let calls = mock.calls();
    assert_eq!(calls[0].json()["params"], hook);
    assert_eq!(calls[3].json()["method"], "tasks/pushNotificationConfig/delete");
    assert_eq!(calls[3].json()["params"], json!({ "id": "t", "pushNotificationConfigId": "w" }));
}

#[tokio::test]
async fn what_the_card_does_not_offer_is_refused_without_a_call() {
    let mock = Mock::agent(&[RPC], []).await;
    let client = mock.client().await;
    let created = client.create_push_config(config()).await;
    assert_eq!(kind(created), Protocol(ErrorKind::PushNotificationNotSupported));
    assert_eq!(kind(client.extended_card().await), Protocol(ErrorKind::UnsupportedOperation));
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_webhook_that_may_have_been_added_is_not_added_again() {
    let mock = offering(REST, [status(502, json!({}))]).await;
    assert_eq!(kind(mock.client().await.create_push_config(config()).await), OutcomeUnknown);
    assert_eq!(mock.calls().len(), 1);
}
