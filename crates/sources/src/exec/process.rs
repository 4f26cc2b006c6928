//! A child in a process group of its own, so that stopping it stops all that it started.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZero;
use std::process::ExitStatus;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::overload::{FairQueue, Share};
use duta_engine::telemetry::LogContext;
use duta_engine::{Owner, Turn};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::identity;
use super::program::Program;
use super::stderr::StderrTail;

/// Between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// Something that the command has started may keep stdout and stderr open. Once the command has
/// ended, stdout may be silent for this long, and the rest of stderr may take this long.
const LINGER: Duration = Duration::from_secs(1);

/// A child and all that it started, which are killed when this is dropped.
pub(crate) struct ProcessGroup {
    pub(crate) child: Child,
    /// `None` once the group is to be left alone.
    id: Option<Pid>,
}

impl ProcessGroup {
    pub(crate) fn of(child: Child) -> Self {
        Self { id: child.id().and_then(|id| Pid::from_raw(id.cast_signed())), child }
    }

    /// Starts `command` for `owner`. That blocks a thread until the program has been loaded, so it is
    /// done on a blocking one, for one caller after another.
    async fn spawn(mut command: Command, owner: &Owner) -> io::Result<Self> {
        static SPAWNS: LazyLock<FairQueue<Owner>> = LazyLock::new(|| {
            FairQueue::new(available_parallelism().map_or(1, NonZero::get), Share::AllIfAlone)
        });
        let ticket = SPAWNS.take(owner, 1).await;
        let spawned = tokio::task::spawn_blocking(move || {
            let _ticket = ticket;
            command.spawn().map(Self::of)
        });
        spawned.await?
    }

    /// Asks the group to end. Whatever is left of it after the grace, or after its leader, is killed.
    pub(crate) async fn stop(mut self) {
        self.signal(Signal::TERM);
        let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the group is already empty.
        let _ = self.id.map(|id| kill_process_group(id, signal));
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// A command that runs for one turn.
pub(super) struct CommandProcess {
    _stdin_writer: AbortOnDropHandle<io::Result<()>>,
    pub(super) group: ProcessGroup,
    stdout: ChildStdout,
    pub(super) stderr: StderrTail,
    stderr_reader: JoinHandle<()>,
}

impl CommandProcess {
    pub(super) async fn start(
        program: &Program,
        callers_own: &BTreeMap<String, String>,
        turn: &Turn,
        input: String,
    ) -> io::Result<Self> {
        let mut command = program.command();
        command
            .envs(callers_own)
            .env("DUTA_TASK_ID", turn.task_id())
            .envs(identity::variables(turn.caller().name(), turn.context_id(), turn.agent_name()))
            .env("DUTA_ACTORS", serde_json::Value::from(turn.caller().actors()).to_string())
            .env("TRACEPARENT", turn.traceparent())
            .envs(turn.tracestate().map(|state| ("TRACESTATE", state)));
        let mut group = ProcessGroup::spawn(command, turn.caller().owner()).await?;
        let child = &mut group.child;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let tail = StderrTail::default();
        let stderr_reader = tokio::spawn(LogContext::inherited(tail.clone().follow(stderr)));
        // A command need not read its input, so a failure to write it is no failure of the task.
        let stdin_writer = tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        let _stdin_writer = AbortOnDropHandle::new(stdin_writer);
        Ok(Self { _stdin_writer, group, stdout, stderr: tail, stderr_reader })
    }

    /// Waits a moment for the rest of the stderr of a command that has ended.
    pub(super) async fn finish_stderr(&mut self) {
        let _ = tokio::time::timeout(LINGER, &mut self.stderr_reader).await;
    }

    /// Reads from stdout, which ends with the command even if something that it started keeps it open.
    pub(super) async fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let ended = async {
            let _ = self.group.child.wait().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            read = self.stdout.read(bytes) => read,
            () = ended => Ok(0),
        }
    }

    /// Waits for the command to end by itself. Whatever it has started may then go on.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.group.child.wait().await?;
        self.group.id = None;
        Ok(status)
    }
}
