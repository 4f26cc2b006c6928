//! How long a cancel takes to stop work that runs on another replica.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::Bench;
use crate::figures::{Figures, heading};
use crate::load::Connection;
use crate::mock::job::Job;
use crate::score::Target::AtMost;
use crate::server::Server;

/// The longest wait before a cancel. A random one keeps cancels out of step with a replica's polls.
const JITTER: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(30);

struct Replica {
    server: Server,
    connection: Connection,
}

/// Both count from just before the cancel is sent.
struct Sample {
    stopped_millis: f64,
    replied_millis: f64,
}

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let samples = take_samples(bench, &bench.postgres()?.empty_database()?)?;
    let stopped: Figures = samples.iter().map(|sample| sample.stopped_millis).collect();
    let replied: Figures = samples.iter().map(|sample| sample.replied_millis).collect();
    let columns = ["From sending the cancel until", "Median", "99th percentile", "Slowest"];
    heading("A cancel through another replica", &columns);
    for (name, figures) in [("The command has ended", &stopped), ("The reply has come", &replied)] {
        let (median, p99, slowest) = (figures.median(), figures.p99(), figures.greatest());
        println!("| {name} | {median:.1} ms | {p99:.1} ms | {slowest:.1} ms |");
    }
    bench.scores.judge(
        "A cancel through another replica: median ms",
        stopped.median(),
        AtMost(100.0),
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn take_samples(bench: &Bench, database: &str) -> anyhow::Result<Vec<Sample>> {
    let watcher = TcpListener::bind("127.0.0.1:0").await?;
    let start = async || Replica::start(bench, database, watcher.local_addr()?).await;
    let (mut runner, mut other) = (start().await?, start().await?);
    let mut samples = Vec::new();
    for number in 0..bench.settings.cancels.get() {
        let sample = timeout(PATIENCE, sample(number, &watcher, &mut runner, &mut other)).await;
        samples.push(sample.with_context(|| {
            format!("task {number} was not started, stopped and canceled within {PATIENCE:?}")
        })??);
        std::mem::swap(&mut runner, &mut other);
    }
    Ok(samples)
}

async fn sample(
    number: usize,
    watcher: &TcpListener,
    runner: &mut Replica,
    other: &mut Replica,
) -> anyhow::Result<Sample> {
    let task = runner.send(&format!("job {number}")).await?;
    let job = Job::started(watcher, runner.server.process(), &task).await?;
    sleep(JITTER.mul_f64(fastrand::f64())).await;
    ensure!(job.is_running(), "the command of task {task} ended before its cancel");

    let start = Instant::now();
    let millis = |()| start.elapsed().as_secs_f64() * 1e3;
    let (replied_millis, stopped_millis) =
        tokio::try_join!(async { other.cancel(&task).await.map(millis) }, async {
            Ok(job.ended().await.map(millis)?)
        },)?;
    Ok(Sample { stopped_millis, replied_millis })
}

impl Replica {
    async fn start(bench: &Bench, database: &str, watcher: SocketAddr) -> anyhow::Result<Self> {
        let job = json!([std::env::current_exe()?, "job", watcher]);
        let config = format!("database = '{database}'\nagents.job.sources = [{{ exec = {job} }}]");
        let server = bench.duta(&config)?;
        Ok(Self { connection: Connection::open(server.address).await?, server })
    }

    /// Starts a task, and returns its id.
    async fn send(&mut self, text: &str) -> anyhow::Result<String> {
        let params = json!({
            "message": { "messageId": text, "role": "ROLE_USER", "parts": [{ "text": text }] },
            "configuration": { "returnImmediately": true },
        });
        let result = self.connection.call("SendMessage", params).await?;
        let id = result["task"]["id"].as_str();
        Ok(id.with_context(|| format!("no task for {text:?}: {result}"))?.to_owned())
    }

    async fn cancel(&mut self, id: &str) -> anyhow::Result<()> {
        let task = self.connection.call("CancelTask", json!({ "id": id })).await?;
        let right = task["id"] == id && task["status"]["state"] == "TASK_STATE_CANCELED";
        ensure!(right, "a wrong reply to the cancel of {id}: {task}");
        Ok(())
    }
}
