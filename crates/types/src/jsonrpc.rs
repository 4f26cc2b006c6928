//! The JSON-RPC 2.0 envelope, around either version's payloads.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::proto_json::JsonStr;
use crate::{
    BySerde, Error, ErrorJson, ErrorKind, ObjectWriter, Operation, Request, Response,
    StreamResponse, Version, WriteJson, decode, v03,
};

/// A request's id, kept as it was written so that the reply repeats it exactly.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RequestId(Option<Box<RawValue>>);

/// A request whose envelope has been read, but not yet its parameters.
#[derive(Debug)]
pub struct RequestEnvelope<'a> {
    /// The id that the reply must repeat.
    pub id: RequestId,
    method: Cow<'a, str>,
    params: &'a str,
}

#[derive(Deserialize)]
struct EnvelopeFields<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl<'a> RequestEnvelope<'a> {
    /// Reads an envelope. An error comes with the id to answer it under.
    pub fn read(body: &'a [u8]) -> Result<Self, (RequestId, Error)> {
        let invalid = |why: &str| Error::new(ErrorKind::InvalidRequest, why);
        let not_an_object =
            || invalid("send one JSON-RPC request object; batches are not supported");
        let fields = match decode::<EnvelopeFields>(body) {
            Err(error) if error.kind() == ErrorKind::Parse => Err(error),
            // A derived reader would take an array's items for the fields, in their order.
            _ if body.iter().find(|byte| b"{[".contains(byte)) == Some(&b'[') => {
                Err(not_an_object())
            }
            Err(_) => Err(not_an_object()),
            Ok(fields) => Ok(fields),
        };
        let fields = fields.map_err(|error| (RequestId::default(), error))?;
        if fields.id.is_some_and(|id| id.get().starts_with(['{', '[', 't', 'f'])) {
            return Err((RequestId::default(), invalid("`id` must be a string, a number or null")));
        }
        let id = RequestId(fields.id.map(ToOwned::to_owned));
        if fields.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
            return Err((id, invalid("`jsonrpc` must be \"2.0\"")));
        }
        match fields.method.map(|method| serde_json::from_str(method.get())) {
            Some(Ok(JsonStr(method))) => {
                Ok(Self { id, method, params: fields.params.map_or("{}", RawValue::get) })
            }
            _ => Err((id, invalid("`method` must be a string"))),
        }
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Reads the parameters, for a method of another protocol than A2A.
    pub fn params<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        decode(self.params_object()?)
    }

    /// The operation that is called, and the version that its method's name belongs to.
    pub fn operation(&self) -> Result<(Operation, Version), Error> {
        Operation::from_method(&self.method).ok_or_else(|| {
            Error::new(ErrorKind::MethodNotFound, format!("there is no method {:?}", self.method))
        })
    }

    /// Reads the parameters.
    pub fn request(&self, operation: Operation, version: Version) -> Result<Request, Error> {
        match version {
            Version::V1_0 | Version::V1_1 => Request::decode(operation, self.params_object()?),
            Version::V0_3 => v03::read_request(operation, self.params_object()?),
        }
    }

    fn params_object(&self) -> Result<&'a [u8], Error> {
        let params = Some(self.params.as_bytes()).filter(|params| params.starts_with(b"{"));
        params.ok_or_else(|| Error::new(ErrorKind::InvalidParams, "`params` must be an object"))
    }
}

/// Writes the reply to a call that does not stream.
pub fn write_response(out: &mut Vec<u8>, id: &RequestId, response: Response, version: Version) {
    match version {
        Version::V1_0 | Version::V1_1 => write_reply(out, id, "result", &response),
        Version::V0_3 => write_reply(out, id, "result", &v03::JsonRpcPayload::from(response)),
    }
}

/// The `result` alone of the reply to a call, for replies that share it.
pub fn write_result(response: Response, version: Version) -> Vec<u8> {
    let mut out = Vec::new();
    match version {
        Version::V1_0 | Version::V1_1 => response.write_json(&mut out),
        Version::V0_3 => v03::JsonRpcPayload::from(response).write_json(&mut out),
    }
    out
}

/// What goes before and after a [result](write_result) in the reply to the call with this `id`.
pub fn around_result(id: &RequestId) -> (Vec<u8>, Vec<u8>) {
    let mut start = Vec::new();
    write_reply(&mut start, id, "result", &0_u8);
    start.truncate(start.len() - "0}".len());
    (start, b"}".into())
}

/// Writes one event of a stream. 0.3 marks the `last` one.
pub fn write_event(
    out: &mut Vec<u8>,
    id: &RequestId,
    event: StreamResponse,
    last: bool,
    version: Version,
) {
    match version {
        Version::V1_0 | Version::V1_1 => write_reply(out, id, "result", &event),
        Version::V0_3 => write_reply(out, id, "result", &v03::JsonRpcPayload::event(event, last)),
    }
}

/// Writes an error reply.
pub fn write_error(out: &mut Vec<u8>, id: &RequestId, error: &Error) {
    write_reply(out, id, "error", &BySerde(error.to_jsonrpc()));
}

/// Writes a reply whose `outcome`, which is "result" or "error", is `value`.
pub fn write_reply(
    out: &mut Vec<u8>,
    id: &RequestId,
    outcome: &'static str,
    value: &impl WriteJson,
) {
    ObjectWriter::write(out, |members| {
        members.add("jsonrpc", "2.0");
        members.add("id", &BySerde(id));
        members.add(outcome, value);
    });
}

/// Writes a client's call, or says that `version` has no such operation.
pub fn write_call(id: u64, request: &Request, version: Version) -> Result<Vec<u8>, Error> {
    let operation = request.operation();
    let method = operation.method(version).ok_or_else(|| {
        let message = format!("A2A {version} has no {} on JSON-RPC", operation.name());
        Error::new(ErrorKind::UnsupportedOperation, message)
    })?;
    let mut out = Vec::new();
    ObjectWriter::write(&mut out, |members| {
        members.add("jsonrpc", "2.0");
        members.add("id", &BySerde(id));
        members.add("method", method);
        match version {
            Version::V1_0 | Version::V1_1 => members.add("params", &BySerde(request)),
            Version::V0_3 => {
                members.add("params", &BySerde(v03::JsonRpcParams::from(request.clone())));
            }
        }
    });
    Ok(out)
}

/// A peer's reply, or one event of its stream.
#[derive(Debug, Deserialize)]
pub struct ResponseEnvelope<'a> {
    /// The payload, still to be read in the version that was called. It may be `null`.
    #[serde(borrow, default, deserialize_with = "present")]
    pub result: Option<&'a RawValue>,
    /// The error, for [`ErrorJson::from_peer`].
    pub error: Option<Value>,
}

/// Tells a `result` of `null` from one that is absent.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}
