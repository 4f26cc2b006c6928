//! A connection in HTTP/1. It speaks as little of it as it can, to leave its core free.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use memchr::memmem;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Request, connect, new_number};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Connection {
    server: SocketAddr,
    socket: TcpStream,
    unread: Vec<u8>,
    /// Whether the last reply left it unfit for another request.
    is_spent: bool,
}

pub(crate) struct Reply<'a> {
    pub(crate) status: u16,
    is_right: bool,
    body: &'a [u8],
}

impl Connection {
    pub(crate) async fn open(server: SocketAddr) -> anyhow::Result<Self> {
        let socket = connect(server).await?;
        Ok(Self { server, socket, unread: Vec::with_capacity(4096), is_spent: false })
    }

    pub(crate) async fn send(&mut self, request: &Request) -> anyhow::Result<Reply<'_>> {
        let number = self.begin(request).await?;
        let (status, body) = self.read_reply().await?;
        Ok(Reply { status, is_right: request.is_answered_by(body, number), body })
    }

    /// The same, to a server that may answer before it has read the whole request.
    pub(super) async fn offer(&mut self, request: &Request) -> anyhow::Result<Reply<'_>> {
        let (number, mut first_byte) = (new_number(), [0]);
        let text = request.write(self.server, number);
        self.unread.clear();
        let (mut reader, mut writer) = self.socket.split();
        self.is_spent = tokio::select! {
            biased;
            written = writer.write_all(text.as_bytes()) => written.is_err(),
            _ = reader.peek(&mut first_byte) => true,
        };
        drop(text);
        let (status, body) = self.read_reply().await?;
        Ok(Reply { status, is_right: request.is_answered_by(body, number), body })
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent
    }

    pub(crate) async fn json(&mut self, request: &Request) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(self.send(request).await?.checked()?)?)
    }

    /// The result of a JSON-RPC method that does not stream.
    pub(crate) async fn call(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        let mut reply = self.json(&Request::rpc("/", method, [params.to_string()])).await?;
        reply.get_mut("result").map(Value::take).with_context(|| format!("{method}: {reply}"))
    }

    /// Sends a request whose reply is left to be read, and returns its number.
    pub(crate) async fn begin(&mut self, request: &Request) -> anyhow::Result<usize> {
        let number = new_number();
        self.unread.clear();
        self.socket.write_all(request.write(self.server, number).as_bytes()).await?;
        Ok(number)
    }

    /// Shows each server-sent event to `reader`, until that returns true.
    pub(crate) async fn events_until(
        &mut self,
        mut reader: impl FnMut(&[u8]) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        loop {
            let (mut start, mut is_done) = (0, false);
            while !is_done && let Some(length) = memmem::find(&self.unread[start..], b"\n\n") {
                is_done = reader(&self.unread[start..start + length])?;
                start += length + 2;
            }
            self.unread.drain(..start);
            if is_done {
                return Ok(());
            }
            self.read_more().await?;
        }
    }

    /// A body in chunks keeps their sizes. No server here splits an event between two.
    async fn read_reply(&mut self) -> anyhow::Result<(u16, &[u8])> {
        loop {
            self.read_more().await?;
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut head = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = head.parse(&self.unread)? else { continue };
            let header = |name| head.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            let is_whole = match header("content-length") {
                Some(length) => {
                    self.unread.len() >= start + str::from_utf8(length.value)?.parse::<usize>()?
                }
                None => self.unread.ends_with(b"\r\n0\r\n\r\n"),
            };
            if is_whole {
                self.is_spent |= header("connection").is_some_and(|it| it.value == b"close");
                return Ok((head.code.unwrap_or_default(), &self.unread[start..]));
            }
        }
    }

    async fn read_more(&mut self) -> anyhow::Result<()> {
        self.unread.reserve(2048);
        let read = self.socket.read_buf(&mut self.unread).await?;
        ensure!(
            read > 0,
            "a connection closed after {:.500}",
            String::from_utf8_lossy(&self.unread)
        );
        Ok(())
    }
}

impl<'a> Reply<'a> {
    /// Its body, if it is all that its request expects.
    pub(crate) fn checked(self) -> anyhow::Result<&'a [u8]> {
        let Self { status, is_right, body } = self;
        let text = || String::from_utf8_lossy(body);
        ensure!(status == 200 && is_right, "a wrong reply, with status {status}: {:.2000}", text());
        Ok(body)
    }
}

/// Makes one call on a connection of its own, and returns the reply.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn ask(server: SocketAddr, request: &Request) -> anyhow::Result<Value> {
    let call = async { Connection::open(server).await?.json(request).await };
    tokio::time::timeout(PATIENCE, call).await.context("a call had no answer")?
}

/// The same for a send, and returns the id of its task.
pub(crate) fn new_task(server: SocketAddr, request: &Request) -> anyhow::Result<String> {
    let reply = ask(server, request)?;
    Ok(reply["result"]["task"]["id"].as_str().context("a send made no task")?.to_owned())
}
