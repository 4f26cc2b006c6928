//! The least that a server on hyper can do: read each request, and send a fixed reply of the usual size.

use std::convert::Infallible;

use a2a_pb::proto::stream_response::Payload;
use a2a_pb::proto::{Artifact, Part, StreamResponse, Task, TaskState, TaskStatus, part};
use bytes::Bytes;
use futures_util::stream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;

const REPLY_BYTES: usize = 550;

pub(super) async fn serve(listener: TcpListener, grpc: bool) -> anyhow::Result<()> {
    let task =
        r#"{"jsonrpc":"2.0","id":1,"result":{"task":{"status":{"state":"TASK_STATE_COMPLETED"}}}}"#;
    let json: &[u8] = format!("{task:REPLY_BYTES$}").into_bytes().leak();
    let frame: &[u8] = grpc_frame()?.leak();
    let in_json =
        move |request| reply(request, "application/json", Full::new(Bytes::from_static(json)));
    let in_grpc = move |request| {
        let status = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), 0.into())]);
        let frames = [Frame::data(Bytes::from_static(frame)), Frame::trailers(status)];
        reply(
            request,
            "application/grpc",
            StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>))),
        )
    };
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let socket = TokioIo::new(socket);
        match grpc {
            true => tokio::spawn(
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(socket, service_fn(in_grpc)),
            ),
            false => {
                tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(in_json)))
            }
        };
    }
}

async fn reply<B>(
    request: Request<Incoming>,
    media_type: &'static str,
    body: B,
) -> anyhow::Result<Response<B>> {
    request.into_body().collect().await?;
    Ok(Response::builder().header(CONTENT_TYPE, media_type).body(body)?)
}

/// The answer to the text `hello`.
fn grpc_frame() -> anyhow::Result<Vec<u8>> {
    let part = Part { content: Some(part::Content::Text("hello".to_owned())), ..Part::default() };
    let task = Task {
        id: "0".repeat(REPLY_BYTES / 2),
        status: Some(TaskStatus { state: TaskState::Completed.into(), ..TaskStatus::default() }),
        artifacts: vec![Artifact { parts: vec![part], ..Artifact::default() }],
        ..Task::default()
    };
    let message = StreamResponse { payload: Some(Payload::Task(task)) }.encode_to_vec();
    Ok([&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat())
}
