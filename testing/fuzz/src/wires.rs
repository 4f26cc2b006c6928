//! Requests, responses and events on all six wires. What is read can be written, and read again.

use std::fmt::Debug;

use duta_types::grpc::{self, FrameDecoder, Rpc};
use duta_types::jsonrpc::{self, RequestEnvelope};
use duta_types::{AgentCard, Error, Operation, ProtoJson, Request, Version, v03};

const OPERATIONS: [Operation; 8] = [
    Operation::SendMessage,
    Operation::GetTask,
    Operation::ListTasks,
    Operation::CancelTask,
    Operation::CreatePushConfig,
    Operation::ListPushConfigs,
    Operation::GetExtendedAgentCard,
    Operation::SubscribeToTask,
];
/// A gRPC frame's flag and length.
const FRAME_HEAD: usize = 5;

/// The first byte picks the operation and the version.
pub fn fuzz(bytes: &[u8]) {
    let Some((&choice, body)) = bytes.split_first() else { return };
    let operation = OPERATIONS[usize::from(choice % 8)];
    let version = if choice & 8 == 0 { Version::V1_0 } else { Version::V0_3 };
    let json = ProtoJson(version);
    settles(body, |it| json.read_request(operation, it), |it| json.write_request(it));
    settles(body, |it| json.read_response(operation, it), |it| Ok(json.write_response(it)));
    let event = |event| filled(|out| json.write_event(out, event, false));
    settles(body, |it| json.read_event(it), |it| Ok(event(it)));
    settles(body, read_call, |(request, version)| jsonrpc::write_call(1, &request, version));
    if let Ok(rpc) = Rpc::of(operation, version) {
        settles(body, |it| rpc.read_request(it), |it| unframed(|out| rpc.write_request(out, it)));
        if operation == Operation::SubscribeToTask {
            let write = |event| unframed(|out| rpc.write_event(out, event, false));
            settles(body, |it| rpc.read_event(it), write);
        } else {
            let write = |response| unframed(|out| rpc.write_response(out, response));
            settles(body, |it| rpc.read_response(it), write);
        }
    }
    let _ = (v03::read_response(operation, body), v03::read_result(body));
    let _ = duta_types::decode_reply::<AgentCard>(body).map(|card| v03::card_for_both(&card));
    let _ =
        grpc::read_status(operation, |name| Some(if name == "grpc-status" { b"3" } else { body }));
    let mut frames = FrameDecoder::new(1024);
    frames.push(body.to_vec().into());
    while let Ok(Some(_)) = frames.pop() {}
}

/// The first writing may drop what its wire cannot carry, but a second changes nothing.
fn settles<T: Debug>(
    bytes: &[u8],
    read: impl Fn(&[u8]) -> Result<T, Error>,
    write: impl Fn(T) -> Result<Vec<u8>, Error>,
) {
    let Ok(first) = read(bytes).and_then(&write) else { return };
    let shown = String::from_utf8_lossy(&first);
    let second = read(&first).and_then(&write).unwrap_or_else(|why| panic!("{why}: {shown:?}"));
    assert_eq!(shown, String::from_utf8_lossy(&second));
}

fn read_call(body: &[u8]) -> Result<(Request, Version), Error> {
    let call = RequestEnvelope::read(body).map_err(|(_, error)| error)?;
    let (operation, version) = call.operation()?;
    Ok((call.request(operation, version)?, version))
}

fn filled(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

fn unframed(write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>) -> Result<Vec<u8>, Error> {
    let mut frame = Vec::new();
    write(&mut frame).map(|()| frame.split_off(FRAME_HEAD))
}
