//! Folding the write-ahead log into the database beside the writer, whose own checkpoint holds up
//! every commit. That one still starts the log anew, but then has little left to do.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::open;

/// About a fifth of what the log holds, if they are quick tasks.
const CHANGES: usize = 2000;

pub(super) struct Checkpointer {
    unfolded: usize,
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpointer {
    pub(super) fn start(path: PathBuf) -> io::Result<Self> {
        let (wake, woken) = sync_channel(0);
        let thread =
            std::thread::Builder::new().name("duta-checkpoint".to_owned()).spawn(move || {
                for () in woken {
                    // If it fails, the writer's will too, and be told of.
                    let db =
                        open::open_writer(&path).and_then(|db| open::prepare(&db).map(|()| db));
                    let _ = db.and_then(|db| db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
                }
            })?;
        Ok(Self { unfolded: 0, thread: Some((wake, thread)) })
    }

    pub(super) fn committed(&mut self, changes: usize) {
        self.unfolded += changes;
        if self.unfolded >= CHANGES && self.thread.iter().all(|(wake, _)| wake.try_send(()).is_ok())
        {
            self.unfolded = 0;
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
