//! Checkpointing the write-ahead log on a thread of its own.
//!
//! The writer's automatic checkpoint holds up every commit. It must still run, since only it
//! restarts the log, but this thread leaves it little to copy.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{Builder, JoinHandle};

use super::open;

/// How many changes are committed between checkpoints. With quick tasks, that is about a fifth of
/// what the log holds.
const CHANGES: usize = 2000;
/// Large changes fill the log sooner, so this many bytes start a checkpoint too.
const BYTES: usize = 3 << 20;

pub(super) struct Checkpointer {
    pending_changes: usize,
    pending_bytes: usize,
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpointer {
    pub(super) fn start(path: PathBuf, file: Arc<File>) -> io::Result<Self> {
        let (wake, woken) = sync_channel(0);
        let thread = Builder::new().name("duta-checkpoint".to_owned()).spawn(move || {
            for () in woken {
                // A failure is ignored here, because the writer will meet it too and report it.
                let db = open::open_writer(&path).and_then(|db| open::prepare(&db).map(|()| db));
                let _ = db.and_then(|db| db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
                // SQLite syncs the database only once all of the log is copied. Under load that is
                // in the writer's checkpoint, which would then wait for these pages too.
                let _ = file.sync_data();
            }
        })?;
        Ok(Self { pending_changes: 0, pending_bytes: 0, thread: Some((wake, thread)) })
    }

    pub(super) fn committed(&mut self, changes: usize, bytes: usize) {
        self.pending_changes += changes;
        self.pending_bytes += bytes;
        if (self.pending_changes >= CHANGES || self.pending_bytes >= BYTES)
            && self.thread.iter().all(|(wake, _)| wake.try_send(()).is_ok())
        {
            (self.pending_changes, self.pending_bytes) = (0, 0);
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.thread.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}
