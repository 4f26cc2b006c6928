//! gRPC's frames. Each message follows a byte that says whether it is compressed, and its length.

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;

use crate::{Error, ErrorKind};

const PREFIX_BYTES: usize = 5;

/// One message of a call.
#[derive(Debug)]
pub struct GrpcFrame {
    /// Whether the message is compressed with the call's `grpc-encoding`.
    pub compressed: bool,
    /// Its bytes.
    pub message: Bytes,
}

/// Finds the frames of a body that arrives in pieces.
#[derive(Debug)]
pub struct FrameDecoder {
    unread: BytesMut,
    limit: usize,
}

impl FrameDecoder {
    /// Makes a decoder for messages of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { unread: BytesMut::new(), limit }
    }

    /// Adds the next piece of the body.
    pub fn push(&mut self, piece: Bytes) {
        match self.unread.is_empty() {
            true => self.unread = piece.into(),
            false => self.unread.extend_from_slice(&piece),
        }
    }

    /// Takes the next frame, if all of it has arrived. A frame that is too large is refused as soon
    /// as its length is known.
    pub fn pop(&mut self) -> Result<Option<GrpcFrame>, Error> {
        let Some(&[flag, a, b, c, d]) = self.unread.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if flag > 1 {
            return Err(Error::new(ErrorKind::Parse, "the body is not a gRPC frame"));
        }
        if length > self.limit {
            let message = format!("a message is larger than the limit of {} bytes", self.limit);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok((self.unread.len() - PREFIX_BYTES >= length).then(|| {
            self.unread.advance(PREFIX_BYTES);
            GrpcFrame { compressed: flag == 1, message: self.unread.split_to(length).freeze() }
        }))
    }

    /// Whether nothing is left, so that the body may end here.
    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }
}

/// Appends the frame of `message`.
pub(crate) fn write_frame(out: &mut Vec<u8>, message: &impl Message) -> Result<(), Error> {
    // `encode` would add up the length a second time.
    write_prefix(out, message.encoded_len()).map(|()| message.encode_raw(out))
}

/// Appends the frame of a message that is already encoded.
pub(crate) fn write_encoded_frame(out: &mut Vec<u8>, message: &[u8]) -> Result<(), Error> {
    write_prefix(out, message.len()).map(|()| out.extend_from_slice(message))
}

fn write_prefix(out: &mut Vec<u8>, length: usize) -> Result<(), Error> {
    let too_large = |_| Error::new(ErrorKind::TooLarge, "a gRPC message holds less than 4 GiB");
    let [a, b, c, d] = u32::try_from(length).map_err(too_large)?.to_be_bytes();
    out.reserve(PREFIX_BYTES + length);
    out.extend([0, a, b, c, d]);
    Ok(())
}
