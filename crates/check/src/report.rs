//! The report of a run. Its texts quote the agent, so escape them for wherever they go.

use serde::Serialize;

use crate::catalog::CheckDefinition;

/// The result of every check, and a summary of the run.
#[derive(Debug)]
pub struct CheckReport {
    /// One outcome for each check, in the catalog's order.
    pub outcomes: Vec<CheckOutcome>,
    /// What was not examined to the end, and what was left behind.
    pub notes: Vec<String>,
    /// How many requests were sent.
    pub requests: usize,
    /// How many of those requests were messages.
    pub messages: usize,
    /// Why the run was incomplete, if it was. A lack of failures then says little.
    pub incomplete: Option<IncompleteReason>,
}

/// What kept a run from checking the agent in full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IncompleteReason {
    /// Every call was refused: with the user's credential, or though the card asks for none.
    AccessDenied,
    /// No interface could be called, or none let a call through.
    NothingAnswered,
    /// The time ran out.
    OutOfTime,
}

/// The result of one check.
#[derive(Debug)]
pub struct CheckOutcome {
    /// The check.
    pub check: &'static CheckDefinition,
    /// One finding for each place where the check ran. There is at least one.
    pub findings: Vec<CheckFinding>,
}

/// The result of one check at one place.
#[derive(Debug, Serialize)]
pub struct CheckFinding {
    /// The card or an interface. It is empty for the agent as a whole.
    pub place: String,
    /// Whether the check passed there.
    pub status: CheckStatus,
    /// The section, in the version that the place speaks.
    pub spec: String,
    /// What is wrong, or why it was skipped.
    pub detail: String,
    /// The start of the request that shows a failure.
    pub sent: String,
    /// The start of the reply to that request.
    pub seen: String,
}

/// The status of a check. Where a check runs more than once, the greatest status counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    /// The check could not run.
    Skip,
    /// The rule held.
    Pass,
    /// The rule did not hold.
    Fail,
}

impl CheckOutcome {
    /// The first finding with the greatest status.
    pub fn decisive(&self) -> &CheckFinding {
        self.findings.iter().rev().max_by_key(|it| it.status).expect("there is always a finding")
    }

    /// A failure anywhere, or else a pass anywhere, or else a skip.
    pub fn status(&self) -> CheckStatus {
        self.decisive().status
    }

    /// What was found, and where.
    pub fn detail(&self) -> String {
        let status = self.status();
        let groups = self.grouped(status).into_iter().map(|(first, places)| match &*places {
            "" => first.detail.clone(),
            _ => format!("{} ({places})", first.detail),
        });
        let skipped = self.findings.iter().filter(|it| it.status == CheckStatus::Skip).count();
        let gap =
            (status == CheckStatus::Pass && skipped > 0).then(|| format!("skipped on {skipped}"));
        Vec::from_iter(groups.chain(gap)).join("; ")
    }

    /// Groups the findings with `status` by detail, as each group's first finding and its places.
    pub fn grouped(&self, status: CheckStatus) -> Vec<(&CheckFinding, String)> {
        let mut groups: Vec<(&CheckFinding, String)> = Vec::new();
        for finding in self.findings.iter().filter(|it| it.status == status) {
            match groups.iter_mut().find(|(first, _)| first.detail == finding.detail) {
                Some((_, places)) => places.extend([", ", &finding.place]),
                None => groups.push((finding, finding.place.clone())),
            }
        }
        groups
    }
}
