//! Reads a request's messages from their frames, and decompresses them within their limit.

use std::io::Read;

use bytes::Bytes;
use duta_engine::overload::offload_if_large;
use duta_types::grpc::{FrameDecoder, GrpcFrame};
use duta_types::{Error, ErrorKind};
use flate2::read::MultiGzDecoder;
use http::request::Parts;

use crate::binding::upload::BodyLimit;
use crate::binding::{RequestBody, Upload, header};

/// Health and reflection are open to anyone, and their requests hold only names.
pub(super) const UNAUTHENTICATED_LIMIT: BodyLimit = BodyLimit { bytes: 4 << 10, key: None };

/// The most that deflate can shrink anything by.
const MAX_GZIP_RATIO: usize = 1032;

/// How the messages of one request are to be read.
#[derive(Clone, Copy)]
pub(super) struct MessageReader {
    gzip: bool,
    limit: BodyLimit,
}

impl MessageReader {
    pub(super) fn new(head: &Parts, limit: BodyLimit) -> Result<Self, Error> {
        match header(head, "grpc-encoding").as_deref() {
            None | Some("identity") => Ok(Self { gzip: false, limit }),
            Some("gzip") => Ok(Self { gzip: true, limit }),
            // gRPC asks for UNIMPLEMENTED here, which is this kind's code.
            Some(other) => Err(Error::new(
                ErrorKind::MethodNotFound,
                format!("the grpc-encoding {other:?} is not supported; use gzip or identity"),
            )),
        }
    }

    /// Reads the message of a request that must have exactly one.
    pub(super) async fn single(
        self,
        upload: Upload<impl RequestBody>,
        timeout: std::time::Duration,
    ) -> Result<Bytes, Error> {
        let (mut frames, memory) = (self.frames(), upload.memory().cloned());
        let body = upload.read(self.limit, timeout).await?;
        if let Some(memory) = memory.filter(|_| self.gzip) {
            let inflated = body.len().saturating_mul(MAX_GZIP_RATIO).min(self.limit.bytes);
            memory.try_cover(inflated).await?;
            offload_if_large(inflated).await;
        }
        frames.push(body);
        let message = self.next(&mut frames)?.filter(|_| frames.is_empty());
        message.ok_or_else(|| {
            Error::new(ErrorKind::InvalidRequest, "this method takes exactly one whole message")
        })
    }

    pub(super) fn frames(self) -> FrameDecoder {
        FrameDecoder::new(self.limit.bytes)
    }

    /// Takes the next message, if all of it has arrived.
    pub(super) fn next(self, frames: &mut FrameDecoder) -> Result<Option<Bytes>, Error> {
        match frames.pop() {
            Ok(Some(GrpcFrame { compressed: true, message })) => self.inflate(&message).map(Some),
            Ok(frame) => Ok(frame.map(|frame| frame.message)),
            Err(error) if error.kind() == ErrorKind::TooLarge => Err(self.limit.exceeded()),
            Err(error) => Err(error),
        }
    }

    fn inflate(self, compressed: &[u8]) -> Result<Bytes, Error> {
        let invalid = |why| Error::new(ErrorKind::Parse, format!("the compressed message {why}"));
        if !self.gzip {
            return Err(invalid("comes with no grpc-encoding"));
        }
        let mut message = Vec::new();
        let bound = (self.limit.bytes as u64).saturating_add(1);
        let length = MultiGzDecoder::new(compressed).take(bound).read_to_end(&mut message);
        match length.map_err(|_| invalid("is not valid gzip"))? > self.limit.bytes {
            true => Err(self.limit.exceeded()),
            false => Ok(message.into()),
        }
    }
}
