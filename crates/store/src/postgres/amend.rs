//! An operator's changes to entries and to the audit trail, beside any replicas.

use duta_trust::audit::{caller_bytes, erase_records};
use duta_trust::{KeyPurpose, Keyring};

use super::copy::UNHURRIED;
use super::database::{BEGIN, HOLD};
use super::erase::COMMANDS_TURN;
use super::pool::Result;
use super::sql::sql;
use super::{Database, links};
use crate::chain::{self, OWN_CHAIN};
use crate::erase::BATCH;
use crate::{Amendment, OpenError};

impl Database {
    pub(crate) async fn amend(
        &self,
        amendment: &Amendment,
    ) -> std::result::Result<bool, OpenError> {
        let keys = self.keys(None, |_| {}).await?;
        match self.try_amend(amendment, &keys).await {
            Err(fault) if fault.is_conflict() => Ok(false),
            amended => amended.map_err(|fault| self.failure(fault)),
        }
    }

    async fn try_amend(&self, amendment: &Amendment, keys: &Keyring) -> Result<bool> {
        let Amendment { replaced, deleted, audit } = amendment;
        let replace = "
            UPDATE duta_entries AS e SET (version, open, document) = (n.version, n.open, n.document)
            FROM unnest($1, $2, $3, $4) AS n (key, version, open, document)
            WHERE e.key = n.key AND e.version = n.version - 1 RETURNING 1";
        let replace = (sql(replace).column(replaced, |it| &*it.key))
            .column(replaced, |it| it.version.cast_signed())
            .column(replaced, |it| it.is_open)
            .column(replaced, |it| &*it.document);
        let mut session = self.pool.session().await?;
        let opening = [sql(BEGIN), sql(HOLD), sql(COMMANDS_TURN), replace];
        if session.pipeline(&opening).await?.pop().unwrap_or_default().len() != replaced.len() {
            session.discard();
            return Ok(false);
        }
        let tip = links::tip(&mut session, OWN_CHAIN).await?;
        let link = (!audit.is_empty()).then(|| chain::extend(&tip, OWN_CHAIN, audit.clone(), keys));
        let delete =
            sql("DELETE FROM duta_entries WHERE key = ANY($1)").column(deleted, |it| &**it);
        session
            .pipeline(&[delete, links::insert(link.as_slice()), sql("COMMIT")])
            .await
            .map(|_| true)
    }

    pub(crate) async fn erase_name(&self, caller: &str) -> std::result::Result<u64, OpenError> {
        let keys = self.keys(None, |_| {}).await?;
        self.try_erase_name(caller, &keys).await.map_err(|fault| self.failure(fault))
    }

    async fn try_erase_name(&self, caller: &str, keys: &Keyring) -> Result<u64> {
        let spending = "DELETE FROM duta_spending WHERE caller = $1
                        OR $1 = 'anonymous'::bytea AND position('anonymous@'::bytea IN caller) = 1";
        self.pool.query(sql(spending).bind(caller.as_bytes())).await?;
        let (mut total, mut after) = (0, 0_i64);
        loop {
            let theirs = "SELECT place, records FROM duta_links
                          WHERE place > $1 AND position($2 IN records) > 0 ORDER BY place LIMIT $3";
            let theirs = sql(theirs).bind(after).bind(caller_bytes(caller)).bind(i64::from(BATCH));
            let search = [sql(BEGIN), sql(UNHURRIED), theirs, sql("COMMIT")];
            let rows = self.pool.session().await?.pipeline(&search).await?.swap_remove(2);
            let mut found = Vec::new();
            for row in &rows {
                let (place, records): (i64, &[u8]) = (row.try_get(0)?, row.try_get(1)?);
                found.push((
                    place,
                    records,
                    erase_records(records, caller, keys.current(KeyPurpose::Audit)),
                ));
            }
            let Some((last, ..)) = found.last() else { return Ok(total) };
            after = *last;
            let update = "UPDATE duta_links AS l SET records = n.kept
                          FROM unnest($1, $2, $3) AS n (place, records, kept)
                          WHERE l.place = n.place AND l.records = n.records RETURNING l.place";
            let update = (sql(update).column(&found, |(place, ..)| *place))
                .column(&found, |(_, records, _)| *records)
                .column(&found, |(.., (kept, _))| &kept[..]);
            let updated = self.pool.query(update).await?;
            let updated = Vec::from_iter(updated.iter().map(|row| row.get::<_, i64>(0)));
            for (place, _, (_, count)) in &found {
                match updated.contains(place) {
                    true => total += count,
                    // A purge or another erasure has changed it, so it is looked at again.
                    false => after = after.min(place - 1),
                }
            }
        }
    }
}
