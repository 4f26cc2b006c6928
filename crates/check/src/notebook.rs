//! Where findings gather during a run.

use std::cell::RefCell;

use duta_types::Version;

use crate::catalog::{self, Check};
use crate::verdict::{Evidence, Miss, Verdict};
use crate::{Audience, Finding, Outcome, Status};

const SHOWN_BYTES: usize = 700;

pub(crate) struct Notebook<'a> {
    audience: &'a dyn Audience,
    findings: RefCell<Vec<(&'static Check, Finding)>>,
    /// Each place that was not examined to the end, with the reason.
    stops: RefCell<Vec<(String, String)>>,
}

/// The notebook, opened at the card or at one interface.
#[derive(Clone)]
pub(crate) struct Page<'a> {
    notebook: &'a Notebook<'a>,
    pub(crate) place: String,
    version: Version,
}

impl<'a> Notebook<'a> {
    pub(crate) fn new(audience: &'a dyn Audience) -> Self {
        Self { audience, findings: RefCell::default(), stops: RefCell::default() }
    }

    pub(crate) fn page(&'a self, place: impl Into<String>, version: Version) -> Page<'a> {
        Page { notebook: self, place: place.into(), version }
    }

    /// The page of the agent as a whole.
    pub(crate) fn cover(&'a self) -> Page<'a> {
        self.page("", Version::V1_0)
    }

    /// Every check's outcome, and a note for each stop.
    pub(crate) fn close(&self) -> (Vec<Outcome>, Vec<String>) {
        let (mut findings, stops) = (self.findings.take(), self.stops.take());
        let reason = stops.last().map_or("nothing that it applies to was seen", |(_, why)| why);
        let outcomes = catalog::all().map(|check| {
            let own = findings.extract_if(.., |(of, _)| of.id == check.id);
            let mut findings: Vec<_> = own.map(|(_, finding)| finding).collect();
            if findings.is_empty() {
                findings.push(self.finding("", check.section(Version::V1_0), Status::Skip, reason));
            }
            Outcome { check, findings }
        });
        let notes = stops.iter().map(|(place, why)| match &**place {
            "" => self.shown(&format!("Not all was checked: {why}")),
            _ => self.shown(&format!("{place} was not checked in full: {why}")),
        });
        (outcomes.collect(), notes.collect())
    }

    fn finding(&self, place: &str, spec: String, status: Status, detail: &str) -> Finding {
        let (sent, seen) = Default::default();
        Finding { place: self.shown(place), status, spec, detail: self.shown(detail), sent, seen }
    }

    pub(crate) fn shown(&self, text: &str) -> String {
        let mut text = self.audience.conceal(text);
        if text.len() > SHOWN_BYTES {
            text.truncate(text.floor_char_boundary(SHOWN_BYTES));
            text.push('…');
        }
        text
    }
}

impl Page<'_> {
    /// Whether this version asks for `check`. If not, that is noted.
    pub(crate) fn has(&self, check: &'static Check) -> bool {
        let applies = check.applies_to(self.version);
        if !applies {
            let why = format!("A2A {} does not ask for it", self.version);
            self.write(check, Status::Skip, &why, &Evidence::default());
        }
        applies
    }

    pub(crate) fn note(&self, check: &'static Check, evidence: &Evidence, verdict: Verdict) {
        self.note_with(check, evidence, verdict.map(|()| check.rule.to_owned()));
    }

    /// The same, for a pass that has something to say.
    pub(crate) fn note_with(
        &self,
        check: &'static Check,
        evidence: &Evidence,
        verdict: Verdict<String>,
    ) {
        let (status, detail) = match verdict {
            Ok(detail) => (Status::Pass, detail),
            Err(Miss::Fail(why)) => (Status::Fail, why),
            Err(Miss::Skip(why)) => (Status::Skip, why),
        };
        if self.has(check) {
            self.write(check, status, &detail, evidence);
        }
    }

    pub(crate) fn judge(
        &self,
        check: &'static Check,
        evidence: &Evidence,
        judgement: impl FnOnce() -> Verdict,
    ) {
        self.note(check, evidence, judgement());
    }

    pub(crate) fn skip(&self, checks: &[&'static Check], why: &str) {
        for check in checks {
            self.note(check, &Evidence::default(), Err(Miss::Skip(why.to_owned())));
        }
    }

    /// Says why this place gets no further. That is also why a check with no finding has none.
    pub(crate) fn stop(&self, why: impl Into<String>) {
        self.notebook.stops.borrow_mut().push((self.place.clone(), why.into()));
    }

    /// A place keeps its first finding of the greatest status.
    fn write(&self, check: &'static Check, status: Status, detail: &str, evidence: &Evidence) {
        let notebook = self.notebook;
        let (place, mut findings) = (notebook.shown(&self.place), notebook.findings.borrow_mut());
        let known = findings.iter().position(|(of, it)| of.id == check.id && it.place == place);
        if known.is_some_and(|at| findings[at].1.status >= status) {
            return;
        }
        let mut finding =
            notebook.finding(&self.place, check.section(self.version), status, detail);
        if status == Status::Fail {
            finding.sent = notebook.shown(&evidence.sent);
            finding.seen = notebook.shown(&evidence.seen);
        }
        match known {
            Some(at) => findings[at].1 = finding,
            None => findings.push((check, finding)),
        }
    }
}
