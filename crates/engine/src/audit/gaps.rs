//! Gaps that are meant, and the records that tell them from a removal.

use duta_trust::audit::{PURGE, Record, UNAUDITED};
use duta_types::Timestamp;

use crate::Engine;
use crate::store::StoreError;

/// Links may outlast their retention by this part of it, so that purges and their records are few.
const SLACK: u32 = 400;

impl Engine {
    pub(crate) async fn purge_audit(&self, time: Timestamp) -> Result<(), StoreError> {
        let (store, retention) = (&self.0.store, self.0.limits.audit_retention);
        let before = time.before(retention);
        let is_overdue = |oldest| oldest < before.before(retention / SLACK);
        if !store.oldest_audit_link().await?.is_some_and(is_overdue) {
            return Ok(());
        }
        let (operation, outcome) = (PURGE, "purged");
        let record = Record { time, operation, outcome, before: Some(before), ..Record::default() };
        store.append_audit(record.line()).await?;
        while store.purge_audit_links(before).await? {}
        Ok(())
    }

    /// Marks a trail that this server is not going to add to.
    pub(crate) async fn admit_to_no_audit(&self) -> Result<(), StoreError> {
        if self.0.limits.audit || self.0.store.oldest_audit_link().await?.is_none() {
            return Ok(());
        }
        let (time, operation, outcome) = (Timestamp::now(), UNAUDITED, "started");
        self.0
            .store
            .append_audit(Record { time, operation, outcome, ..Record::default() }.line())
            .await
    }
}
