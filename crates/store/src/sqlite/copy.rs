//! Reading a whole SQLite store, and writing a store to a new file.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use duta_engine::store::{DocumentQuery, IdempotencyKey, StoredDocument};
use duta_trust::KeyFile;
use duta_trust::audit::AuditLink;
use duta_types::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};
use tempfile::TempPath;
use tokio::sync::mpsc::{Receiver, Sender};

use super::diagnose::{self, DirectoryState};
use super::open::{self, DATABASE, DirectoryLock, MIGRATED};
use super::{batch, documents, links, read, segments, start, webhooks};
use crate::OpenError;
use crate::rows::{RowChunker, RowSet, SegmentRow, SpendingRow, StoreRow};

/// A store or a backup, open for reading.
pub(crate) struct Snapshot {
    connection: Connection,
    path: PathBuf,
    /// The encoded keyring.
    pub(crate) keys: Option<Vec<u8>>,
    _lock: Option<DirectoryLock>,
}

type RowReader<'a> = &'a dyn Fn(&Row<'_>) -> rusqlite::Result<StoreRow>;

impl Snapshot {
    pub(crate) fn of_file(path: &Path) -> Result<Self, OpenError> {
        let failed = |error| OpenError::at(path, error);
        File::open(path).map_err(|error| OpenError::at(path, error))?;
        let connection = open::open_reader(path).map_err(failed)?;
        if open::format(open::identity(&connection).map_err(failed)?, path)? == 0 {
            return Err(OpenError::at(path, "it is empty"));
        }
        let keys = keys_in(&connection).map_err(failed)?;
        Ok(Self { connection, path: path.to_owned(), keys, _lock: None })
    }

    pub(crate) fn of_directory(directory: &Path) -> Result<Self, OpenError> {
        let state = DirectoryState::in_directory(directory)?;
        if state.is_gone() {
            return Err(state.gone_error());
        } else if let Ok(false) = directory.join(DATABASE).try_exists() {
            let reason =
                "no server has kept tasks there. Name its --config, --data-dir or --database";
            return Err(OpenError::at(directory, reason));
        }
        let snapshot = Self::of_file(&directory.join(DATABASE))?;
        let keys = KeyFile::read(directory).map_err(|why| OpenError::at(directory, why))?;
        Ok(Self { keys: keys.map(|keys| keys.encode()).or(snapshot.keys), ..snapshot })
    }

    /// Checks the whole file, since a copy could carry damage over unnoticed. This blocks.
    pub(crate) fn check(&self) -> Result<(), OpenError> {
        diagnose::damage(&self.connection).map_or(Ok(()), |problem| {
            Err(OpenError::at(&self.path, format!("it is damaged: {problem}")))
        })
    }

    /// Keeps servers out of `directory` for as long as this lasts. A store that a server would
    /// refuse for its lost commits is refused here too.
    #[cfg(feature = "postgres")]
    pub(crate) fn locked(self, directory: &Path) -> Result<Self, OpenError> {
        let lock = open::lock_without_server(directory)?;
        let state = DirectoryState::in_directory(directory)?;
        match state.gap(&self.connection).map_err(|error| state.failure(error))? {
            Some(gap) => Err(state.behind_error(&gap)),
            None => Ok(Self { _lock: Some(lock), ..self }),
        }
    }

    /// Calls `begin` with the encoded keyring, and then `add` with each link as of one moment.
    pub(crate) fn read_links<T>(
        &self,
        begin: impl FnOnce(Option<&[u8]>) -> Result<T, OpenError>,
        add: impl Fn(&mut T, AuditLink) -> Result<(), OpenError>,
    ) -> Result<T, OpenError> {
        let failed = |error| OpenError::at(&self.path, error);
        let select = self.connection.prepare("SELECT * FROM links ORDER BY place");
        let (mut select, mut all) = (select.map_err(failed)?, begin(self.keys.as_deref())?);
        for found in select.query_map([], links::link).map_err(failed)? {
            add(&mut all, found.map_err(failed)?.1)?;
        }
        Ok(all)
    }

    pub(crate) fn document(&self, key: &str) -> Result<Option<StoredDocument>, OpenError> {
        documents::one(&self.connection, key).map_err(|why| OpenError::at(&self.path, why))
    }

    pub(crate) fn documents(
        &self,
        query: &DocumentQuery,
    ) -> Result<Vec<StoredDocument>, OpenError> {
        documents::page(&self.connection, query).map_err(|why| OpenError::at(&self.path, why))
    }

    /// Sends every row as of one moment. It stops early if the receiver is dropped.
    pub(crate) fn export(&self, to: &Sender<RowSet>) -> Result<(), OpenError> {
        let tables: [(&str, RowReader<'_>); 7] = [
            (read::HEADS, &|row| {
                read::head(row).map(|(head, packed)| StoreRow::Task(head, packed))
            }),
            ("SELECT * FROM segments", &|row| segment(&self.connection, row)),
            // A key that expired and was taken again may still have its earlier row.
            ("SELECT task, secret, digest, max(expires) FROM claims GROUP BY digest", &held_key),
            ("SELECT * FROM webhooks", &|row| webhooks::webhook(row).map(StoreRow::Webhook)),
            ("SELECT day, caller, amount FROM spending", &spent),
            ("SELECT * FROM entries", &|row| documents::document(row).map(StoreRow::Document)),
            ("SELECT * FROM links", &|row| links::link(row).map(StoreRow::Link)),
        ];
        let export = || {
            let moment = self.connection.unchecked_transaction()?;
            let mut chunks = RowChunker::default();
            if moment.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0))? == 1 {
                chunks.add_format_1_marker();
            }
            for (sql, reader) in tables {
                for stored in moment.prepare(sql)?.query_map([], reader)? {
                    if chunks.add(stored?).is_some_and(|full| to.blocking_send(full).is_err()) {
                        return Ok(());
                    }
                }
            }
            let _ = to.blocking_send(chunks.rest());
            Ok(())
        };
        export().map_err(|error: rusqlite::Error| OpenError::at(&self.path, error))
    }
}

/// A private temporary file, which gets its final name only once it is complete.
pub(crate) struct PartialFile {
    file: TempPath,
    path: PathBuf,
}

impl PartialFile {
    pub(crate) fn new(path: &Path) -> Result<Self, OpenError> {
        if path.exists() {
            return Err(OpenError::at(path, "it exists already, and is left as it is"));
        }
        let file = tempfile::Builder::new().suffix(".partial").tempfile_in(folder(path));
        // The error's own text would name the temporary file.
        let file = file.map_err(|error| match error.kind() {
            ErrorKind::NotFound => OpenError::at(path, "its folder does not exist"),
            kind => OpenError::at(path, kind),
        })?;
        Ok(Self { file: file.into_temp_path(), path: path.to_owned() })
    }

    pub(crate) fn copy_of(self, snapshot: &Snapshot) -> Result<u64, OpenError> {
        let copied = snapshot.connection.execute("VACUUM INTO ?", [self.file.to_string_lossy()]);
        let between = || format!("{} and {}", snapshot.path.display(), self.path.display());
        copied.map_err(|error| OpenError::database(between(), error))?;
        self.finish(snapshot.keys.as_deref())
    }

    pub(crate) fn filled(self, mut chunks: Receiver<RowSet>) -> Result<Self, OpenError> {
        let mut fill = || {
            let mut connection = Connection::open(&self.file)?;
            open::migrate(&mut connection, 0)?;
            batch::import(&mut connection, std::iter::from_fn(|| chunks.blocking_recv()))
        };
        fill().map_err(|error| OpenError::at(&self.path, error))?;
        Ok(self)
    }

    /// Adds the keys, syncs the file and gives it its name. Returns how many tasks it has.
    pub(crate) fn finish(self, keys: Option<&[u8]>) -> Result<u64, OpenError> {
        let Self { file, path } = self;
        let close = || {
            let db = Connection::open(&file)?;
            db.execute("DELETE FROM keys", [])?;
            keys.map(|keys| db.execute("INSERT INTO keys VALUES (?)", [keys])).transpose()?;
            db.query_row("SELECT count(*) FROM tasks", [], |row| read::number(row, 0))
        };
        let tasks = close().map_err(|error| OpenError::at(&path, error))?;
        let named = File::open(&file)
            .and_then(|whole| whole.sync_all())
            .and_then(|()| Ok(file.persist_noclobber(&path)?))
            .and_then(|()| File::open(folder(&path))?.sync_all());
        named.map(|()| tasks).map_err(|error| OpenError::at(&path, error))
    }
}

pub(crate) fn restore(backup: &Snapshot, directory: &Path) -> Result<u64, OpenError> {
    // A write-ahead log that is left over would be played onto the new file.
    let has = |suffix| directory.join(format!("{DATABASE}{suffix}")).exists();
    if has("") || has("-wal") || KeyFile::exists(directory) || directory.join(MIGRATED).exists() {
        let reason = "it has a store or keys already; move the directory aside, or name another";
        return Err(OpenError::at(directory, reason));
    }
    backup.check()?;
    let lock = open::lock(directory)?;
    let tasks = PartialFile::new(&directory.join(DATABASE))?.copy_of(backup)?;
    drop(lock);
    start::start(directory).map(|_| tasks)
}

/// Moves the keys that came in a backup to their own file, unless there is one.
pub(super) fn unpack_keys(db: &Connection, directory: &Path) -> Result<(), OpenError> {
    let failed = |error| OpenError::at(&directory.join(DATABASE), error);
    let Some(keys) = keys_in(db).map_err(failed)? else { return Ok(()) };
    KeyFile::seed(directory, &keys).map_err(|why| OpenError::at(directory, why))?;
    let forget = "PRAGMA secure_delete = ON; DELETE FROM keys; PRAGMA secure_delete = OFF";
    db.execute_batch(forget).map_err(failed)
}

pub(super) fn keys_in(db: &Connection) -> rusqlite::Result<Option<Vec<u8>>> {
    db.query_row("SELECT document FROM keys", [], |row| row.get(0)).optional()
}

pub(super) fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn segment(db: &Connection, row: &Row<'_>) -> rusqlite::Result<StoreRow> {
    let (task, last) = (read::number(row, 0)?, read::number(row, 2)?);
    Ok(StoreRow::Segments(SegmentRow::split(task, last, segments::segment(db, row)?)))
}

fn held_key(row: &Row<'_>) -> rusqlite::Result<StoreRow> {
    let key = IdempotencyKey { digest: row.get(2)?, expires: Timestamp::from_millis(row.get(3)?) };
    Ok(StoreRow::IdempotencyKey(key, read::id(row)?))
}

fn spent(row: &Row<'_>) -> rusqlite::Result<StoreRow> {
    let amount = read::number(row, 2)?;
    Ok(StoreRow::Spending(SpendingRow { day: row.get(0)?, caller: row.get(1)?, amount }))
}
