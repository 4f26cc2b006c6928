//! The methods of A2A's services, and the codec of each.

use crate::codec::event_of;
use crate::protobuf::convert::{v1, v03};
use crate::protobuf::{RpcMethod, RpcService, schema};
use crate::{Error, ErrorKind, Operation, Request, Response, StreamResponse, Version};

/// The service of a version.
pub fn service(version: Version) -> &'static RpcService {
    match version {
        Version::V1_1 => &schema::v1::SERVICE_1_1,
        Version::V1_0 => &schema::v1::SERVICE,
        Version::V0_3 => &schema::v03::SERVICE,
    }
}

/// One method of one version's service. It reads bare messages, and appends framed ones.
#[derive(Clone, Copy)]
pub struct Rpc {
    /// The operation that it calls.
    pub operation: Operation,
    /// The version whose service has it.
    pub version: Version,
    method: &'static RpcMethod,
}

impl Rpc {
    /// Finds the method of an operation, or fails if the version has none.
    pub fn of(operation: Operation, version: Version) -> Result<Self, Error> {
        Self::find(version, |method| method.operation == operation).ok_or_else(|| {
            let message = format!("A2A {version} has no {} on gRPC", operation.name());
            Error::new(ErrorKind::UnsupportedOperation, message)
        })
    }

    /// Finds the method of this name.
    pub fn named(name: &str, version: Version) -> Option<Self> {
        Self::find(version, |method| method.name == name)
    }

    fn find(version: Version, matches: impl Fn(&RpcMethod) -> bool) -> Option<Self> {
        let method = service(version).methods.iter().find(|method| matches(method))?;
        Some(Self { operation: method.operation, version, method })
    }

    /// The path that it is called at.
    pub fn path(self) -> String {
        format!("/{}/{}", service(self.version).name, self.method.name)
    }

    /// Returns the ProtoJSON of its request, whether or not the request is valid A2A.
    pub fn request_json(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.method.request.to_json(message)
    }

    /// Returns the ProtoJSON of its response or of an event, whether or not that is valid A2A.
    pub fn response_json(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.method.response.to_json(message)
    }

    /// Reads its request.
    pub fn read_request(self, message: &[u8]) -> Result<Request, Error> {
        match self.version {
            Version::V1_0 | Version::V1_1 => v1::read_request(self.operation, message),
            Version::V0_3 => v03::read_request(self.operation, message),
        }
    }

    /// Writes its request.
    pub fn write_request(self, out: &mut Vec<u8>, request: Request) -> Result<(), Error> {
        match self.version {
            Version::V1_0 | Version::V1_1 => v1::write_request(out, request),
            Version::V0_3 => v03::write_request(out, request),
        }
    }

    /// Reads its response.
    pub fn read_response(self, message: &[u8]) -> Result<Response, Error> {
        match self.version {
            Version::V1_0 | Version::V1_1 => v1::read_response(self.operation, message),
            Version::V0_3 => v03::read_response(self.operation, message),
        }
    }

    /// Writes its response.
    pub fn write_response(self, out: &mut Vec<u8>, response: Response) -> Result<(), Error> {
        match self.version {
            Version::V1_0 | Version::V1_1 => v1::write_response(out, response),
            Version::V0_3 => v03::write_response(out, response),
        }
    }

    /// Reads an event of its stream.
    pub fn read_event(self, message: &[u8]) -> Result<StreamResponse, Error> {
        match self.version {
            Version::V1_0 | Version::V1_1 => event_of(self.version, v1::read_event(message)?),
            Version::V0_3 => v03::read_event(message),
        }
    }

    /// Writes an event of its stream. 0.3 marks the `last` one.
    pub fn write_event(
        self,
        out: &mut Vec<u8>,
        event: StreamResponse,
        last: bool,
    ) -> Result<(), Error> {
        match self.version {
            Version::V1_0 | Version::V1_1 => v1::write_event(out, event),
            Version::V0_3 => v03::write_event(out, event, last),
        }
    }
}
