//! gRPC and HTTP+JSON 0.3, against peers that break off, send too much or say little.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use duta_client::ClientErrorKind::{self, Protocol};
use duta_types::grpc::Rpc;
use duta_types::{ErrorKind, Operation, StreamResponse, Task, TaskState, Version};
use futures_util::stream::{self, StreamExt};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::json;

use crate::mock::{Mock, REST, kind, ok, status};

const GRPC: (&str, &str) = ("GRPC", "1.0");

fn task() -> Vec<u8> {
    let (rpc, mut frame) = (Rpc::of(Operation::GetTask, Version::V1_0).unwrap(), Vec::new());
    rpc.write_response(&mut frame, duta_types::Response::Task(Task::new("t", "c"))).unwrap();
    frame
}

fn grpc(body: Body) -> Response {
    Response::builder().header("content-type", "application/grpc").body(body).unwrap()
}

fn ending(data: Vec<u8>, code: Option<u16>) -> Response {
    let trailers =
        code.map(|code| HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())]));
    let frames =
        [Frame::data(bytes::Bytes::from(data))].into_iter().chain(trailers.map(Frame::trailers));
    grpc(Body::new(StreamBody::new(stream::iter(frames).map(Ok::<_, Infallible>))))
}

#[tokio::test]
async fn only_one_whole_message_and_a_status_of_ok_are_a_success() {
    let invalid = Protocol(ErrorKind::InvalidAgentResponse);
    let endless = stream::iter([vec![0, 0x7f, 0, 0, 0]]).chain(stream::repeat(vec![0; 1024]));
    for (reply, expected) in [
        (ending(task(), None), ClientErrorKind::Unreachable),
        (ending(task()[..7].to_vec(), Some(0)), ClientErrorKind::Unreachable),
        (ending(task(), Some(5)), Protocol(ErrorKind::TaskNotFound)),
        (ending(Vec::new(), Some(0)), invalid),
        (ending(task().repeat(2), Some(0)), invalid),
        (ending(vec![1, 0, 0, 0, 0], Some(0)), invalid),
        (ending(vec![0, 0, 0, 0, 1, 0xff], Some(0)), invalid),
        (grpc(Body::from_stream(endless.map(Ok::<_, Infallible>))), ClientErrorKind::TooLarge),
        (ok(json!({ "id": "t" })), invalid),
        (status(401, json!({})), Protocol(ErrorKind::Unauthenticated)),
    ] {
        let mock = Mock::agent(&[GRPC], [reply, ending(task(), Some(0))]).await;
        let client = mock.builder().reconnect_for(Duration::ZERO).connect().await.unwrap();
        assert_eq!(kind(client.get_task("t").await), expected);
        assert_eq!(client.get_task("t").await.unwrap().context_id, "c");
        assert_eq!(mock.lines()[0], format!("POST {}/lf.a2a.v1.A2AService/GetTask", mock.url));
    }
}

#[tokio::test]
async fn a_server_that_lacks_the_service_is_passed_over() {
    let task = ok(json!({ "id": "t", "status": {} }));
    let mock = Mock::agent(&[GRPC, REST], [ending(Vec::new(), Some(12)), task]).await;
    assert_eq!(mock.client().await.get_task("t").await.unwrap().id, "t");
    assert_eq!(mock.lines()[1], "GET /tasks/t");
}

#[tokio::test]
async fn a_stream_asks_for_numbers_beside_the_user_s_own_extensions() {
    let mock = Mock::agent(&[GRPC], [ending(Vec::new(), Some(16))]).await;
    let client = mock.builder().header("a2a-extensions", "urn:own").connect().await.unwrap();
    assert_eq!(kind(client.subscribe("t").await), Protocol(ErrorKind::Unauthenticated));
    assert_eq!(mock.calls()[0].header("a2a-extensions"), Some("urn:own,urn:duta:ext:resume:v1"));
}

#[tokio::test]
async fn an_error_of_http_json_0_3_goes_by_its_name_or_code_or_else_its_status() {
    for (http, body, expected) in [
        (
            400,
            json!({ "message": "m", "type": "TaskNotCancelableError" }),
            ErrorKind::TaskNotCancelable,
        ),
        (500, json!({ "message": "m", "code": -32001 }), ErrorKind::TaskNotFound),
        (409, json!({ "message": "m" }), ErrorKind::TaskNotCancelable),
        (404, json!({ "message": "m" }), ErrorKind::TaskNotFound),
        (404, json!({ "detail": "Not Found" }), ErrorKind::MethodNotFound),
        (
            409,
            json!({ "error": { "details": [{ "reason": "TASK_NOT_FOUND" }] } }),
            ErrorKind::TaskNotFound,
        ),
    ] {
        let mock = Mock::agent(&[("HTTP+JSON", "0.3")], [status(http, body)]).await;
        assert_eq!(kind(mock.client().await.cancel_task("t").await), Protocol(expected));
        let call = &mock.calls()[0];
        assert_eq!(
            (&*call.line, call.json()),
            ("POST /v1/tasks/t:cancel", json!({ "name": "tasks/t" }))
        );
    }
}

#[tokio::test]
async fn a_grpc_stream_skips_an_unknown_event_and_shows_the_text_of_its_error() {
    for version in [Version::V1_0, Version::V0_3] {
        let frame = |state| {
            let (mut task, mut frame) = (Task::new("t", "c"), Vec::new());
            task.status.state = state;
            let rpc = Rpc::of(Operation::SubscribeToTask, version).unwrap();
            rpc.write_event(&mut frame, StreamResponse::Task(task), false).unwrap();
            frame
        };
        // A message whose only field has the number 9.
        let unknown = vec![0, 0, 0, 0, 2, (9 << 3) | 2, 0];
        let data = [unknown.clone(), frame(TaskState::Working), unknown].concat();
        let trailers = [("grpc-status", "13"), ("grpc-message", "overloaded")];
        let trailers = trailers.map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
        let frames = [
            Frame::data(bytes::Bytes::from(data)),
            Frame::trailers(HeaderMap::from_iter(trailers)),
        ];
        let first = grpc(Body::new(StreamBody::new(stream::iter(frames).map(Ok::<_, Infallible>))));
        let replies = [first, ending(frame(TaskState::Failed), Some(0))];
        let mock = Mock::agent(&[("GRPC", version.as_str())], replies).await;
        let (mut events, mut task) =
            (mock.client().await.stream("go").await.unwrap(), Task::default());
        while let Some(event) = events.next().await {
            task.apply(event.unwrap());
        }
        assert_eq!(task.status.state, TaskState::Failed);
        assert!(task.status.message.unwrap().text().ends_with("error: overloaded"));
    }
}
