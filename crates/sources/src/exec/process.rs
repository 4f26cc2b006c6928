//! A child in a process group of its own, so that stopping it stops all that it started.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use duta_engine::Turn;
use duta_engine::ext::SourceTurn;
use duta_engine::telemetry::LogContext;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout};
use tokio::task::JoinHandle;

use super::identity;
use super::program::{Program, log_stderr};

/// Between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// How long stdout may be silent, once the command has ended, before it counts as closed.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct CommandProcess {
    child: Child,
    stdout: ChildStdout,
    stdin_writer: JoinHandle<io::Result<()>>,
    /// `None` once the command has ended by itself.
    group: Option<Pid>,
}

impl CommandProcess {
    pub(super) fn start(program: &Program, turn: &Turn, input: String) -> io::Result<Self> {
        let mut child = program
            .command()
            .env("DUTA_TASK_ID", turn.task_id())
            .envs(identity::variables(turn.caller().name(), turn.context_id(), turn.agent_name()))
            .env("DUTA_ACTORS", serde_json::Value::from(turn.caller().actors()).to_string())
            .env("TRACEPARENT", turn.traceparent())
            .envs(turn.tracestate().map(|state| ("TRACESTATE", state)))
            .spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        tokio::spawn(LogContext::inherited(log_stderr(stderr)));
        // A command need not read its input, so a failure to write it is no failure of the task.
        let stdin_writer = tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        Ok(Self { child, stdout, stdin_writer, group })
    }

    /// Reads from stdout, which ends with the command even if something that it started keeps it open.
    pub(super) async fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let ended = async {
            let _ = self.child.wait().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            read = self.stdout.read(bytes) => read,
            () = ended => Ok(0),
        }
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await?;
        self.group = None;
        Ok(status)
    }

    /// Asks the group to end. Whatever is left of it after the grace, or after its leader, is killed.
    pub(super) async fn stop(mut self) {
        self.signal(Signal::TERM);
        let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            // It fails only if the group is already empty.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for CommandProcess {
    fn drop(&mut self) {
        self.stdin_writer.abort();
        self.signal(Signal::KILL);
    }
}
