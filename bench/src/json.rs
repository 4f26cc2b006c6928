//! A connection for the JSON bindings. It speaks as little HTTP as it can, to leave its core free.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use memchr::memmem;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::work::Work;

pub(crate) struct Connection {
    server: SocketAddr,
    socket: TcpStream,
    work: Work,
    reply: Vec<u8>,
}

impl Connection {
    pub(crate) fn open(socket: TcpStream, work: Work) -> anyhow::Result<Self> {
        Ok(Self { server: socket.peer_addr()?, socket, work, reply: Vec::with_capacity(4096) })
    }

    /// The task must be completed, with this call's own text in its artifact, and in its `history`.
    pub(crate) async fn send(&mut self, text: &str, history: bool) -> anyhow::Result<()> {
        let params = format!(
            r#"{{"message":{{"messageId":"{text}","role":"ROLE_USER","parts":[{{"text":"{text}"}}]}}}}"#
        );
        let request = match self.work {
            Work::Rest => self.post("/message:send", &params),
            work if work.streams() => self.request("SendStreamingMessage", &params),
            _ => self.request("SendMessage", &params),
        };
        self.socket.write_all(request.as_bytes()).await?;
        let artifact = if self.work.streams() { "\"artifactUpdate\"" } else { "\"artifacts\"" };
        let body = self.read_body().await?;
        let count = |needle: &str| memmem::find_iter(body, needle).count();
        let right = count("\"TASK_STATE_COMPLETED\"") == 1
            && count(artifact) == 1
            && count(&format!(r#""text":"{text}""#)) == 1 + usize::from(history);
        ensure!(right, "a wrong reply to {text:?}: {}", String::from_utf8_lossy(body));
        Ok(())
    }

    /// The result of a JSON-RPC method that does not stream.
    pub(crate) async fn call(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        let request = self.request(method, &params.to_string());
        self.socket.write_all(request.as_bytes()).await?;
        let mut reply: Value = serde_json::from_slice(self.read_body().await?)?;
        reply.get_mut("result").map(Value::take).with_context(|| format!("{method}: {reply}"))
    }

    /// What the admin listener answers at `path`.
    pub(crate) async fn get(&mut self, path: &str, token: &str) -> anyhow::Result<Value> {
        let host = self.server;
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {token}\r\n\r\n");
        self.socket.write_all(request.as_bytes()).await?;
        Ok(serde_json::from_slice(self.read_body().await?)?)
    }

    fn request(&self, method: &str, params: &str) -> String {
        self.post(
            "/",
            &format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#),
        )
    }

    fn post(&self, path: &str, body: &str) -> String {
        format!(
            "POST {path} HTTP/1.1\r\nhost: {}\r\na2a-version: 1.0\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n{body}",
            self.server,
            body.len()
        )
    }

    /// A body in chunks keeps their sizes. Neither server splits an event between two.
    async fn read_body(&mut self) -> anyhow::Result<&[u8]> {
        self.reply.clear();
        loop {
            ensure!(
                self.socket.read_buf(&mut self.reply).await? > 0,
                "the server closed a connection"
            );
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut head = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = head.parse(&self.reply)? else { continue };
            let whole =
                match head.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"))
                {
                    Some(length) => {
                        self.reply.len()
                            >= start + str::from_utf8(length.value)?.parse::<usize>()?
                    }
                    None => self.reply.ends_with(b"\r\n0\r\n\r\n"),
                };
            if whole {
                return Ok(&self.reply[start..]);
            }
        }
    }
}
