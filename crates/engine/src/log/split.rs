//! Separates a commit's artifacts from its other events, so that a list need not read them.

use crate::store::{Segment, TaskSummary};

/// How the line of an artifact's event starts.
const ARTIFACT: &[u8] = br#"{"artifact":"#;
/// Smaller artifacts stay among the other events, since more rows would cost more than they save,
/// and the console searches a quick task's result only if that is in its first segment.
const MIN_BYTES: usize = TaskSummary::OPENING_BYTES;

/// Consecutive events of one commit, which a store keeps as a segment of their own.
#[derive(Debug, PartialEq)]
pub struct SegmentPart {
    /// The events.
    pub segment: Segment,
    /// The number of the last of them.
    pub last: u64,
    /// Whether every one of them is an artifact's.
    pub is_artifacts: bool,
}

/// Lines of one kind, which end at the offset `end` with the event numbered `last`.
struct Run {
    end: usize,
    last: u64,
    is_artifacts: bool,
}

/// Cuts `segment`, whose last event is numbered `last`, around its large artifacts. The parts share
/// its bytes, and together have all of them.
pub fn split_artifacts(segment: Segment, last: u64) -> Vec<SegmentPart> {
    let Segment { mut first, bytes } = segment.clone();
    let may_split = bytes.len() >= MIN_BYTES || bytes.starts_with(ARTIFACT);
    let runs = if may_split { runs(&segment) } else { Vec::new() };
    // Events are numbered by their lines, so a segment whose lines do not add up stays whole.
    if runs.last().is_none_or(|run| (run.end, run.last) != (bytes.len(), last)) {
        return vec![SegmentPart { segment, last, is_artifacts: false }];
    }
    let mut start = 0;
    let parts = runs.into_iter().map(|Run { end, last, is_artifacts }| {
        let segment = Segment { first, bytes: bytes.slice(start..end) };
        (start, first) = (end, last + 1);
        SegmentPart { segment, last, is_artifacts }
    });
    parts.collect()
}

fn runs(segment: &Segment) -> Vec<Run> {
    let (mut by_kind, mut start) = (Vec::new(), 0);
    for (last, line_end) in (segment.first..).zip(memchr::memchr_iter(b'\n', &segment.bytes)) {
        let is_artifacts = segment.bytes[start..].starts_with(ARTIFACT);
        start = line_end + 1;
        extend(&mut by_kind, Run { end: start, last, is_artifacts });
    }
    if by_kind.len() == 1 {
        return by_kind;
    }
    let (mut runs, mut start) = (Vec::new(), 0);
    for mut run in by_kind {
        run.is_artifacts &= run.end - start >= MIN_BYTES;
        start = run.end;
        extend(&mut runs, run);
    }
    runs
}

fn extend(runs: &mut Vec<Run>, next: Run) {
    runs.pop_if(|run| run.is_artifacts == next.is_artifacts);
    runs.push(next);
}
