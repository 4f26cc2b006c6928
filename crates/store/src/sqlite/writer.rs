//! The writer thread. It commits whatever was queued during the last sync, with no timer.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use duta_engine::store::{CommitError, StoreError};
use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::batch::{self, Change, Owners};
use super::closed;
use super::open::Opened;

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Writer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    healthy: AtomicBool,
}

/// It needs no bound of its own: a task has one commit in flight, and the engine limits tasks.
#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    /// Whether the thread may take the jobs.
    released: bool,
    closed: bool,
}

/// Hands the queued jobs to the thread when it is dropped, even if its own job was given up.
struct Release<'a>(&'a Shared);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().released = true;
        self.0.filled.notify_one();
    }
}

struct Job {
    change: Change,
    done: oneshot::Sender<Result<(), CommitError>>,
}

impl Writer {
    pub(super) fn start(opened: Opened) -> io::Result<Self> {
        let healthy = AtomicBool::new(true);
        let shared = Arc::new(Shared { queue: Mutex::default(), filled: Condvar::new(), healthy });
        let thread = std::thread::Builder::new().name("duta-sqlite".to_owned()).spawn({
            let shared = Arc::clone(&shared);
            move || {
                let Opened { connection, lock, .. } = opened;
                Thread { shared, connection, owners: Owners::default() }.run();
                drop(lock);
            }
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    pub(super) async fn submit(&self, change: Change) -> Result<(), CommitError> {
        let (done, outcome) = oneshot::channel();
        let is_first = match &mut *self.shared.queue.lock() {
            Queue { closed: true, .. } => return Err(closed().into()),
            Queue { jobs, .. } => {
                jobs.push(Job { change, done });
                jobs.len() == 1
            }
        };
        if is_first {
            // Tasks that are ready to run join the batch. With none, this returns at once.
            let _release = Release(&self.shared);
            tokio::task::yield_now().await;
        }
        outcome.await.unwrap_or_else(|_| Err(closed().into()))
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.shared.healthy.load(Ordering::Relaxed)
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

impl Drop for Writer {
    /// Waits, so that the directory can be opened again as soon as its store is gone.
    fn drop(&mut self) {
        if let Some(thread) = self.stop() {
            let _ = thread.join();
        }
    }
}

struct Thread {
    shared: Arc<Shared>,
    connection: Connection,
    owners: Owners,
}

impl Thread {
    fn run(mut self) {
        let mut jobs = Vec::new();
        while self.take(&mut jobs) {
            if !jobs.is_empty() {
                self.commit(&mut jobs);
            } else if !self.shared.healthy.load(Ordering::Relaxed) {
                self.probe();
            }
        }
    }

    /// Waits for jobs, or until a probe is due. Returns false once all is done.
    fn take(&self, jobs: &mut Vec<Job>) -> bool {
        let Shared { queue, filled, healthy } = &*self.shared;
        let mut queue = queue.lock();
        let idle = |queue: &mut Queue| !queue.released && !queue.closed;
        if healthy.load(Ordering::Relaxed) {
            filled.wait_while(&mut queue, idle);
        } else {
            filled.wait_while_for(&mut queue, idle, PROBE_INTERVAL);
        }
        queue.released = false;
        std::mem::swap(jobs, &mut queue.jobs);
        !(jobs.is_empty() && queue.closed)
    }

    fn commit(&mut self, jobs: &mut Vec<Job>) {
        let changes = jobs.iter().map(|job| &job.change);
        match batch::commit(&mut self.connection, &mut self.owners, changes) {
            Ok(outcomes) => {
                // A batch of refusals alone has written nothing, and so proves nothing.
                if outcomes.iter().any(Result::is_ok) {
                    self.report(Ok(()));
                }
                for (job, outcome) in jobs.drain(..).zip(outcomes) {
                    let _ = job.done.send(outcome);
                }
            }
            // One write may be all that is wrong, such as one too large for the room that is left.
            Err(_) if jobs.len() > 1 => jobs.drain(..).for_each(|job| self.commit(&mut vec![job])),
            Err(error) => {
                self.report(Err(&error));
                for job in jobs.drain(..) {
                    let _ = job.done.send(Err(StoreError(error.to_string()).into()));
                }
                // Frees the write-ahead log for reuse, if the database itself has the room.
                let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            }
        }
    }

    /// Load balancers send no writes to an unhealthy server, so it must try one by itself.
    fn probe(&self) {
        let sql = "INSERT INTO probe VALUES (zeroblob(262144)); DELETE FROM probe;";
        self.report(self.connection.execute_batch(sql).as_ref().copied());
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
