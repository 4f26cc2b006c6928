//! Requests, responses and events as the ProtoJSON of either version's schema.

use crate::v03::proto;
use crate::{
    BySerde, Error, ErrorJson, ErrorKind, Operation, Request, Response, StreamResponse, Version,
    WriteJson, decode_reply, v03,
};

/// The codec of HTTP+JSON's bodies in one version. In 0.3, JSON-RPC has other shapes.
#[derive(Clone, Copy, Debug)]
pub struct ProtoJson(pub Version);

impl ProtoJson {
    /// Reads an operation's request.
    pub fn read_request(self, operation: Operation, json: &[u8]) -> Result<Request, Error> {
        match self.0 {
            Version::V1_0 | Version::V1_1 => Request::decode(operation, json),
            Version::V0_3 => proto::request::read_request(operation, json),
        }
    }

    /// Writes a request, or fails if this version cannot express it.
    pub fn write_request(self, request: Request) -> Result<Vec<u8>, Error> {
        Ok(match self.0 {
            Version::V1_0 | Version::V1_1 => to_vec(&BySerde(request)),
            Version::V0_3 => to_vec(&BySerde(proto::ProtoParams::try_from(request)?)),
        })
    }

    /// Reads the answer to an operation that does not stream.
    pub fn read_response(self, operation: Operation, json: &[u8]) -> Result<Response, Error> {
        match self.0 {
            Version::V1_0 | Version::V1_1 => Response::decode(operation, json),
            Version::V0_3 => proto::response::read_response(operation, json),
        }
    }

    /// Writes the answer to an operation that does not stream.
    pub fn write_response(self, response: Response) -> Vec<u8> {
        match self.0 {
            Version::V1_0 | Version::V1_1 => to_vec(&response),
            Version::V0_3 => to_vec(&BySerde(proto::ProtoPayload::from(response))),
        }
    }

    /// Reads an event of a stream.
    pub fn read_event(self, json: &[u8]) -> Result<StreamResponse, Error> {
        match self.0 {
            Version::V1_0 | Version::V1_1 => event_of(self.0, decode_reply(json)?),
            Version::V0_3 => decode_reply::<proto::StreamEvent>(json).map(Into::into),
        }
    }

    /// Appends an event of a stream. 0.3 marks the `last` one.
    pub fn write_event(self, out: &mut Vec<u8>, event: StreamResponse, last: bool) {
        match self.0 {
            Version::V1_0 | Version::V1_1 => event.write_json(out),
            Version::V0_3 => BySerde(proto::StreamEvent::new(event, last)).write_json(out),
        }
    }

    /// The body of an HTTP+JSON error.
    pub fn write_error(self, error: &Error) -> Vec<u8> {
        to_vec(&BySerde(match self.0 {
            Version::V1_0 | Version::V1_1 => error.to_http_json(),
            Version::V0_3 => v03::write_http_error(error),
        }))
    }
}

/// Refuses an event that only a later version than `version` has.
pub(crate) fn event_of(version: Version, event: StreamResponse) -> Result<StreamResponse, Error> {
    let unknown =
        || Error::new(ErrorKind::InvalidParams, format!("A2A {version} has no such event"));
    Some(event).filter(|event| event.belongs_to(version)).ok_or_else(unknown)
}

fn to_vec(value: &impl WriteJson) -> Vec<u8> {
    let mut out = Vec::with_capacity(1024);
    value.write_json(&mut out);
    out
}
