//! Claims, and the way to find one by its digest.
//!
//! Digests are random, so an index that took each as it came would have a whole page written for
//! each. A claim is appended to its table, and at first is found from memory. Once many wait, they
//! are filed in the index in order, a few with each commit and many to a page.

use std::collections::BTreeSet;

use duta_engine::TaskId;
use duta_engine::store::Claim;
use duta_types::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::read;

/// How many claims wait before they are filed. A start has to read about as many.
const BACKLOG: usize = 1 << 16;
/// A commit files twice as many as it adds, and at least so many.
const MIN_FILED: usize = 128;

/// A claim's entry in the index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Card {
    prefix: i32,
    serial: i64,
}

/// The committed claims that the index may lack. Only a server adds claims, so it knows them all.
#[derive(Default)]
pub(super) struct Unfiled(Mutex<Tray>);

#[derive(Default)]
struct Tray {
    cards: BTreeSet<Card>,
    last_serial: i64,
    filing: Option<Filing>,
}

/// A pass through the index, which files the claims up to a serial.
#[derive(Clone, Copy)]
struct Filing {
    upto: i64,
    /// `None` at its end.
    next: Option<Card>,
}

/// What one transaction does to the claims.
pub(super) struct Intake<'a> {
    unfiled: &'a Unfiled,
    added: BTreeSet<Card>,
    filing: Option<Filing>,
}

impl Unfiled {
    pub(super) fn read(db: &Connection) -> Result<Self> {
        let filed: i64 = db.query_row("SELECT serial FROM claims_filed", [], |row| row.get(0))?;
        let mut later = db.prepare("SELECT digest, serial FROM claims WHERE serial > ?")?;
        let cards: BTreeSet<_> = later.query_map([filed], card)?.collect::<Result<_>>()?;
        let last_serial = cards.iter().map(|card| card.serial).max().unwrap_or(filed);
        Ok(Self(Mutex::new(Tray { cards, last_serial, filing: None })))
    }

    /// `db` must not have begun to read, or it could miss a claim that has been filed since.
    pub(super) fn claimant(
        &self,
        db: &Connection,
        digest: &[u8; 32],
        now: Timestamp,
    ) -> Result<Option<TaskId>> {
        let serials = serials(&self.0.lock().cards, digest);
        if let Some(holder) = claimant_among(db, serials, digest, now)? {
            return Ok(Some(holder));
        }
        let sql = "SELECT task, secret FROM claims_by_digest CROSS JOIN claims USING (serial)
                   WHERE prefix = ? AND digest = ? AND expires > ?";
        let wanted = params![prefix(digest), digest, now.millis()];
        db.prepare_cached(sql)?.query_row(wanted, read::id).optional()
    }

    pub(super) fn intake(&self) -> Intake<'_> {
        Intake { unfiled: self, added: BTreeSet::new(), filing: None }
    }
}

impl Intake<'_> {
    pub(super) fn claimant(&self, db: &Connection, digest: &[u8; 32]) -> Result<Option<TaskId>> {
        let now = Timestamp::now();
        match claimant_among(db, serials(&self.added, digest), digest, now)? {
            None => self.unfiled.claimant(db, digest, now),
            holder => Ok(holder),
        }
    }

    pub(super) fn hold(&mut self, db: &Connection, claim: &Claim, task: &TaskId) -> Result<()> {
        let serial = self.unfiled.0.lock().last_serial + self.added.len() as i64 + 1;
        let row =
            (serial, claim.digest, task.key.cast_signed(), task.secret, claim.expires.millis());
        db.prepare_cached("INSERT INTO claims VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
        self.added.insert(Card { prefix: prefix(&claim.digest), serial });
        Ok(())
    }

    /// Lets the claim on `digest` expire at once, if `task` holds it.
    pub(super) fn release(&self, db: &Connection, digest: &[u8; 32], task: &TaskId) -> Result<()> {
        let mut all = serials(&self.unfiled.0.lock().cards, digest);
        all.extend(serials(&self.added, digest));
        let mut filed =
            db.prepare_cached("SELECT serial FROM claims_by_digest WHERE prefix = ?")?;
        for serial in filed.query_map([prefix(digest)], |row| row.get(0))? {
            all.push(serial?);
        }
        let sql = "UPDATE claims SET expires = 0 WHERE serial = ? AND digest = ? AND task = ?";
        let mut expire = db.prepare_cached(sql)?;
        let key = task.key.cast_signed();
        all.into_iter().try_for_each(|serial| expire.execute((serial, digest, key)).map(drop))
    }

    /// Deletes claims that have expired.
    pub(super) fn purge(&self, db: &Connection, cards: &[Card]) -> Result<()> {
        let mut claim = db.prepare_cached("DELETE FROM claims WHERE serial = ?")?;
        let mut entry =
            db.prepare_cached("DELETE FROM claims_by_digest WHERE prefix = ? AND serial = ?")?;
        for card in cards {
            claim.execute([card.serial])?;
            entry.execute((card.prefix, card.serial))?;
            // Nobody looks for it any more, even if this is rolled back.
            self.unfiled.0.lock().cards.remove(card);
        }
        Ok(())
    }

    /// Files this transaction's share of the backlog.
    pub(super) fn file_some(&mut self, db: &Connection) -> Result<()> {
        let tray = self.unfiled.0.lock();
        let first = Filing { upto: tray.last_serial, next: tray.cards.first().copied() };
        let due = tray.filing.or((tray.cards.len() >= BACKLOG).then_some(first));
        let Some(Filing { upto, next: Some(from) }) = due.filter(|_| !self.added.is_empty()) else {
            return Ok(());
        };
        let mut rest = tray.cards.range(from..).filter(|card| card.serial <= upto).copied();
        let share = Vec::from_iter(rest.by_ref().take(MIN_FILED.max(2 * self.added.len())));
        let filing = Filing { upto, next: rest.next() };
        drop(tray);
        self.filing = Some(filing);
        file(db, share, filing)
    }

    /// Files all that was added, to a store that had no claims.
    pub(super) fn file_all(self, db: &Connection) -> Result<()> {
        let upto = self.added.len() as i64;
        file(db, self.added, Filing { upto, next: None })
    }

    /// Says that the transaction has been committed.
    pub(super) fn confirm(self) {
        let mut tray = self.unfiled.0.lock();
        tray.last_serial += self.added.len() as i64;
        tray.cards.extend(self.added);
        tray.filing = self.filing.or(tray.filing);
        if let Some(Filing { upto, .. }) = tray.filing.take_if(|filing| filing.next.is_none()) {
            tray.cards.retain(|card| card.serial > upto);
        }
    }
}

pub(super) fn expired(db: &Connection, now: Timestamp, limit: usize) -> Result<Vec<Card>> {
    let sql = "SELECT digest, serial FROM claims WHERE expires <= ? LIMIT ?";
    db.prepare_cached(sql)?.query_map([now.millis(), limit as i64], card)?.collect()
}

/// A pass that a restart has cut short is made again, so a card may be there already.
fn file(db: &Connection, cards: impl IntoIterator<Item = Card>, filing: Filing) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO claims_by_digest VALUES (?, ?)")?;
    cards.into_iter().try_for_each(|card| insert.execute((card.prefix, card.serial)).map(drop))?;
    if filing.next.is_none() {
        db.execute("UPDATE claims_filed SET serial = ?", [filing.upto])?;
    }
    Ok(())
}

fn claimant_among(
    db: &Connection,
    serials: Vec<i64>,
    digest: &[u8; 32],
    now: Timestamp,
) -> Result<Option<TaskId>> {
    let sql = "SELECT task, secret FROM claims WHERE serial = ? AND digest = ? AND expires > ?";
    let holder = |serial| {
        let wanted = params![serial, digest, now.millis()];
        db.prepare_cached(sql)?.query_row(wanted, read::id).optional()
    };
    serials.into_iter().find_map(|serial: i64| holder(serial).transpose()).transpose()
}

fn serials(cards: &BTreeSet<Card>, digest: &[u8; 32]) -> Vec<i64> {
    let prefix = prefix(digest);
    let alike = cards.range(Card { prefix, serial: 0 }..).take_while(|card| card.prefix == prefix);
    alike.map(|card| card.serial).collect()
}

fn card(row: &Row<'_>) -> Result<Card> {
    Ok(Card { prefix: prefix(&row.get(0)?), serial: row.get(1)? })
}

fn prefix(&[a, b, c, d, ..]: &[u8; 32]) -> i32 {
    i32::from_be_bytes([a, b, c, d])
}
