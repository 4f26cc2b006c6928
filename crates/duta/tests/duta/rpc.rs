//! Plain gRPC, for tests that need to say exactly what is sent and to see exactly what comes back.

use bytes::Bytes;
use duta::types::Version;
use duta_types::grpc::{self, FrameDecoder, MessageType};
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::{HeaderMap, HeaderName};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use serde_json::Value;
use tokio::net::TcpStream;

use crate::host::Host;
use crate::http::in_time;

pub(crate) const NEW: &str = "lf.a2a.v1.A2AService";
pub(crate) const OLD: &str = "a2a.v1.A2AService";

/// A connection, and the metadata to send on it. At first that names no version.
#[derive(Clone)]
pub(crate) struct Rpc {
    url: String,
    headers: HeaderMap,
    connection: SendRequest<Bytes>,
}

/// A call whose reply has ended.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) messages: Vec<Value>,
    /// Its headers and its trailers.
    pub(crate) metadata: HeaderMap,
}

impl Rpc {
    pub(crate) async fn new(host: &Host) -> Self {
        let socket = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (connection, driver) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(driver);
        let plain = Self { url: host.url.clone(), headers: HeaderMap::new(), connection };
        plain.with("content-type", "application/grpc").with("te", "trailers")
    }

    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.insert(HeaderName::from_static(name), value.parse().unwrap());
        changed
    }

    /// Calls a method of A2A with the ProtoJSON of its request.
    pub(crate) async fn call(&self, service: &str, method: &str, request: Value) -> Ended {
        let (input, _) = types(service, method);
        self.call_raw(service, method, input.frame(&request)).await
    }

    pub(crate) async fn call_raw(&self, service: &str, method: &str, body: Vec<u8>) -> Ended {
        self.send(&format!("{service}/{method}"), body).await.rest(types(service, method).1).await
    }

    pub(crate) async fn send(&self, path: &str, body: Vec<u8>) -> Open {
        let (reply, mut request) = self.begin(path).await;
        // A refusal may come first, and close the stream.
        let _ = request.send_data(body.into(), true);
        Open::new(reply).await
    }

    /// Sends the headers alone.
    pub(crate) async fn begin(&self, path: &str) -> (ResponseFuture, SendStream<Bytes>) {
        let mut request = http::Request::post(format!("{}/{path}", self.url)).body(()).unwrap();
        request.headers_mut().extend(self.headers.clone());
        self.connection.clone().ready().await.unwrap().send_request(request, false).unwrap()
    }
}

/// The type of a message, which a test writes and reads as its ProtoJSON.
#[derive(Clone, Copy)]
pub(crate) enum Schema {
    A2a(MessageType),
    /// A message of health or reflection, by its full name.
    Standard(&'static str),
}

pub(crate) const HEALTH_REQUEST: Schema = Schema::Standard("grpc.health.v1.HealthCheckRequest");
pub(crate) const HEALTH_RESPONSE: Schema = Schema::Standard("grpc.health.v1.HealthCheckResponse");
pub(crate) const REFLECTION_REQUEST: Schema =
    Schema::Standard("grpc.reflection.v1.ServerReflectionRequest");
pub(crate) const REFLECTION_RESPONSE: Schema =
    Schema::Standard("grpc.reflection.v1.ServerReflectionResponse");

impl Schema {
    pub(crate) fn encode(self, json: &Value) -> Vec<u8> {
        match self {
            Self::A2a(of) => of.encode(json).unwrap(),
            Self::Standard(name) => {
                DynamicMessage::deserialize(standard(name), json).unwrap().encode_to_vec()
            }
        }
    }

    pub(crate) fn frame(self, json: &Value) -> Vec<u8> {
        framed(0, &self.encode(json))
    }

    fn decode(self, message: &[u8]) -> Value {
        match self {
            Self::A2a(of) => serde_json::from_slice(&of.to_json(message).unwrap()),
            Self::Standard(name) => {
                serde_json::to_value(DynamicMessage::decode(standard(name), message).unwrap())
            }
        }
        .unwrap()
    }
}

fn standard(name: &str) -> MessageDescriptor {
    let files =
        [tonic_health::pb::FILE_DESCRIPTOR_SET, tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET];
    DescriptorPool::decode(&*files.concat()).unwrap().get_message_by_name(name).unwrap()
}

pub(crate) fn framed(flag: u8, message: &[u8]) -> Vec<u8> {
    [&[flag][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
}

/// The types of a method's request and response.
pub(crate) fn types(service: &str, method: &str) -> (Schema, Schema) {
    let service = grpc::service(if service == OLD { Version::V0_3 } else { Version::V1_0 });
    let method = service.methods.iter().find(|known| known.name == method).unwrap();
    (Schema::A2a(method.request), Schema::A2a(method.response))
}

/// A reply whose headers have come.
pub(crate) struct Open {
    headers: HeaderMap,
    body: RecvStream,
    frames: FrameDecoder,
}

impl Open {
    pub(crate) async fn new(reply: ResponseFuture) -> Self {
        let (head, body) = in_time(reply).await.unwrap().into_parts();
        assert_eq!(
            (head.status.as_u16(), head.headers["content-type"].to_str().unwrap()),
            (200, "application/grpc")
        );
        Self { headers: head.headers, body, frames: FrameDecoder::new(usize::MAX) }
    }

    pub(crate) async fn next(&mut self, of: Schema) -> Option<Value> {
        loop {
            if let Some(frame) = self.frames.pop().unwrap() {
                return Some(of.decode(&frame.message));
            }
            let piece = in_time(self.body.data()).await?.unwrap();
            self.body.flow_control().release_capacity(piece.len()).unwrap();
            self.frames.push(piece);
        }
    }

    pub(crate) async fn rest(mut self, of: Schema) -> Ended {
        let mut messages = Vec::new();
        while let Some(message) = self.next(of).await {
            messages.push(message);
        }
        self.headers.extend(self.body.trailers().await.unwrap().unwrap_or_default());
        Ended { messages, metadata: self.headers }
    }
}

impl Ended {
    pub(crate) fn code(&self) -> u8 {
        self.metadata["grpc-status"].to_str().unwrap().parse().unwrap()
    }

    /// Checks the status, and that its message holds `cause`.
    #[track_caller]
    pub(crate) fn assert_refused(&self, code: u8, cause: &str) {
        let message = self.metadata.get("grpc-message").map(|text| text.to_str().unwrap());
        assert!(self.code() == code && message.unwrap().contains(cause), "{cause}: {self:?}");
    }
}
