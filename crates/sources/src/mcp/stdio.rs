//! A server that is a child process, with a message on each line of its stdin and stdout.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use duta_types::clip;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::inbox::Inbox;
use super::{Fault, message};
use crate::exec::{Program, log};

/// From closing stdin to `SIGTERM`, and from that to `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// How long the end of stdout and the end of the process may be apart.
const LINGER: Duration = Duration::from_secs(1);
const MAX_JUNK_LINES: usize = 1000;
const MAX_UNWRITTEN: usize = 4096;

pub(super) struct Pipes {
    outgoing: mpsc::Sender<Vec<u8>>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
    /// The bytes read since the last request or answer.
    spent: Arc<AtomicUsize>,
}

pub(super) fn start(
    program: &Program,
    variables: Vec<(&str, String)>,
    name: String,
    limit: usize,
    inbox: Arc<Inbox>,
) -> Result<Pipes, Fault> {
    let child = program.command().envs(variables).spawn();
    let mut child = child.map_err(|error| Fault::Unstartable(error.to_string()))?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let group = Group { id: child.id().and_then(|id| Pid::from_raw(id.cast_signed())), child };
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { return Err(Fault::Broken) };
    let ((outgoing, unwritten), (read, incoming)) =
        (mpsc::channel(MAX_UNWRITTEN), mpsc::channel(4));
    let (spent, span) = (Arc::default(), tracing::error_span!("mcp", server = %name));
    let reader = Reader { messages: read, inbox, spent: Arc::clone(&spent), limit };
    let writing = AbortOnDropHandle::new(tokio::spawn(write(stdin, unwritten)));
    tokio::spawn(log(stderr).instrument(span.clone()));
    tokio::spawn(reader.attend(group, stdout, writing).instrument(span));
    Ok(Pipes { outgoing, incoming, spent })
}

impl Transport<RoleClient> for Pipes {
    type Error = Fault;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        self.spent.store(0, Ordering::Relaxed);
        let mut line = message::write(&message).into_bytes();
        line.push(b'\n');
        // Queued here and not in the future, so that a cancel cannot overtake its request.
        ready(match self.outgoing.try_send(line) {
            Err(mpsc::error::TrySendError::Full(_)) => Err(Fault::Silent),
            // The reader says why a child has gone.
            Ok(()) | Err(mpsc::error::TrySendError::Closed(_)) => Ok(()),
        })
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.incoming.close();
        Ok(())
    }
}

async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

struct Reader {
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    inbox: Arc<Inbox>,
    spent: Arc<AtomicUsize>,
    limit: usize,
}

impl Reader {
    /// Reads until the child fails or is no longer wanted, and then ends it.
    async fn attend(self, mut group: Group, stdout: ChildStdout, writing: AbortOnDropHandle<()>) {
        let ended = async {
            let _ = group.child.wait().await;
            sleep(LINGER).await;
        };
        let fault = tokio::select! {
            fault = self.read(stdout) => fault,
            () = ended => Fault::Broken,
            () = self.messages.closed() => Fault::Broken,
        };
        if matches!(fault, Fault::Broken)
            && !self.messages.is_closed()
            && let Ok(Ok(status)) = timeout(LINGER, group.child.wait()).await
        {
            self.inbox.end(Fault::Ended(status.to_string()));
        }
        self.inbox.end(fault);
        drop((self, writing));
        group.stop().await;
    }

    async fn read(&self, stdout: ChildStdout) -> Fault {
        let (mut stdout, mut junk_lines) = (BufReader::new(stdout), 0);
        loop {
            let mut line = Vec::new();
            let _ = (&mut stdout).take(self.limit as u64).read_until(b'\n', &mut line).await;
            if self.spent.fetch_add(line.len(), Ordering::Relaxed) + line.len() >= self.limit {
                return Fault::TooLarge(self.limit);
            }
            if !line.ends_with(b"\n") {
                return Fault::Broken;
            }
            let text = String::from_utf8_lossy(line.trim_ascii());
            // Bytes that are not UTF-8 are no message, and are never passed on as other characters.
            let prepared = match message::prepare(str::from_utf8(&line).unwrap_or_default()) {
                Ok(prepared) => prepared,
                Err(fault) => return fault,
            };
            match serde_json::from_str(&prepared) {
                Ok(message) => {
                    junk_lines = 0;
                    if matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
                        self.spent.store(0, Ordering::Relaxed);
                    }
                    let _ = self.messages.send(message).await;
                }
                Err(_) if text.is_empty() => {}
                Err(_) if junk_lines == MAX_JUNK_LINES => return Fault::Junk,
                Err(_) => {
                    if junk_lines == 0 {
                        tracing::warn!("stdout has a line that is not MCP: {:?}", clip(&text, 200));
                        self.inbox.got_junk();
                    }
                    junk_lines += 1;
                }
            }
        }
    }
}

/// A child and all that it started, which are killed when this is dropped.
struct Group {
    child: Child,
    id: Option<Pid>,
}

impl Group {
    async fn stop(mut self) {
        if timeout(GRACE, self.child.wait()).await.is_err() {
            self.signal(Signal::TERM);
            let _ = timeout(GRACE, self.child.wait()).await;
        }
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the group is already empty.
        let _ = self.id.map(|id| kill_process_group(id, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
