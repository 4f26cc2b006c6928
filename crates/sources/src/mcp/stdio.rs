//! A server that is a child process, with a message on each line of its stdin and stdout.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use duta_types::clip;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::error::McpError;
use super::inbox::Inbox;
use super::message;
use crate::exec::{ProcessGroup, Program};

/// The time between closing stdin and `SIGTERM`.
const GRACE: Duration = Duration::from_secs(2);
/// How long the end of stdout and the end of the process may be apart.
const LINGER: Duration = Duration::from_secs(1);
/// A long line is read so much at a time, once there is memory for it.
const READ_BYTES: u64 = 256 << 10;
const MAX_INVALID_LINES: usize = 1000;
const MAX_UNWRITTEN: usize = 4096;

pub(super) struct StdioTransport {
    outgoing: mpsc::Sender<Vec<u8>>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
    /// The bytes read since the last request or answer.
    bytes_read: Arc<AtomicUsize>,
}

pub(super) fn start(
    program: &Program,
    variables: Vec<(&str, String)>,
    name: String,
    limit: usize,
    inbox: Arc<Inbox>,
) -> Result<StdioTransport, McpError> {
    let child = program.command().envs(variables).spawn();
    let mut child = child.map_err(|error| McpError::StartFailed(error.to_string()))?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let group = ProcessGroup::of(child);
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        return Err(McpError::Disconnected);
    };
    let ((outgoing, unwritten), (read, incoming)) =
        (mpsc::channel(MAX_UNWRITTEN), mpsc::channel(4));
    let (bytes_read, span) = (Arc::default(), tracing::error_span!("mcp", server = %name));
    tokio::spawn(inbox.stderr.clone().follow(stderr).instrument(span.clone()));
    let reader = StdoutReader { messages: read, inbox, bytes_read: Arc::clone(&bytes_read), limit };
    let writing = AbortOnDropHandle::new(tokio::spawn(write(stdin, unwritten)));
    tokio::spawn(reader.run(group, stdout, writing).instrument(span));
    Ok(StdioTransport { outgoing, incoming, bytes_read })
}

impl Transport<RoleClient> for StdioTransport {
    type Error = McpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), McpError>> + Send + 'static {
        self.bytes_read.store(0, Ordering::Relaxed);
        let mut line = message::write(&message).into_bytes();
        line.push(b'\n');
        // Queued here and not in the future, so that a cancel cannot overtake its request.
        ready(match self.outgoing.try_send(line) {
            Err(mpsc::error::TrySendError::Full(_)) => Err(McpError::Timeout),
            // The reader says why a child has gone.
            Ok(()) | Err(mpsc::error::TrySendError::Closed(_)) => Ok(()),
        })
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), McpError> {
        self.incoming.close();
        Ok(())
    }
}

async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

struct StdoutReader {
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    inbox: Arc<Inbox>,
    bytes_read: Arc<AtomicUsize>,
    limit: usize,
}

impl StdoutReader {
    /// Reads until the child fails or is no longer wanted, and then ends it.
    async fn run(
        self,
        mut group: ProcessGroup,
        stdout: ChildStdout,
        writing: AbortOnDropHandle<()>,
    ) {
        let ended = async {
            let _ = group.child.wait().await;
            sleep(LINGER).await;
        };
        let error = tokio::select! {
            error = self.read(stdout) => error,
            () = ended => McpError::Disconnected,
            () = self.messages.closed() => McpError::Disconnected,
        };
        if matches!(error, McpError::Disconnected)
            && !self.messages.is_closed()
            && let Ok(Ok(status)) = timeout(LINGER, group.child.wait()).await
        {
            self.inbox.end(McpError::Ended(status.to_string(), self.inbox.stderr.clone()));
        }
        self.inbox.end(error);
        drop((self, writing));
        if timeout(GRACE, group.child.wait()).await.is_err() {
            group.stop().await;
        }
    }

    async fn read(&self, stdout: ChildStdout) -> McpError {
        let (mut stdout, mut invalid_lines) = (BufReader::new(stdout), 0);
        loop {
            let mut line = Vec::new();
            while line.len() < self.limit
                && !line.ends_with(b"\n")
                && let Ok(1..) = (&mut stdout).take(READ_BYTES).read_until(b'\n', &mut line).await
            {
                self.inbox.meter().note_bytes(line.len()).await;
            }
            if self.bytes_read.fetch_add(line.len(), Ordering::Relaxed) + line.len() >= self.limit {
                return McpError::TooLarge(self.limit);
            }
            if !line.ends_with(b"\n") {
                return McpError::Disconnected;
            }
            let text = String::from_utf8_lossy(line.trim_ascii());
            // Bytes that are not UTF-8 are no message, and are never passed on as other characters.
            let prepared = match message::prepare(str::from_utf8(&line).unwrap_or_default()) {
                Ok(prepared) => prepared,
                Err(error) => return error,
            };
            match serde_json::from_str(&prepared) {
                Ok(message) => {
                    invalid_lines = 0;
                    if matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
                        self.bytes_read.store(0, Ordering::Relaxed);
                    }
                    let _ = self.messages.send(message).await;
                }
                Err(_) if text.is_empty() => {}
                Err(_) if invalid_lines == MAX_INVALID_LINES => return McpError::InvalidMessage,
                Err(_) => {
                    if invalid_lines == 0 {
                        tracing::warn!("stdout has a line that is not MCP: {:?}", clip(&text, 200));
                        self.inbox.note_invalid_message();
                    }
                    invalid_lines += 1;
                }
            }
        }
    }
}
