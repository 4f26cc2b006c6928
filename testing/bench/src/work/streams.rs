//! Streams of one task: many chunks, many subscribers, and many that wait.
//!
//! The SDK's agent makes its chunks in its own process. Duta gets them from an upstream, and so
//! must read each from the network before it stores and sends it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use memchr::memmem;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::Bench;
use crate::figures::{Figures, heading, interleave};
use crate::load::{Connection, Request};
use crate::mock::feed::{self, Feed};
use crate::peer::SDK;
use crate::process::Process;
use crate::score::Target::AtMost;
use crate::server::Server;

const IDLE_STREAMS: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(300);

/// Each burst is emitted once every reader has had the one before.
struct Shape {
    name: &'static str,
    readers: usize,
    bursts: u32,
    chunks: u32,
}

const SHAPES: [Shape; 3] = [
    Shape { name: "10,000 chunks", readers: 1, bursts: 1, chunks: 10_000 },
    // Half of what the SDK can hold for a subscriber.
    Shape { name: "1,000 subscribers, 16 events at once", readers: 1000, bursts: 10, chunks: 16 },
    Shape { name: "1,000 subscribers, an event at a time", readers: 1000, bursts: 50, chunks: 1 },
];

struct Reader {
    connection: Connection,
    /// The number of the chunk that must come next.
    next: u32,
}

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let config = format!("limits.max_streams = {}\n{}", 2 * IDLE_STREAMS, bench.mocks.fed_agent());
    let sides: [&dyn Fn() -> anyhow::Result<Server>; 2] =
        [&|| bench.duta(&config), &|| bench.peer(&["sdk", "--streams"])];
    let compare = |name: &str, rounds, figure: &dyn Fn(Server) -> anyhow::Result<f64>| {
        let mut figures = interleave(rounds, &sides, |start| figure(start()?))?;
        let [duta, sdk] = [0, 1].map(|at| Figures::from_iter(std::mem::take(&mut figures[at])));
        println!("| {name} | {duta} | {sdk} |");
        anyhow::Ok([duta.median(), sdk.median()])
    };
    let rounds = bench.settings.rounds.get().min(5);

    heading("Streams of one task", &["Work", "Duta, median (range)", "SDK"]);
    for shape in &SHAPES {
        let name = format!("{}: events per second", shape.name);
        let [duta, sdk] = compare(&name, rounds, &|server| rate(server.address, shape))?;
        bench.scores.compare(shape.name, duta, (SDK, sdk), Some(2.0));
    }
    let name = "10,000 idle streams: KiB for each";
    let [duta, sdk] = compare(name, rounds, &|server| idle_kib(server.address, server.process()))?;
    bench.scores.judge("10,000 idle streams: memory ÷ the SDK", duta / sdk, AtMost(0.5));
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn rate(server: SocketAddr, shape: &Shape) -> anyhow::Result<f64> {
    let (mut feed, task, first) = start(server).await?;
    let mut readers = subscribe(server, &task, shape.readers - 1).await?;
    readers.push(first);
    let start = Instant::now();
    for _ in 0..shape.bursts {
        burst(&mut feed, &mut readers, shape.chunks).await?;
    }
    let events = f64::from(shape.bursts * shape.chunks) * readers.len() as f64;
    Ok(events / start.elapsed().as_secs_f64())
}

#[tokio::main(flavor = "current_thread")]
async fn idle_kib(server: SocketAddr, process: Process) -> anyhow::Result<f64> {
    let (mut feed, task, _first) = start(server).await?;
    let before = process.memory()?;
    let mut readers = subscribe(server, &task, IDLE_STREAMS).await?;
    let after = process.memory()?;
    // It shows that all were open.
    burst(&mut feed, &mut readers, 1).await?;
    Ok((after - before) * 1024.0 / IDLE_STREAMS as f64)
}

/// Starts a task, and returns its feed, its id and its sender's stream.
async fn start(server: SocketAddr) -> anyhow::Result<(Feed, String, Reader)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let parts = json!([{ "text": listener.local_addr()?.to_string() }]);
    let params =
        json!({ "message": { "messageId": "call @", "role": "ROLE_USER", "parts": parts } });
    let (reader, task) = Reader::open(server, "SendStreamingMessage", params).await?;
    Ok((timeout(PATIENCE, Feed::accept(&listener)).await??, task, reader))
}

async fn subscribe(server: SocketAddr, task: &str, count: usize) -> anyhow::Result<Vec<Reader>> {
    let mut readers = Vec::new();
    for _ in 0..count {
        readers.push(Reader::open(server, "SubscribeToTask", json!({ "id": task })).await?.0);
    }
    Ok(readers)
}

async fn burst(feed: &mut Feed, readers: &mut [Reader], chunks: u32) -> anyhow::Result<()> {
    feed.emit(chunks).await?;
    let reading = try_join_all(readers.iter_mut().map(|reader| reader.read(chunks)));
    timeout(PATIENCE, reading).await?.map(drop)
}

impl Reader {
    /// Returns once the task has come, with its id.
    async fn open(
        server: SocketAddr,
        method: &str,
        params: Value,
    ) -> anyhow::Result<(Self, String)> {
        let (mut connection, mut first) = (Connection::open(server).await?, Value::Null);
        connection.begin(&Request::rpc("/", method, [params.to_string()])).await?;
        let reading = connection.events_until(|event| {
            let data = memmem::find(event, b"data:").context("an event with no data")?;
            first = serde_json::from_slice(&event[data + 5..])?;
            Ok(true)
        });
        timeout(PATIENCE, reading).await??;
        let id =
            first["result"]["task"]["id"].as_str().with_context(|| format!("no task: {first}"))?;
        Ok((Self { connection, next: 0 }, id.to_owned()))
    }

    /// The next chunks must all come, in order.
    async fn read(&mut self, chunks: u32) -> anyhow::Result<()> {
        let end = self.next + chunks;
        let reading = self.connection.events_until(|event| {
            let has = |text: &str| memmem::find(event, text.as_bytes()).is_some();
            if has(&feed::chunk(self.next)) {
                self.next += 1;
            } else {
                let event = String::from_utf8_lossy(event);
                ensure!(has("TASK_STATE_WORKING"), "in place of chunk {} came {event}", self.next);
            }
            Ok(self.next == end)
        });
        reading.await
    }
}
