//! The gRPC binding, in either version: its methods, frames and statuses.

mod framing;
pub mod resume;
mod status;

pub use framing::{Frame, Frames, write_frame};
pub use status::{read_status, status_json};

use crate::protobuf::messages::{a2a_v1, a2a_v03};
use crate::protobuf::{Fields, File, Method, Type};
use crate::{
    Error, ErrorKind, Operation, ProtoJson, Request, Response, StreamResponse, Version, v03,
};

/// The media type of requests and replies.
pub const MEDIA_TYPE: &str = "application/grpc";

/// The service of a version.
pub fn service(version: Version) -> &'static File {
    match version {
        Version::V1_0 => &a2a_v1::FILE,
        Version::V0_3 => &a2a_v03::FILE,
    }
}

/// One method of one version's service. It reads bare messages, and writes them framed.
#[derive(Clone, Copy)]
pub struct Rpc {
    /// What it does.
    pub operation: Operation,
    /// Whose it is.
    pub version: Version,
    method: &'static Method,
}

impl Rpc {
    /// The method of an operation, or the error of a version that has none.
    pub fn of(operation: Operation, version: Version) -> Result<Self, Error> {
        let name = match (version, operation) {
            (Version::V0_3, Operation::SubscribeToTask) => "TaskSubscription",
            (Version::V0_3, Operation::ListPushConfigs) => "ListTaskPushNotificationConfig",
            (Version::V0_3, Operation::GetExtendedAgentCard) => "GetAgentCard",
            _ => operation.name(),
        };
        Self::named(name, version).ok_or_else(|| {
            let message = format!("A2A {version} has no {name} on gRPC");
            Error::new(ErrorKind::UnsupportedOperation, message)
        })
    }

    /// The method of this name.
    pub fn named(name: &str, version: Version) -> Option<Self> {
        let method = service(version).methods().iter().find(|method| method.0 == name)?;
        let operation = match name {
            "TaskSubscription" => Operation::SubscribeToTask,
            "ListTaskPushNotificationConfig" => Operation::ListPushConfigs,
            "GetAgentCard" => Operation::GetExtendedAgentCard,
            _ => Operation::from_method(name)?.0,
        };
        Some(Self { operation, version, method })
    }

    /// The path that it is called at.
    pub fn path(self) -> String {
        format!("/{}/{}", service(self.version).service().unwrap_or_default(), self.method.0)
    }

    /// The ProtoJSON of its request.
    pub fn request_json(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.method.1.to_json(message)
    }

    /// The ProtoJSON of its response, or of an event of its stream.
    pub fn response_json(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.method.2.to_json(message)
    }

    /// Reads its request.
    pub fn read_request(self, message: &[u8]) -> Result<Request, Error> {
        ProtoJson(self.version).read_request(self.operation, &self.request_json(message)?)
    }

    /// Writes its request.
    pub fn write_request(self, out: &mut Vec<u8>, request: Request) -> Result<(), Error> {
        framed(out, self.method.1, &ProtoJson(self.version).write_request(request)?)
    }

    /// Reads its response.
    pub fn read_response(self, message: &[u8]) -> Result<Response, Error> {
        ProtoJson(self.version).read_response(self.operation, &self.response_json(message)?)
    }

    /// Writes its response.
    pub fn write_response(self, out: &mut Vec<u8>, response: Response) -> Result<(), Error> {
        let json = match (response, self.version) {
            (Response::Sent(sent), Version::V1_0) => return direct(out, &sent),
            (Response::Task(task), Version::V1_0) => return direct(out, &task),
            (Response::Tasks(page), Version::V1_0) => return direct(out, &page),
            (Response::Card(card), Version::V0_3) => v03::proto_card(&card).to_string().into(),
            (response, version) => ProtoJson(version).write_response(response),
        };
        framed(out, self.method.2, &json)
    }

    /// Reads an event of its stream.
    pub fn read_event(self, message: &[u8]) -> Result<StreamResponse, Error> {
        ProtoJson(self.version).read_event(&self.response_json(message)?)
    }

    /// Writes an event of its stream. 0.3 marks the `last` one.
    pub fn write_event(
        self,
        out: &mut Vec<u8>,
        event: StreamResponse,
        last: bool,
    ) -> Result<(), Error> {
        if self.version == Version::V1_0 {
            return direct(out, &event);
        }
        let mut json = Vec::with_capacity(512);
        ProtoJson(self.version).write_event(&mut json, event, last);
        framed(out, self.method.2, &json)
    }
}

fn framed(out: &mut Vec<u8>, of: &'static Type, json: &[u8]) -> Result<(), Error> {
    framing::frame(out, |out| of.write(out, json))
}

fn direct(out: &mut Vec<u8>, message: &impl Fields) -> Result<(), Error> {
    framing::frame(out, |out| message.append_to(out))
}
