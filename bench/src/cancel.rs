//! How long a cancel takes to stop work that runs on another replica.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::figures::{Figures, judge};
use crate::job::Job;
use crate::postgres::Postgres;
use crate::server::Server;
use crate::work::Work;
use crate::{Settings, json, load};

const TARGET_MILLIS: f64 = 100.0;
/// The longest wait before a cancel. A random one keeps cancels out of step with a replica's polls.
const JITTER: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(30);

struct Replica {
    server: Server,
    connection: json::Connection,
}

/// Both count from just before the cancel is sent.
struct Sample {
    stopped_millis: f64,
    replied_millis: f64,
}

/// Prints a table, and returns whether the target was met.
pub(crate) fn measure(settings: &Settings, postgres: &Postgres) -> anyhow::Result<bool> {
    println!(
        "\n{} cancels, each through the replica that does not run the task\n",
        settings.cancels
    );
    let samples = take_samples(settings, &postgres.empty_database()?)?;
    let stopped: Figures = samples.iter().map(|sample| sample.stopped_millis).collect();
    let replied: Figures = samples.iter().map(|sample| sample.replied_millis).collect();
    println!("| From sending the cancel until | Median | 99th percentile | Slowest |");
    println!("| --- | --- | --- | --- |");
    for (name, figures) in [("The command has ended", &stopped), ("The reply has come", &replied)] {
        let (median, p99, slowest) = (figures.median(), figures.p99(), figures.greatest());
        println!("| {name} | {median:.1} ms | {p99:.1} ms | {slowest:.1} ms |");
    }
    println!("\ncancel: The work stops after {:.1} ms at the median.", stopped.median());
    Ok(judge(&format!("Within {TARGET_MILLIS} ms"), stopped.median() <= TARGET_MILLIS))
}

#[tokio::main(flavor = "current_thread")]
async fn take_samples(settings: &Settings, database: &str) -> anyhow::Result<Vec<Sample>> {
    let watcher = TcpListener::bind("127.0.0.1:0").await?;
    let start = async || Replica::start(settings, database, watcher.local_addr()?).await;
    let (mut runner, mut other) = (start().await?, start().await?);
    let mut samples = Vec::new();
    for number in 0..settings.cancels.get() {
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
    async fn start(
        settings: &Settings,
        database: &str,
        watcher: SocketAddr,
    ) -> anyhow::Result<Self> {
        let this = std::env::current_exe()?.display().to_string();
        let job = format!("'{}' job {watcher}", this.replace('\'', r"'\''"));
        let arguments =
            ["serve", "--exec", &job, "--listen", "127.0.0.1:0", "--database", database];
        let server = Server::start(settings.core, &settings.scratch, &settings.duta, &arguments)?;
        let socket = load::connect(server.address).await?;
        Ok(Self { server, connection: json::Connection::open(socket, Work::Cancel)? })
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
