//! The writer thread. It commits whatever was queued during the last sync, with no timer.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::Duration;

use duta_engine::store::StoreError;
use duta_trust::KeyFile;
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, ErrorCode};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::batch::{self, Known, Step};
use super::checkpoint::Checkpointer;
use super::claims::Unfiled;
use super::last_commit::LastCommit;
use super::open::Opened;
use super::presence::Presence;
use crate::change::{Outcome, closed};

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Writer {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    healthy: AtomicBool,
    /// How many jobs a commit has of late.
    load: AtomicUsize,
}

/// It needs no bound of its own: a task has one commit in flight, and the engine limits tasks.
#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    /// Set once the thread may take the jobs, to the runtime that waits for them.
    released: Option<Handle>,
    closed: bool,
}

/// Hands the queued jobs to the thread when it is dropped, even by a runtime that is stopping.
struct Release(Arc<Shared>, Handle);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.queue.lock().released = Some(self.1.clone());
        self.0.filled.notify_one();
    }
}

struct Job {
    step: Step,
    done: oneshot::Sender<Outcome>,
}

/// Jobs that are done. Dropping this tells their senders.
struct Finished(Vec<Job>, Vec<Outcome>);

impl Drop for Finished {
    fn drop(&mut self) {
        for (job, outcome) in self.0.drain(..).zip(self.1.drain(..)) {
            let _ = job.done.send(outcome);
        }
    }
}

impl Writer {
    pub(super) fn start(opened: Opened, keys: Arc<KeyFile>) -> io::Result<Self> {
        let (healthy, checkpointer) =
            (AtomicBool::new(true), Checkpointer::start(opened.path.clone())?);
        let presence = Presence::of(opened.path.clone())?;
        let (queue, filled, load) = Default::default();
        let shared = Arc::new(Shared { queue, filled, healthy, load });
        let thread = std::thread::Builder::new().name("duta-sqlite".to_owned()).spawn({
            let shared = Arc::clone(&shared);
            move || {
                let Opened { connection, lock, unfiled, last_commit, .. } = opened;
                let known = Known::default();
                Thread {
                    shared,
                    checkpointer,
                    connection,
                    keys,
                    known,
                    unfiled,
                    last_commit,
                    presence,
                }
                .run();
                drop(lock);
            }
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    pub(super) async fn submit(&self, step: Step) -> Outcome {
        let (done, outcome) = oneshot::channel();
        let is_first = match &mut *self.shared.queue.lock() {
            Queue { closed: true, .. } => return Err(closed().into()),
            Queue { jobs, .. } => {
                jobs.push(Job { step, done });
                jobs.len() == 1
            }
        };
        if is_first {
            // Tasks that are ready to run join the batch. With none, it goes at once.
            let release = Release(Arc::clone(&self.shared), Handle::current());
            tokio::spawn(async move {
                behind_ready_tasks().await;
                drop(release);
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

/// Goes to the back of the runtime's queue. `yield_now` comes back sooner, at its next look for I/O.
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
    // Before the connection, which must be the last to close.
    checkpointer: Checkpointer,
    connection: Connection,
    keys: Arc<KeyFile>,
    known: Known,
    unfiled: Arc<Unfiled>,
    last_commit: LastCommit,
    presence: Presence,
}

impl Thread {
    fn run(mut self) {
        loop {
            let Queue { jobs, released, closed } = self.take();
            if !jobs.is_empty() {
                let outcomes = self.commit(&jobs);
                self.last_commit.advance(&self.known.tip);
                self.checkpointer.committed(jobs.len());
                let load = &self.shared.load;
                load.store(load.load(Ordering::Relaxed).midpoint(jobs.len()), Ordering::Relaxed);
                let finished = Finished(jobs, outcomes);
                // Woken from this thread, each sender would wait in the runtime's slow, shared queue.
                if let Some(runtime) = released {
                    runtime.spawn(async move { drop(finished) });
                }
            } else if closed {
                return;
            } else if !self.shared.healthy.load(Ordering::Relaxed) {
                self.probe();
            }
        }
    }

    /// Waits for jobs, for the end, or until a probe is due.
    fn take(&self) -> Queue {
        let Shared { queue, filled, healthy, .. } = &*self.shared;
        let mut queue = queue.lock();
        let idle = |queue: &mut Queue| queue.released.is_none() && !queue.closed;
        if healthy.load(Ordering::Relaxed) {
            filled.wait_while(&mut queue, idle);
        } else {
            filled.wait_while_for(&mut queue, idle, PROBE_INTERVAL);
        }
        let next = Queue {
            jobs: Vec::with_capacity(queue.jobs.len()),
            released: None,
            closed: queue.closed,
        };
        std::mem::replace(&mut queue, next)
    }

    fn commit(&mut self, jobs: &[Job]) -> Vec<Outcome> {
        let steps = jobs.iter().map(|job| &job.step);
        let committed = self.presence.check().and_then(|()| {
            batch::commit(&mut self.connection, &mut self.known, &self.unfiled, &*self.keys, steps)
        });
        match committed {
            Ok(outcomes) => {
                // A batch of refusals alone has written nothing, and so proves nothing.
                if outcomes.iter().any(Result::is_ok) {
                    self.report(Ok(()));
                }
                outcomes
            }
            // One write may be all that is wrong, such as one too large for the room that is left.
            // But for a lock, each would wait the whole time again.
            Err(error)
                if jobs.len() > 1 && error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) =>
            {
                jobs.chunks(1).flat_map(|job| self.commit(job)).collect()
            }
            Err(error) => {
                self.report(Err(&error));
                // Frees the write-ahead log for reuse, if the database itself has the room.
                let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
                jobs.iter().map(|_| Err(StoreError(error.to_string()).into())).collect()
            }
        }
    }

    /// Load balancers send no writes to an unhealthy server, so it must try one by itself.
    fn probe(&mut self) {
        let sql = "INSERT INTO probe VALUES (zeroblob(262144)); DELETE FROM probe;";
        let written = self.presence.check().and_then(|()| self.connection.execute_batch(sql));
        self.report(written.as_ref().copied());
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
