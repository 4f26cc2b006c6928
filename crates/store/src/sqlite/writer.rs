//! The writer thread. It commits what was queued during the last sync, up to a size, with no timer.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use duta_engine::store::StoreError;
use duta_trust::KeyringSource;
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, ErrorCode};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::batch::{self, WriterCache, WriterCommand};
use super::checkpoint::Checkpointer;
use super::file_watch::FileWatch;
use super::idempotency_keys::UnindexedKeys;
use super::last_commit::LastCommit;
use super::objects::PIECE;
use super::open::DirectoryLock;
use crate::batching::BatchLimits;
use crate::change::{ChangeResult, closed};

/// A round of the runtime that adds this many changes to a batch shows that the server is busy.
const BUSY_ROUND: usize = 8;
/// A batch waits for no further round once it is this old.
const MAX_GATHERING: Duration = Duration::from_millis(3);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);
const BATCH: BatchLimits = BatchLimits { small_changes: usize::MAX, large_bytes: PIECE };

pub(super) struct SqliteWriter {
    shared: Arc<WriterState>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// What the writer of a store in a data directory looks after, beside its connection.
pub(super) struct StoreFiles {
    /// The database's file.
    pub(super) path: PathBuf,
    /// The same file, to sync. Closing it drops this process's locks on the database, so it must
    /// outlast every connection.
    pub(super) file: Arc<File>,
    pub(super) last_commit: LastCommit,
    pub(super) _lock: DirectoryLock,
}

/// What the writer thread shares with the tasks that submit to it.
struct WriterState {
    queue: Mutex<CommandQueue>,
    filled: Condvar,
    healthy: AtomicBool,
    /// A moving average of how many commands a commit has.
    load: AtomicUsize,
}

/// The queue needs no bound: a task has one commit in flight, and the engine limits tasks.
#[derive(Default)]
struct CommandQueue {
    commands: Vec<QueuedCommand>,
    /// The runtime that waits for the commands. It is set once the thread may take them.
    submitted: Option<Handle>,
    closed: bool,
}

/// Hands the queued commands to the thread when it is dropped, even by a runtime that is stopping.
struct SubmitGuard(Arc<WriterState>, Handle);

impl Drop for SubmitGuard {
    fn drop(&mut self) {
        self.0.queue.lock().submitted = Some(self.1.clone());
        self.0.filled.notify_one();
    }
}

struct QueuedCommand {
    command: WriterCommand,
    size: usize,
    done: oneshot::Sender<ChangeResult>,
}

/// Jobs that are done, with their results. Dropping this sends each result to its submitter.
struct FinishedBatch(Vec<QueuedCommand>, Vec<ChangeResult>);

impl Drop for FinishedBatch {
    fn drop(&mut self) {
        for (queued, outcome) in self.0.drain(..).zip(self.1.drain(..)) {
            let _ = queued.done.send(outcome);
        }
    }
}

impl SqliteWriter {
    /// Starts the thread. A store in memory has no `files`, and shares `connection` with its readers.
    pub(super) fn start(
        connection: Arc<Mutex<Connection>>,
        files: Option<StoreFiles>,
        keys: Arc<dyn KeyringSource>,
        unindexed: Arc<UnindexedKeys>,
    ) -> io::Result<Self> {
        let shared = Arc::new(WriterState {
            queue: Mutex::default(),
            filled: Condvar::new(),
            healthy: AtomicBool::new(true),
            load: AtomicUsize::new(0),
        });
        let path = || files.as_ref().map(|files| files.path.clone());
        let checkpointer =
            |files: &StoreFiles| Checkpointer::start(files.path.clone(), files.file.clone());
        let writer = WriterThread {
            shared: Arc::clone(&shared),
            checkpointer: files.as_ref().map(checkpointer).transpose()?,
            file_watch: path().map(FileWatch::of).transpose()?,
            connection,
            keys,
            cache: WriterCache::default(),
            unindexed,
            files,
        };
        let thread = std::thread::Builder::new().name("duta-sqlite".to_owned());
        Ok(Self { shared, thread: Mutex::new(Some(thread.spawn(move || writer.run())?)) })
    }

    pub(super) async fn submit(&self, command: WriterCommand) -> ChangeResult {
        let ((done, outcome), size) = (oneshot::channel(), command.size());
        let is_first = match &mut *self.shared.queue.lock() {
            CommandQueue { closed: true, .. } => return Err(closed().into()),
            CommandQueue { commands, .. } => {
                commands.push(QueuedCommand { command, size, done });
                commands.len() == 1
            }
        };
        if is_first {
            // The batch is submitted after the tasks that are ready to run, so that they can join.
            let submit = SubmitGuard(Arc::clone(&self.shared), Handle::current());
            tokio::spawn(async move {
                gather(&submit.0).await;
                drop(submit);
            });
        }
        outcome.await.unwrap_or_else(|_| Err(closed().into()))
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.shared.healthy.load(Ordering::Relaxed)
    }

    pub(super) fn load(&self) -> usize {
        self.shared.load.load(Ordering::Relaxed)
    }

    pub(super) async fn close(&self) {
        if let Some(thread) = self.stop() {
            let _ = tokio::task::spawn_blocking(|| thread.join()).await;
        }
    }

    fn stop(&self) -> Option<JoinHandle<()>> {
        self.shared.queue.lock().closed = true;
        self.shared.filled.notify_one();
        self.thread.lock().take()
    }
}

/// Lets the tasks that are ready join the batch. A busy server starts only a few calls in each round
/// of its runtime, so there this waits for more rounds, for as long as they are short and add to it.
async fn gather(writer: &WriterState) {
    let (start, mut before) = (Instant::now(), 0);
    loop {
        behind_ready_tasks().await;
        let length = writer.queue.lock().commands.len();
        if length < before + BUSY_ROUND || start.elapsed() > MAX_GATHERING {
            return;
        }
        before = length;
        tokio::task::yield_now().await;
        behind_ready_tasks().await;
    }
}

/// Goes to the back of the runtime's queue. `yield_now` would return too soon, at the runtime's
/// next poll for I/O.
async fn behind_ready_tasks() {
    let mut queued = false;
    poll_fn(|context| {
        if std::mem::replace(&mut queued, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Drop for SqliteWriter {
    /// Waits for the thread, so that the directory can be opened again at once.
    fn drop(&mut self) {
        if let Some(thread) = self.stop() {
            let _ = thread.join();
        }
    }
}

struct WriterThread {
    shared: Arc<WriterState>,
    // Fields are dropped in order. The checkpointer's connection must close before the writer's,
    // and the writer's before the lock in `files` is released.
    checkpointer: Option<Checkpointer>,
    connection: Arc<Mutex<Connection>>,
    files: Option<StoreFiles>,
    file_watch: Option<FileWatch>,
    keys: Arc<dyn KeyringSource>,
    cache: WriterCache,
    unindexed: Arc<UnindexedKeys>,
}

impl WriterThread {
    fn run(mut self) {
        loop {
            let CommandQueue { commands, submitted, closed } = self.take();
            if !commands.is_empty() {
                let outcomes = self.commit(&commands);
                if let (Some(files), Some(checkpointer)) = (&mut self.files, &mut self.checkpointer)
                {
                    files.last_commit.advance(&self.cache.tip);
                    checkpointer.committed(commands.len(), commands.iter().map(|it| it.size).sum());
                }
                let load = &self.shared.load;
                load.store(
                    load.load(Ordering::Relaxed).midpoint(commands.len()),
                    Ordering::Relaxed,
                );
                let finished = FinishedBatch(commands, outcomes);
                // The results are sent from inside the runtime. A task that this thread woke would
                // wait in the runtime's slower, shared queue.
                if let Some(runtime) = submitted {
                    runtime.spawn(async move { drop(finished) });
                }
            } else if closed {
                return;
            } else if !self.shared.healthy.load(Ordering::Relaxed) {
                self.probe();
            }
        }
    }

    /// Waits until commands are submitted, the store closes, or a probe is due, and takes a batch.
    fn take(&self) -> CommandQueue {
        let WriterState { queue, filled, healthy, .. } = &*self.shared;
        let mut queue = queue.lock();
        let idle = |queue: &mut CommandQueue| queue.submitted.is_none() && !queue.closed;
        if healthy.load(Ordering::Relaxed) {
            filled.wait_while(&mut queue, idle);
        } else {
            filled.wait_while_for(&mut queue, idle, PROBE_INTERVAL);
        }
        let commands = BATCH.take(&mut queue.commands, |queued| queued.size);
        // The commands that are left over stay submitted.
        let submitted = if queue.commands.is_empty() {
            queue.submitted.take()
        } else {
            queue.submitted.clone()
        };
        CommandQueue { commands, submitted, closed: queue.closed }
    }

    fn commit(&mut self, commands: &[QueuedCommand]) -> Vec<ChangeResult> {
        let to_run = commands.iter().map(|queued| &queued.command);
        let committed = self.check_file().and_then(|()| {
            let connection = &mut self.connection.lock();
            batch::commit(connection, &mut self.cache, &self.unindexed, &*self.keys, to_run)
        });
        match committed {
            Ok(outcomes) => {
                // A batch of refusals alone has written nothing, so it does not show that the store
                // is healthy.
                if outcomes.iter().any(Result::is_ok) {
                    self.report(Ok(()));
                }
                outcomes
            }
            // One write may be all that is wrong, such as one too large for the space that is left,
            // so each is tried alone. That is not done for a lock, where each would wait the whole
            // timeout again.
            Err(error)
                if commands.len() > 1
                    && error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) =>
            {
                commands.chunks(1).flat_map(|queued| self.commit(queued)).collect()
            }
            Err(error) => {
                self.report(Err(&error));
                // Frees the write-ahead log for reuse, if the database itself has the room.
                let _ = self.connection.lock().execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
                commands.iter().map(|_| Err(StoreError(error.to_string()).into())).collect()
            }
        }
    }

    /// Tries a write. Load balancers send no calls to an unhealthy server, so nothing else would
    /// show that it has recovered.
    fn probe(&mut self) {
        let sql = "INSERT INTO probe VALUES (zeroblob(262144)); DELETE FROM probe;";
        let written = self.check_file().and_then(|()| self.connection.lock().execute_batch(sql));
        self.report(written.as_ref().copied());
    }

    fn check_file(&mut self) -> rusqlite::Result<()> {
        self.file_watch.as_mut().map_or(Ok(()), FileWatch::check)
    }

    fn report(&self, outcome: Result<(), &rusqlite::Error>) {
        match (self.shared.healthy.swap(outcome.is_ok(), Ordering::Relaxed), outcome) {
            (true, Err(error)) => {
                tracing::error!("cannot write to the store, so calls are refused: {error}")
            }
            (false, Ok(())) => tracing::info!("the store can be written to again"),
            _ => {}
        }
    }
}
