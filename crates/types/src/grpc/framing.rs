//! Frames: each message follows a byte that says whether it is compressed, and its length.

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;

use crate::protobuf::Type;
use crate::{Error, ErrorKind};

const PREFIX: usize = 5;

/// One message of a call.
#[derive(Debug)]
pub struct Frame {
    /// Whether it is in the call's `grpc-encoding`.
    pub compressed: bool,
    /// Its bytes.
    pub message: Bytes,
}

/// The frames of a body that arrives in pieces.
#[derive(Debug)]
pub struct Frames {
    unread: BytesMut,
    limit: usize,
}

impl Frames {
    /// For messages of at most `limit` bytes.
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

    /// The next frame, if all of it has come. One past the limit is refused by its stated length.
    pub fn pop(&mut self) -> Result<Option<Frame>, Error> {
        let Some(&[flag, a, b, c, d]) = self.unread.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if flag > 1 {
            return Err(Error::new(ErrorKind::Parse, "the body is not a gRPC frame"));
        }
        if length > self.limit {
            let message = format!("a message is larger than the limit of {} bytes", self.limit);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok((self.unread.len() - PREFIX >= length).then(|| {
            self.unread.advance(PREFIX);
            Frame { compressed: flag == 1, message: self.unread.split_to(length).freeze() }
        }))
    }

    /// Whether nothing is left, so that the body may end here.
    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }
}

/// The frame of a message of the type `of`, from its ProtoJSON.
pub fn write_frame(of: &'static Type, value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    frame(&mut out, |out| of.encode(value).map(|message| out.extend(message))).map(|()| out)
}

/// Appends a frame of what `write` appends, or else nothing.
pub(super) fn frame(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let start = out.len();
    out.extend([0; PREFIX]);
    let length = write(out).and_then(|()| {
        u32::try_from(out.len() - start - PREFIX)
            .map_err(|_| Error::new(ErrorKind::TooLarge, "a gRPC message holds less than 4 GiB"))
    });
    let length = length.inspect_err(|_| out.truncate(start))?;
    out[start + 1..start + PREFIX].copy_from_slice(&length.to_be_bytes());
    Ok(())
}
