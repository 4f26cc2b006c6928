//! Tells an agent when to emit the chunks of an artifact. The text of its message is the feed's address.

use std::ops::Range;

use futures_util::{Stream, StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(crate) struct Feed(TcpStream);

impl Feed {
    pub(crate) async fn accept(listener: &TcpListener) -> std::io::Result<Self> {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true).map(|()| Self(socket))
    }

    /// Has the agent emit so many chunks, as fast as it can. When this is dropped, its task ends.
    pub(crate) async fn emit(&mut self, chunks: u32) -> std::io::Result<()> {
        self.0.write_u32(chunks).await
    }
}

/// The numbers of the chunks that an agent is to emit, a burst at a time.
pub(crate) fn bursts(address: String) -> impl Stream<Item = Range<u32>> {
    stream::once(TcpStream::connect(address)).flat_map(|socket| {
        stream::unfold((socket.ok(), 0), async |(mut socket, first)| {
            let end = first + socket.as_mut()?.read_u32().await.ok()?;
            Some((first..end, (socket, end)))
        })
    })
}

pub(crate) fn chunk(number: u32) -> String {
    format!("chunk {number} of a long answer. ")
}
