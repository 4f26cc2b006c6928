//! Committing a large write, and deleting large objects, without holding up other writes.
//!
//! The events go into [objects](super::objects), a piece in each transaction. A last, small
//! transaction decides the write, and makes it visible.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use duta_engine::Owner;
use duta_engine::store::{CommitError, StoreError, TaskWrite};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::batch::WriterCommand;
use super::objects::{self, DELETED_PIECES, PIECE, Piece};
use super::store::Sqlite;
use crate::change::{ChangeResult, closed, never_refused};
use crate::rows::{self, SegmentRow};

/// How many pieces may be in the writer's queue. One waits while another is being committed, and a
/// write of middling size queues behind no more than those.
const QUEUED_PIECES: usize = 2;
/// Long reads are held up for this many commits at a time. It takes one to finish a checkpoint, and
/// one more to restart the log.
const PIECES_PER_PAUSE: i64 = 4;

/// The objects that this process is writing.
pub(super) struct OpenObjects {
    next: AtomicI64,
    /// The size that each will have.
    sizes: Mutex<HashMap<i64, usize>>,
    turns: Semaphore,
}

/// A write with the rows of its segments, each with the object that has its events, if one does.
pub(super) struct LargeWrite {
    pub(super) write: Box<TaskWrite>,
    pub(super) rows: Vec<(SegmentRow, Option<i64>)>,
}

/// Keeps one write's objects from being taken for leftovers, until it is dropped.
struct OpenGuard<'a>(&'a OpenObjects, Vec<(i64, Bytes)>);

impl OpenObjects {
    pub(super) fn starting_at(next: i64) -> Self {
        Self { next: next.into(), sizes: Mutex::default(), turns: Semaphore::new(QUEUED_PIECES) }
    }
}

impl OpenGuard<'_> {
    fn open(&mut self, bytes: &Bytes) -> i64 {
        let object = self.0.next.fetch_add(1, Ordering::Relaxed);
        self.0.sizes.lock().insert(object, bytes.len());
        self.1.push((object, bytes.clone()));
        object
    }
}

impl Drop for OpenGuard<'_> {
    fn drop(&mut self) {
        let mut sizes = self.0.sizes.lock();
        for (object, _) in &self.1 {
            sizes.remove(object);
        }
    }
}

impl Sqlite {
    pub(super) async fn commit_large(&self, write: Box<TaskWrite>) -> ChangeResult {
        let free = self.disk_space().await?.map(|disk| disk.free);
        let (mut open, mut room_in_rows) = (OpenGuard(&self.objects, Vec::new()), PIECE);
        let rows = Vec::from_iter(rows::unpacked(&write).into_iter().map(|row| {
            let left = room_in_rows.checked_sub(row.segment.bytes.len());
            room_in_rows = left.unwrap_or(room_in_rows);
            let object = left.is_none().then(|| open.open(&row.segment.bytes));
            (row, object)
        }));
        // Pieces that filled the disk could not be rolled back, and would stop small writes too.
        let needed: usize = self.objects.sizes.lock().values().sum();
        if free.is_some_and(|free| free < needed as u64) {
            return Err(StoreError("the disk has no room for a large write".to_owned()).into());
        }
        let committed = async {
            for (object, bytes) in &open.1 {
                self.write_object(*object, bytes, &write.head.owner).await?;
            }
            self.writer.submit(WriterCommand::LargeWrite(LargeWrite { write, rows }.into())).await
        };
        let committed = committed.await;
        if committed.is_err() {
            // If this fails too, the next purge deletes them.
            let _ = self.delete_loose(|object| open.1.iter().any(|(own, _)| *own == object)).await;
        }
        committed
    }

    async fn write_object(
        &self,
        object: i64,
        bytes: &Bytes,
        owner: &Owner,
    ) -> Result<(), CommitError> {
        let mut pause = None;
        for (number, start) in (0..).zip((0..bytes.len()).step_by(PIECE)) {
            if number % PIECES_PER_PAUSE == 0 {
                drop(pause.take());
                pause = self.readers.pause_for_wal().await;
            }
            let bytes = bytes.slice(start..bytes.len().min(start + PIECE));
            let piece = Piece { object, number, owner: owner.clone(), bytes };
            let _turn = self.objects.turns.acquire().await.map_err(|_| closed())?;
            self.writer.submit(WriterCommand::AddPiece(piece.into())).await?;
        }
        Ok(())
    }

    /// Deletes the objects of deleted tasks, and those that a crash or a failed write has left.
    pub(super) async fn delete_leftovers(&self) -> Result<(), StoreError> {
        self.delete_loose(|object| !self.objects.sizes.lock().contains_key(&object)).await
    }

    async fn delete_loose(&self, is_unwanted: impl Fn(i64) -> bool) -> Result<(), StoreError> {
        for (object, pieces) in self.readers.query(objects::loose).await? {
            if is_unwanted(object) {
                for _ in 0..(pieces as usize).div_ceil(DELETED_PIECES).max(1) {
                    never_refused(self.writer.submit(WriterCommand::DeletePieces(object)).await)?;
                }
            }
        }
        Ok(())
    }
}
