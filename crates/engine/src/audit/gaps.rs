//! Records the intended gaps in the audit trail, so that a verifier can tell them from tampering.

use duta_trust::audit::{AuditRecord, PURGE, UNAUDITED};
use duta_types::Timestamp;

use crate::Engine;
use crate::store::StoreError;

/// Links may outlast their retention by that retention divided by this number, so that purges and
/// their records are rare.
const RETENTION_SLACK_DIVISOR: u32 = 400;

impl Engine {
    pub(crate) async fn purge_audit(&self, time: Timestamp) -> Result<(), StoreError> {
        let (store, retention) = (&self.0.store, self.limits().audit_retention);
        let before = time.before(retention);
        let is_overdue = |oldest| oldest < before.before(retention / RETENTION_SLACK_DIVISOR);
        if !store.oldest_audit_link().await?.is_some_and(is_overdue) {
            return Ok(());
        }
        let record = AuditRecord { before: Some(before), ..gap_record(time, PURGE, "purged") };
        store.append_audit(record.line()).await?;
        while store.purge_audit_links(before).await? {}
        Ok(())
    }

    /// Records that this server will not add to an audit trail that already exists.
    pub(crate) async fn record_audit_disabled(&self) -> Result<(), StoreError> {
        if self.limits().audit || self.0.store.oldest_audit_link().await?.is_none() {
            return Ok(());
        }
        self.0.store.append_audit(gap_record(Timestamp::now(), UNAUDITED, "started").line()).await
    }
}

fn gap_record<'a>(time: Timestamp, operation: &'a str, outcome: &'a str) -> AuditRecord<'a> {
    AuditRecord { time, operation, outcome, ..AuditRecord::default() }
}
