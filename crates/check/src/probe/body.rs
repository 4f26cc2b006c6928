//! Reads a reply's body, on any binding, as a sequence of JSON texts.

use bytes::Bytes;
use duta_client::raw::RawInterface;
use duta_net::{FrameStream, Response};
use duta_types::grpc::{FrameDecoder, Rpc};
use duta_types::{Operation, Version};
use futures_util::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};
use http::HeaderMap;

use super::MAX_BYTES;

pub(super) enum BodyItem {
    Json(Bytes),
    /// The fields that end a gRPC call.
    Trailers(HeaderMap),
}

pub(super) type BodyItems<'a> = LocalBoxStream<'a, Result<BodyItem, String>>;

pub(super) fn whole(response: Response) -> BodyItems<'static> {
    let body = stream::once(response.bytes(MAX_BYTES));
    body.map_ok(BodyItem::Json).map_err(|error| error.to_string()).boxed_local()
}

pub(super) fn events(raw: &RawInterface, response: Response) -> BodyItems<'_> {
    let events = stream::once(raw.events(response)).try_flatten();
    events
        .map_ok(|event| BodyItem::Json(event.data))
        .map_err(|error| error.to_string())
        .boxed_local()
}

pub(super) fn grpc(rpc: Rpc, response: Response) -> BodyItems<'static> {
    if response.headers().contains_key("grpc-status") {
        return stream::iter([Ok(BodyItem::Trailers(response.headers().clone()))]).boxed_local();
    }
    let state = Some((response.frames(), FrameDecoder::new(MAX_BYTES)));
    let items = stream::try_unfold(state, move |state| async move {
        let Some((mut body, mut frames)) = state else { return Ok(None) };
        let item = next(rpc, &mut body, &mut frames).await?;
        let state = matches!(item, BodyItem::Json(_)).then_some((body, frames));
        Ok(Some((item, state)))
    });
    items.boxed_local()
}

async fn next(
    rpc: Rpc,
    body: &mut FrameStream,
    frames: &mut FrameDecoder,
) -> Result<BodyItem, String> {
    loop {
        if let Some(frame) = frames.pop().map_err(|why| why.to_string())? {
            let json = rpc.response_json(&frame.message).map_err(|why| why.to_string())?;
            return Ok(BodyItem::Json(json.into()));
        }
        let frame = body.try_next().await.map_err(|why| why.to_string())?;
        match frame.ok_or("the call ended with no gRPC status")?.into_data() {
            Ok(data) => frames.push(data),
            Err(trailers) => {
                return Ok(BodyItem::Trailers(trailers.into_trailers().unwrap_or_default()));
            }
        }
    }
}

/// The JSON of a framed request, for a person to read.
pub(super) fn grpc_request(operation: Operation, version: Version, body: &Bytes) -> Vec<u8> {
    let mut frames = FrameDecoder::new(MAX_BYTES);
    frames.push(body.clone());
    let mut json =
        || Rpc::of(operation, version).ok()?.request_json(&frames.pop().ok()??.message).ok();
    json().unwrap_or_default()
}
