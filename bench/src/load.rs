//! The load: blocking `SendMessage` calls over JSON-RPC, one at a time on each connection.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Makes `calls` calls, checks each reply, and returns how long each took.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(
    server: SocketAddr,
    connections: usize,
    calls: usize,
) -> anyhow::Result<Vec<Duration>> {
    let next = &Cell::new(0);
    let connection = async || {
        let mut stream = TcpStream::connect(server).await?;
        stream.set_nodelay(true)?;
        let (mut reply, mut latencies) = (Vec::with_capacity(4096), Vec::new());
        while next.get() < calls {
            let text = format!("hello {}", next.replace(next.get() + 1));
            let start = Instant::now();
            stream.write_all(request(server, &text).as_bytes()).await?;
            let body = read_body(&mut stream, &mut reply).await?;
            latencies.push(start.elapsed());
            check(body, &text)?;
        }
        Ok::<_, anyhow::Error>(latencies)
    };
    Ok(try_join_all((0..connections).map(|_| connection())).await?.concat())
}

fn request(server: SocketAddr, text: &str) -> String {
    let message =
        format!(r#"{{"messageId":"{text}","role":"ROLE_USER","parts":[{{"text":"{text}"}}]}}"#);
    let body = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"message":{message}}}}}"#
    );
    format!(
        "POST / HTTP/1.1\r\nhost: {server}\r\na2a-version: 1.0\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

async fn read_body<'a>(stream: &mut TcpStream, reply: &'a mut Vec<u8>) -> anyhow::Result<&'a [u8]> {
    reply.clear();
    loop {
        ensure!(stream.read_buf(reply).await? > 0, "the server closed a connection");
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(reply)? else { continue };
        let length =
            head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length: usize =
            str::from_utf8(length.context("a reply has no length")?.value)?.parse()?;
        if reply.len() >= start + length {
            return Ok(&reply[start..]);
        }
    }
}

/// The task must be completed, with this call's own text in its artifact and in its history.
fn check(body: &[u8], text: &str) -> anyhow::Result<()> {
    let count = |needle: &str| memmem::find_iter(body, needle).count();
    let right = count("\"TASK_STATE_COMPLETED\"") == 1
        && count("\"artifacts\"") == 1
        && count(&format!(r#""text":"{text}""#)) == 2;
    ensure!(right, "a wrong reply to {text:?}: {}", String::from_utf8_lossy(body));
    Ok(())
}
