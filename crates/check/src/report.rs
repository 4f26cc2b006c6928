//! What a run found. Its texts quote the agent, so escape them for wherever they go.

use serde::Serialize;

use crate::catalog::Check;

/// The result of every check, and an account of the visit.
#[derive(Debug)]
pub struct Report {
    /// One for each check, in the catalog's order.
    pub outcomes: Vec<Outcome>,
    /// What was not examined to the end, and what was left behind.
    pub notes: Vec<String>,
    /// How many requests were sent.
    pub requests: usize,
    /// How many of them were messages.
    pub messages: usize,
    /// Why the lack of a failure says little, if that is so.
    pub shortfall: Option<Shortfall>,
}

/// What kept a run from judging the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// Every call was refused: with the user's credential, or though the card asks for none.
    TurnedAway,
    /// No interface could be called, or none let a call through.
    NothingAnswered,
    /// The time ran out.
    OutOfTime,
}

/// The result of one check.
#[derive(Debug)]
pub struct Outcome {
    /// The check.
    pub check: &'static Check,
    /// One for each place that it was tried at, and never none.
    pub findings: Vec<Finding>,
}

/// The result of one check at one place.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The card or an interface. It is empty for the agent as a whole.
    pub place: String,
    /// How it went.
    pub status: Status,
    /// The section, in the version that the place speaks.
    pub spec: String,
    /// What is wrong, or why it was skipped.
    pub detail: String,
    /// The start of the request that shows a failure.
    pub sent: String,
    /// The start of its reply.
    pub seen: String,
}

/// Where a check is tried more than once, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It could not be tested.
    Skip,
    /// It was tested, and held.
    Pass,
    /// It was tested, and did not hold.
    Fail,
}

impl Outcome {
    /// The first of the findings that decide it.
    pub fn decisive(&self) -> &Finding {
        self.findings.iter().rev().max_by_key(|it| it.status).expect("there is always a finding")
    }

    /// A failure anywhere, or else a pass anywhere, or else a skip.
    pub fn status(&self) -> Status {
        self.decisive().status
    }

    /// What was found, and where.
    pub fn detail(&self) -> String {
        let status = self.status();
        let groups = self.grouped(status).into_iter().map(|(first, places)| match &*places {
            "" => first.detail.clone(),
            _ => format!("{} ({places})", first.detail),
        });
        let skipped = self.findings.iter().filter(|it| it.status == Status::Skip).count();
        let gap = (status == Status::Pass && skipped > 0).then(|| format!("skipped on {skipped}"));
        Vec::from_iter(groups.chain(gap)).join("; ")
    }

    /// The findings of one status. Those that say the same come as the first, with all their places.
    pub fn grouped(&self, status: Status) -> Vec<(&Finding, String)> {
        let mut groups: Vec<(&Finding, String)> = Vec::new();
        for finding in self.findings.iter().filter(|it| it.status == status) {
            match groups.iter_mut().find(|(first, _)| first.detail == finding.detail) {
                Some((_, places)) => places.extend([", ", &finding.place]),
                None => groups.push((finding, finding.place.clone())),
            }
        }
        groups
    }
}
