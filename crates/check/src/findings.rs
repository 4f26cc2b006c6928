//! Collects the findings of a run, with secrets redacted.

use std::cell::RefCell;

use duta_types::Version;

use crate::catalog::{self, CheckDefinition};
use crate::result::{CheckEvidence, CheckResult, NotPassed, fail};
use crate::{CheckFinding, CheckObserver, CheckOutcome, CheckStatus};

const SHOWN_BYTES: usize = 700;

pub(crate) struct FindingLog<'a> {
    observer: &'a dyn CheckObserver,
    findings: RefCell<Vec<(&'static CheckDefinition, CheckFinding)>>,
    /// Each place that was not examined to the end, with the reason.
    early_stops: RefCell<Vec<(String, String)>>,
}

/// Records findings for one place: the card, one interface, or the agent as a whole.
#[derive(Clone)]
pub(crate) struct FindingRecorder<'a> {
    log: &'a FindingLog<'a>,
    pub(crate) place: String,
    version: Version,
}

impl<'a> FindingLog<'a> {
    pub(crate) fn new(observer: &'a dyn CheckObserver) -> Self {
        Self { observer, findings: RefCell::default(), early_stops: RefCell::default() }
    }

    pub(crate) fn recorder(
        &'a self,
        place: impl Into<String>,
        version: Version,
    ) -> FindingRecorder<'a> {
        FindingRecorder { log: self, place: place.into(), version }
    }

    /// The recorder for findings about the agent as a whole.
    pub(crate) fn agent_recorder(&'a self) -> FindingRecorder<'a> {
        self.recorder("", Version::V1_0)
    }

    /// Returns every check's outcome, and a note for each place that was not checked in full.
    pub(crate) fn finish(&self) -> (Vec<CheckOutcome>, Vec<String>) {
        let (mut findings, early_stops) = (self.findings.take(), self.early_stops.take());
        let reason =
            early_stops.last().map_or("nothing that it applies to was seen", |(_, why)| why);
        let outcomes = catalog::all().map(|check| {
            let own = findings.extract_if(.., |(of, _)| of.id == check.id);
            let mut findings: Vec<_> = own.map(|(_, finding)| finding).collect();
            if findings.is_empty() {
                let spec = check.section(Version::V1_0);
                findings.push(self.finding("", spec, CheckStatus::Skip, reason));
            }
            CheckOutcome { check, findings }
        });
        let notes = early_stops.iter().map(|(place, why)| match &**place {
            "" => self.redact_and_clip(&format!("Not all was checked: {why}")),
            _ => self.redact_and_clip(&format!("{place} was not checked in full: {why}")),
        });
        (outcomes.collect(), notes.collect())
    }

    fn finding(
        &self,
        place: &str,
        spec: String,
        status: CheckStatus,
        detail: &str,
    ) -> CheckFinding {
        CheckFinding {
            place: self.redact_and_clip(place),
            status,
            spec,
            detail: self.redact_and_clip(detail),
            sent: String::new(),
            seen: String::new(),
        }
    }

    pub(crate) fn redact_and_clip(&self, text: &str) -> String {
        let mut text = self.observer.redact(text);
        if text.len() > SHOWN_BYTES {
            text.truncate(text.floor_char_boundary(SHOWN_BYTES));
            text.push('…');
        }
        text
    }
}

impl FindingRecorder<'_> {
    /// Whether this place's version has the rule of `check`. If it does not, a skip is recorded.
    pub(crate) fn applies(&self, check: &'static CheckDefinition) -> bool {
        let applies = check.applies_to(self.version);
        if !applies {
            let why = format!("A2A {} does not ask for it", self.version);
            self.write(check, CheckStatus::Skip, &why, &CheckEvidence::default());
        }
        applies
    }

    pub(crate) fn record(
        &self,
        check: &'static CheckDefinition,
        evidence: &CheckEvidence,
        result: CheckResult,
    ) {
        self.record_with_detail(check, evidence, result.map(|()| check.rule.to_owned()));
    }

    /// Like [`Self::record`], for a pass that has a detail of its own.
    pub(crate) fn record_with_detail(
        &self,
        check: &'static CheckDefinition,
        evidence: &CheckEvidence,
        result: CheckResult<String>,
    ) {
        let (status, detail) = match result {
            Ok(detail) => (CheckStatus::Pass, detail),
            Err(NotPassed::Fail(why)) => (CheckStatus::Fail, why),
            Err(NotPassed::Skip(why)) => (CheckStatus::Skip, why),
        };
        if self.applies(check) {
            self.write(check, status, &detail, evidence);
        }
    }

    pub(crate) fn evaluate(
        &self,
        check: &'static CheckDefinition,
        evidence: &CheckEvidence,
        rule: impl FnOnce() -> CheckResult,
    ) {
        self.record(check, evidence, rule());
    }

    /// Records a pass if `holds`, and otherwise a failure for the reason `why`.
    pub(crate) fn require(
        &self,
        check: &'static CheckDefinition,
        evidence: &CheckEvidence,
        holds: bool,
        why: &str,
    ) {
        self.record(check, evidence, if holds { Ok(()) } else { fail(why) });
    }

    pub(crate) fn skip(&self, checks: &[&'static CheckDefinition], why: &str) {
        for check in checks {
            self.record(check, &CheckEvidence::default(), Err(NotPassed::Skip(why.to_owned())));
        }
    }

    /// Records why checking stops here. The last reason is also given to checks that never ran.
    pub(crate) fn stop_early(&self, why: impl Into<String>) {
        self.log.early_stops.borrow_mut().push((self.place.clone(), why.into()));
    }

    /// For each check and place, the first finding with the greatest status is kept.
    fn write(
        &self,
        check: &'static CheckDefinition,
        status: CheckStatus,
        detail: &str,
        evidence: &CheckEvidence,
    ) {
        let log = self.log;
        let (place, mut findings) = (log.redact_and_clip(&self.place), log.findings.borrow_mut());
        let known = findings.iter().position(|(of, it)| of.id == check.id && it.place == place);
        if known.is_some_and(|at| findings[at].1.status >= status) {
            return;
        }
        let mut finding = log.finding(&self.place, check.section(self.version), status, detail);
        if status == CheckStatus::Fail {
            finding.sent = log.redact_and_clip(&evidence.sent);
            finding.seen = log.redact_and_clip(&evidence.seen);
        }
        match known {
            Some(at) => findings[at].1 = finding,
            None => findings.push((check, finding)),
        }
    }
}
