//! Reads the audit trail from its end, a page at a time.

use std::time::Duration;

use duta_trust::audit::{AuditFilter, is_erased};
use duta_types::{Error, Json};

use crate::store::AuditPosition;
use crate::{Engine, TaskId};

const PAGE_RECORDS: usize = 100;
const FIRST_READ_BYTES: usize = 32 << 10;
/// No index serves a filter, so a page makes at most this many reads, each twice as large as the
/// last. Reads of the second after `until` are not counted, since a busy server fills them all.
const READS: u32 = 8;
const MAX_READ_BYTES: usize = FIRST_READ_BYTES << (READS - 1);

/// Audit records, newest first. Their signatures have not been verified.
#[derive(Debug, Default)]
pub struct AuditPage {
    /// About a hundred records, or as many as a bounded search found.
    pub records: Vec<Json>,
    /// The token of the next page, if there may be one.
    pub next: Option<String>,
}

impl Engine {
    /// The records that match `filter`, from the end of the trail or from an earlier page's `next`.
    pub async fn audit_page(
        &self,
        filter: &AuditFilter,
        next: Option<&str>,
    ) -> Result<AuditPage, Error> {
        let next = next.map(|next| next.parse().map(AuditPosition)).transpose();
        let next = next.map_err(|_| Error::field("next", "is not that of a page"))?;
        // A record is made a moment before its link.
        let until = filter.until.map(|time| AuditPosition::at(time.after(Duration::from_secs(1))));
        let mut before = next.or(until).unwrap_or(AuditPosition::END).min(AuditPosition::END);
        let floor = filter.since.max(filter.task.as_deref().and_then(TaskId::time_of));
        let (floor, mut records) = (floor.map_or(AuditPosition(0), AuditPosition::at), Vec::new());
        let end = filter.until.map_or(AuditPosition::END, AuditPosition::at);
        let (mut counted, mut bytes) = (0, FIRST_READ_BYTES);
        while counted < READS {
            counted += u32::from(before <= end);
            let links = self.0.store.audit_links(before, bytes).await?;
            bytes = MAX_READ_BYTES.min(bytes * 2);
            let is_last = links.last().is_none_or(|(position, _)| *position < floor);
            for (position, link) in links.iter().take_while(|(position, _)| *position >= floor) {
                if records.len() >= PAGE_RECORDS {
                    return Ok(AuditPage { records, next: Some(before.0.to_string()) });
                }
                let wanted = link.lines().filter(|line| filter.admits(line) && !is_erased(line));
                let newest_first = Vec::from_iter(wanted).into_iter().rev();
                records.extend(newest_first.filter_map(|line| serde_json::from_slice(line).ok()));
                before = *position;
            }
            if is_last {
                return Ok(AuditPage { records, next: None });
            }
        }
        Ok(AuditPage { records, next: Some(before.0.to_string()) })
    }
}
