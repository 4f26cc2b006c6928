//! Large objects, which hold the bytes of large segments in pieces.
//!
//! An object is loose until a segment takes it, and again once that segment is deleted. Only a loose
//! object gains or loses pieces, so both can take many transactions and no reader sees them.

use bytes::Bytes;
use duta_engine::Owner;
use duta_engine::store::CommitError;
use rusqlite::{Connection, Result, params};

use super::compression::{compress, damaged, decompress};
use crate::change::ChangeResult;
use crate::maintenance::CallerErasure;

/// The size of every piece but an object's last, before compression. It is part of the stored format.
/// Writing a piece takes about as long as a sync does.
pub(super) const PIECE: usize = 512 << 10;
/// How many pieces one commit deletes. SQLite reads each page that it frees.
pub(super) const DELETED_PIECES: usize = 4;

pub(super) struct Piece {
    pub(super) object: i64,
    pub(super) number: i64,
    pub(super) owner: Owner,
    pub(super) bytes: Bytes,
}

/// Adds a piece to a loose object, which the first piece makes. It is refused if an erasure has
/// deleted the object meanwhile.
pub(super) fn add_piece(db: &Connection, piece: &Piece) -> Result<ChangeResult> {
    if piece.number == 0 {
        let mut loose = db.prepare_cached("INSERT INTO loose_objects VALUES (?, ?)")?;
        loose.execute(params![piece.object, piece.owner.as_str()])?;
    } else if !is_loose(db, piece.object)? {
        return Ok(Err(CommitError::Fenced));
    }
    insert(db, piece.object, piece.number, &piece.bytes).map(|()| Ok(Vec::new()))
}

/// Writes a whole object for a segment to have, and returns its number.
pub(super) fn import(db: &Connection, bytes: &[u8]) -> Result<i64> {
    let object = next(db)?;
    let mut pieces = (0..).zip(bytes.chunks(PIECE));
    pieces.try_for_each(|(number, piece)| insert(db, object, number, piece)).map(|()| object)
}

fn insert(db: &Connection, object: i64, number: i64, bytes: &[u8]) -> Result<()> {
    db.prepare_cached("INSERT INTO pieces VALUES (?, ?, ?)")?
        .execute((object, number, compress(bytes)))
        .map(drop)
}

/// A number above that of every object.
pub(super) fn next(db: &Connection) -> Result<i64> {
    let sql = "SELECT max(coalesce((SELECT max(object) FROM pieces), 0),
                          coalesce((SELECT max(object) FROM loose_objects), 0)) + 1";
    db.prepare_cached(sql)?.query_row([], |row| row.get(0))
}

/// Whether an object has all the pieces for `size` bytes.
pub(super) fn is_whole(db: &Connection, object: i64, size: usize) -> Result<bool> {
    let mut count = db.prepare_cached("SELECT count(*) FROM pieces WHERE object = ?")?;
    Ok(count.query_row([object], |row| row.get::<_, u32>(0))? as usize == size.div_ceil(PIECE))
}

fn is_loose(db: &Connection, object: i64) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM loose_objects WHERE object = ?")?.exists([object])
}

/// Marks an object as no longer loose.
pub(super) fn forget_loose(db: &Connection, object: i64) -> Result<()> {
    db.prepare_cached("DELETE FROM loose_objects WHERE object = ?")?.execute([object]).map(drop)
}

/// Joins the pieces of an object of `size` bytes.
pub(super) fn read(db: &Connection, object: i64, size: i64) -> Result<Bytes> {
    let (size, mut bytes) = (usize::try_from(size).map_err(|_| damaged())?, Vec::new());
    bytes.try_reserve_exact(size).map_err(|_| damaged())?;
    let mut select =
        db.prepare_cached("SELECT bytes FROM pieces WHERE object = ? ORDER BY number")?;
    let mut pieces = select.query([object])?;
    while let Some(piece) = pieces.next()? {
        decompress(piece.get_ref(0)?.as_blob()?, PIECE.min(size - bytes.len()), &mut bytes)?;
    }
    if bytes.len() == size { Ok(bytes.into()) } else { Err(damaged()) }
}

/// Each loose object, with how many pieces it has.
pub(super) fn loose(db: &Connection) -> Result<Vec<(i64, u32)>> {
    let sql = "SELECT object, (SELECT count(*) FROM pieces WHERE object = loose_objects.object)
               FROM loose_objects";
    db.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect()
}

/// Deletes a few pieces of an object if it is loose, and the object with the last of them.
pub(super) fn delete_some(db: &Connection, object: i64) -> Result<()> {
    if !is_loose(db, object)? {
        return Ok(());
    }
    let sql =
        "DELETE FROM pieces WHERE rowid IN (SELECT rowid FROM pieces WHERE object = ? LIMIT ?)";
    db.prepare_cached(sql)?.execute([object, DELETED_PIECES as i64])?;
    match db.prepare_cached("SELECT 1 FROM pieces WHERE object = ?")?.exists([object])? {
        true => Ok(()),
        false => forget_loose(db, object),
    }
}

/// Deletes all of a caller's loose objects, even those that a server is still writing.
pub(super) fn erase_loose(db: &Connection, erasure: &CallerErasure) -> Result<()> {
    const THEIRS: &str = "FROM loose_objects WHERE owner = ? OR ? AND owner GLOB 'anonymous@*'";
    let whose = params![erasure.0, erasure.is_anonymous()];
    db.execute(&format!("DELETE FROM pieces WHERE object IN (SELECT object {THEIRS})"), whose)?;
    db.execute(&format!("DELETE {THEIRS}"), whose).map(drop)
}
