//! The targets, and what was measured against each.

use std::cell::RefCell;
use std::fmt;

use crate::figures::{heading, show};

#[derive(Default)]
pub(crate) struct Scorecard {
    lines: RefCell<Vec<Line>>,
    pairs: RefCell<Vec<Pair>>,
}

struct Line {
    what: String,
    measured: f64,
    target: Target,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// Duta's rate and a peer's at the same work, for the chart.
#[derive(Clone)]
pub(crate) struct Pair {
    pub(crate) work: String,
    pub(crate) duta: f64,
    pub(crate) peer: &'static str,
    pub(crate) theirs: f64,
}

impl Scorecard {
    pub(crate) fn judge(&self, what: impl Into<String>, measured: f64, target: Target) {
        self.lines.borrow_mut().push(Line { what: what.into(), measured, target });
    }

    /// Charts two rates. Duta's must be `at_least` so many times the peer's, if that is given.
    pub(crate) fn compare(
        &self,
        work: &str,
        duta: f64,
        (peer, theirs): (&'static str, f64),
        at_least: Option<f64>,
    ) {
        self.pairs.borrow_mut().push(Pair { work: work.to_owned(), duta, peer, theirs });
        if let Some(times) = at_least {
            self.judge(format!("{work}: rate ÷ {peer}"), duta / theirs, Target::AtLeast(times));
        }
    }

    pub(crate) fn pairs(&self) -> Vec<Pair> {
        self.pairs.borrow().clone()
    }

    pub(crate) fn all_met(&self) -> bool {
        self.lines.borrow().iter().all(Line::is_met)
    }

    pub(crate) fn print(&self) {
        heading("Targets", &["What", "Measured", "Target", ""]);
        for line in self.lines.borrow().iter() {
            let verdict = if line.is_met() { "met" } else { "**missed**" };
            println!("| {} | {} | {} | {verdict} |", line.what, show(line.measured), line.target);
        }
    }
}

impl Line {
    fn is_met(&self) -> bool {
        match self.target {
            Target::AtLeast(bound) => self.measured >= bound,
            Target::AtMost(bound) => self.measured <= bound,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(f, "≥ {bound}"),
            Self::AtMost(bound) => write!(f, "≤ {bound}"),
        }
    }
}
