//! Reading the audit trail a page at a time, as the console does.

use std::time::Duration;

use duta::types::Timestamp;
use duta::{Server, Skills};
use duta_server::ServiceExt;
use duta_trust::audit::{AuditFilter, AuditRecord};

use crate::host::Host;

#[tokio::test]
async fn the_records_before_a_time_are_found_behind_a_burst_that_is_larger_than_a_search() {
    let host = Host::start(Server::new(Skills::new("Idle", "Does nothing."))).await;
    let engine = host.service.engine();
    let record = |time, reason: &str| AuditRecord { time, reason, ..AuditRecord::default() }.line();
    let early = Timestamp::now();
    engine.store().append_audit(record(early, "wanted")).await.unwrap();
    let until = early.after(Duration::from_millis(1));
    tokio::time::sleep(Duration::from_millis(5)).await;
    // Each read ends at a link that is over its size, so these take more reads than a search has.
    for bytes in (0..9).rev().map(|read| 33_000 << read.min(7)) {
        engine.store().append_audit(record(until, &"x".repeat(bytes))).await.unwrap();
    }

    let filter = AuditFilter { until: Some(until), ..AuditFilter::default() };
    let page = engine.audit_page(&filter, None).await.unwrap();
    assert!(
        matches!(&page.records[..], [only] if only.as_str().contains("wanted")),
        "{:?}",
        page.next
    );
}
