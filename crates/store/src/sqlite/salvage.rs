//! A backup of what is readable in a damaged store, and an account of what is not.

use std::collections::BTreeMap;
use std::path::Path;

use duta_engine::store::AuditPosition;
use duta_trust::audit::{Gap, LossReason};
use duta_trust::{KeyFile, Keyring};
use rusqlite::Connection;
use tempfile::TempDir;

use super::copy::{PartialFile, Snapshot, folder, keys_in};
use super::diagnose::{self, DirectoryState};
use super::open::{self, DATABASE, WAL};
use super::scan::{self, TableScan};
use super::{batch, prune, read};
use crate::OpenError;

/// The tables whose lost rows are reported, each with its description for the operator.
const TABLES: [(&str, &str); 5] = [
    ("tasks", "Tasks"),
    ("claims", "Records of messages, a repeat of which can now take effect again"),
    ("webhooks", "Webhooks"),
    ("entries", "Payments, mandates' uses and evidence"),
    ("spending", "Callers' spending against `daily_quota`"),
];

/// The tables whose orphaned pages can be read on their own.
const ROW_ID_TABLES: [&str; 7] =
    ["tasks", "segments", "pieces", "claims", "webhooks", "entries", "links"];

/// What was saved of a damaged store, and what was not.
#[derive(Debug)]
pub struct SalvageReport {
    /// How many tasks were saved.
    pub tasks: u64,
    /// The first thing that was found wrong.
    pub damage: String,
    /// What was not saved, a line for each kind.
    pub losses: Vec<String>,
}

/// Writes what is readable to a new `file`. If the store is sound or was never made, it does nothing.
pub(crate) fn salvage(directory: &Path, file: &Path) -> Result<Option<SalvageReport>, OpenError> {
    let (state, mut path) = (DirectoryState::in_directory(directory)?, directory.join(DATABASE));
    if state.is_gone() && !state.has_wal() {
        return Err(state.gone_error());
    } else if !state.is_gone() && !path.exists() {
        return Ok(None);
    }
    let partial = PartialFile::new(file)?;
    let unwritten = |error: &dyn std::error::Error| OpenError::at(file, error);
    let work = tempfile::Builder::new().suffix(".partial").tempdir_in(folder(file));
    let work = work.and_then(make_private).map_err(|error| unwritten(&error))?;
    if state.is_gone() {
        path = work.path().join(DATABASE);
        adopt_wal(directory, &path).map_err(|error| unwritten(&*error))?;
    }
    let source = open::open_reader(&path).map_err(|error| state.failure(error))?;
    // With the pragma, SQLite reads on in a file that is shorter than its header says.
    let opened = source.execute_batch("PRAGMA writable_schema = ON; BEGIN");
    let identity = opened.and_then(|()| open::identity(&source)).map_err(|error| {
        let why = format!("its list of tables cannot be read, so nothing can be saved: {error}");
        OpenError::at(&directory.join(DATABASE), why)
    })?;
    let format = match open::format(identity, &path)? {
        0 if state.is_gone() || state.was_used() => return Err(state.gone_error()),
        0 => return Ok(None),
        format => format,
    };
    let broken = diagnose::damage(&source).or_else(|| unreadable_row(&source));
    let Some(damage) = broken.clone().or_else(|| lesser_damage(&source, &state)) else {
        return Ok(None);
    };
    // A backup that was put in place has its keys inside.
    let packed_keys = || Some(Keyring::decode(&keys_in(&source).ok()??)?.0);
    let keys = KeyFile::read(directory).ok().flatten().or_else(packed_keys);
    let copy = work.path().join("copy");
    let recover = || -> Result<_, Box<dyn std::error::Error>> {
        let mut db = Connection::open(&copy)?;
        db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        let scanned = scan::copy(&source, &db)?;
        let broken_tables = scanned.iter().filter(|(_, table)| !table.is_whole);
        let mut broken_tables = Vec::from_iter(broken_tables.map(|(name, _)| name.as_str()));
        broken_tables.retain(|name| ROW_ID_TABLES.contains(name));
        scan::copy_orphans(&source, &work.path().join("orphans"), &db, &broken_tables)?;
        prune::prune(&db)?;
        // In an undamaged file, a changed or missing link may be tampering, so it is left for
        // `verify` to find.
        let mut gaps = match broken {
            Some(_) => prune::prune_links(&db).and_then(|()| prune::chain_gaps(&db))?,
            None => Vec::new(),
        };
        gaps.extend(state.gap(&db)?);
        let losses = losses(&source, &db, &scanned, &gaps)?;
        db.execute_batch("COMMIT")?;
        open::migrate(&mut db, format)?;
        record(&mut db, keys.as_ref(), &gaps)?;
        Ok(losses)
    };
    let mut losses = recover().map_err(|error| unwritten(&*error))?;
    losses.extend(keys.is_none().then(|| "The server's keys".to_owned()));
    // A second, ordinary copy rebuilds the tallies and indexes.
    let (copy, (sender, receiver)) = (Snapshot::of_file(&copy)?, tokio::sync::mpsc::channel(1));
    let reading = std::thread::spawn(move || copy.export(&sender));
    let partial = partial.filled(receiver)?;
    reading.join().map_err(|_| OpenError::at(file, "the copy has failed"))??;
    let tasks = partial.finish(keys.map(|keys| keys.encode()).as_deref())?;
    Ok(Some(SalvageReport { tasks, damage, losses }))
}

fn unreadable_row(db: &Connection) -> Option<String> {
    let (table, _) =
        prune::unreadable_rows(db).ok()?.into_iter().find(|(_, ids)| !ids.is_empty())?;
    Some(format!("a row of its table `{table}` cannot be read"))
}

/// What is wrong with a store whose file is well formed.
fn lesser_damage(db: &Connection, state: &DirectoryState<'_>) -> Option<String> {
    let find = || -> rusqlite::Result<_> {
        Ok(match () {
            () if state.is_gone() => Some("only its write-ahead log is left"),
            () if state.gap(db)?.is_some() => Some("it has lost its latest commits"),
            () if !prune::unreadable_tasks(db)?.is_empty() => Some("a task cannot be read"),
            () => None,
        })
    };
    find().map_or_else(|error| Some(error.to_string()), |found| found.map(str::to_owned))
}

fn make_private(directory: TempDir) -> std::io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    std::fs::set_permissions(&directory, std::fs::Permissions::from_mode(0o700)).map(|()| directory)
}

/// Puts a copy of the log in `directory` beside a blank database at `path`.
fn adopt_wal(directory: &Path, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    Connection::open(path)?.execute_batch("PRAGMA journal_mode = WAL")?;
    std::fs::copy(directory.join(WAL), path.with_file_name(WAL))?;
    Ok(())
}

fn record(db: &mut Connection, keys: Option<&Keyring>, gaps: &[Gap]) -> rusqlite::Result<()> {
    let records = Vec::from_iter(gaps.iter().flat_map(|gap| gap.record(LossReason::Damage)));
    keys.filter(|_| !gaps.is_empty()).map_or(Ok(()), |keys| batch::record(db, keys, records))
}

fn losses(
    source: &Connection,
    saved: &Connection,
    scanned: &BTreeMap<String, TableScan>,
    gaps: &[Gap],
) -> rusqlite::Result<Vec<String>> {
    let count = |db: &Connection, select: &str| db.query_row(select, [], |it| read::number(it, 0));
    let mut losses = Vec::new();
    for (table, what) in TABLES {
        let Some(TableScan { rows, is_whole, is_counted }) = scanned.get(table) else { continue };
        let tally = (table == "tasks" && !is_whole)
            .then(|| count(source, "SELECT sum(count) FROM tallies").ok())
            .flatten();
        let kept = count(saved, &format!("SELECT count(*) FROM {table}"))?;
        let lost = tally.unwrap_or(0).max(rows.len() as u64).saturating_sub(kept);
        let amount = match (lost, *is_counted || tally.is_some()) {
            (0, true) => continue,
            (0, false) => "an unknown number".to_owned(),
            (_, true) => lost.to_string(),
            (_, false) => format!("at least {lost}"),
        };
        let times = if table == "tasks" { times_of_lost(saved, rows)? } else { String::new() };
        losses.push(format!("{what}: {amount}{times}"));
    }
    for gap in gaps {
        let with = if gap.next.is_none() { ", and whatever else those commits held" } else { "" };
        losses.push(format!("Audit records: {gap}{with}"));
    }
    if scanned.get("links").is_some_and(|links| !links.is_whole) && gaps.is_empty() {
        losses.push("Audit records: possibly some, at the end of the trail".to_owned());
    }
    Ok(losses)
}

/// When the unsaved tasks among `keys` were made, which their keys show.
fn times_of_lost<'a>(
    saved: &Connection,
    keys: impl IntoIterator<Item = &'a i64>,
) -> rusqlite::Result<String> {
    let (mut select, mut span) = (saved.prepare("SELECT 1 FROM tasks WHERE key = ?")?, None);
    for key in keys {
        if !select.exists([key])? {
            let time = AuditPosition(key.cast_unsigned()).time();
            span = Some((span.map_or(time, |(first, _)| first), time));
        }
    }
    Ok(span.map(|(from, to)| format!(", with some made from {from} to {to}")).unwrap_or_default())
}
