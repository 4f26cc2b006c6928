//! The stream of server reflection, which answers each request as it arrives.

use std::time::Duration;

use bytes::Bytes;
use duta_types::grpc::FrameDecoder;
use duta_types::grpc::reflection::Reflection;
use duta_types::{Error, Version};
use futures_util::stream::{self, StreamExt};

use super::reader::{MessageReader, UNAUTHENTICATED_LIMIT};
use super::response;
use crate::binding::{Exchange, RequestBody, Upload};
use crate::reply::Reply;

/// How many requests one stream may make. A tool needs a few for each service.
const MAX_REQUESTS: usize = 1000;

pub(super) fn serve(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    let reader = MessageReader::new(exchange.head, UNAUTHENTICATED_LIMIT)?;
    let reflection = Reflection::new(&exchange.state.versions);
    let idle_timeout = exchange.state.limits.body_timeout;
    let requests = RequestStream { frames: reader.frames(), reader, upload, idle_timeout };
    let responses = stream::unfold(requests, move |mut requests| async move {
        let request = requests.next().await.transpose()?;
        Some((request.and_then(|request| reflection.respond(&request)), requests))
    });
    Ok(response::streaming(responses.take(MAX_REQUESTS), Version::V1_0))
}

struct RequestStream<B: RequestBody> {
    upload: Upload<B>,
    reader: MessageReader,
    frames: FrameDecoder,
    idle_timeout: Duration,
}

impl<B: RequestBody> RequestStream<B> {
    /// A stream that stays idle is ended without an error, and tools then open another.
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let idle_timeout = self.idle_timeout;
        let reading = async {
            loop {
                if let Some(message) = self.reader.next(&mut self.frames)? {
                    return Ok(Some(message));
                }
                let Some(piece) = self.upload.next_piece().await else { return Ok(None) };
                self.frames.push(piece);
            }
        };
        tokio::time::timeout(idle_timeout, reading).await.unwrap_or(Ok(None))
    }
}
