//! A command that runs until it is stopped, and the watch on it.
//!
//! It holds a connection to the watcher, which the kernel closes when the process ends. So its end
//! is seen on the watcher's own clock, and does not rest on anything that Duta says.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;

use anyhow::ensure;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::process::Process;

/// Says who runs it and for which task, and then waits. It does not outlive the watcher.
pub(crate) fn run(watcher: SocketAddr) -> anyhow::Result<()> {
    let line = greeting(std::os::unix::process::parent_id(), &std::env::var("DUTA_TASK_ID")?);
    let mut socket = std::net::TcpStream::connect(watcher)?;
    socket.write_all(line.as_bytes())?;
    socket.read_to_end(&mut Vec::new())?;
    Ok(())
}

fn greeting(runner: u32, task: &str) -> String {
    format!("process {runner} runs task {task}\n")
}

pub(crate) struct Job(TcpStream);

impl Job {
    /// Waits for the next job to start, which must be that of this task on this replica.
    pub(crate) async fn started(
        watcher: &TcpListener,
        runner: Process,
        task: &str,
    ) -> anyhow::Result<Self> {
        let (mut socket, mut line) = (watcher.accept().await?.0, String::new());
        BufReader::new(&mut socket).read_line(&mut line).await?;
        let expected = greeting(runner.0, task);
        ensure!(line == expected, "a job said {line:?} and not {expected:?}");
        Ok(Self(socket))
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub(crate) async fn ended(mut self) -> std::io::Result<()> {
        self.0.read_to_end(&mut Vec::new()).await.map(drop)
    }
}
