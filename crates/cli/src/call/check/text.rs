//! A report for a person. It sums up the checks that passed, and ends with each failure in full.

use duta_check::catalog::CheckLevel;
use duta_check::{CheckOutcome, CheckReport, CheckStatus, IncompleteReason};

use super::group;
use crate::terminal::one_line;

pub(super) fn render(report: &CheckReport, is_verbose: bool) -> String {
    let of = |status| Vec::from_iter(report.outcomes.iter().filter(|it| it.status() == status));
    let (passed, skipped, mut failed) =
        (of(CheckStatus::Pass), of(CheckStatus::Skip), of(CheckStatus::Fail));
    failed.sort_by_key(|it| {
        [CheckLevel::Should, CheckLevel::Security, CheckLevel::Must]
            .map(|level| level != it.check.level)
    });

    let is_spelt_out = |it: &&&CheckOutcome| is_verbose || group(it.check.id) == "reach";
    let brief =
        Vec::from_iter(passed.iter().filter(|it| !is_spelt_out(it)).map(|it| group(it.check.id)));
    let brief = brief.chunk_by(|a, b| a == b).map(|same| format!("{} {}", same[0], same.len()));
    let brief = Some(Vec::from_iter(brief).join(", ")).filter(|it| !it.is_empty());
    let spelt_out =
        passed.iter().filter(is_spelt_out).map(|it| format!("{}: {}", it.check.id, it.detail()));

    let mut out = section("Passed", brief.into_iter().chain(spelt_out));
    out += &section("Skipped", by_reason(&skipped, is_verbose));
    for outcome in &failed {
        out += &section(
            &format!("FAILED {} ({})", outcome.check.id, outcome.check.level.name()),
            failure(outcome),
        );
    }
    out += &section("Notes", report.notes.iter().cloned());
    let count = |level| failed.iter().filter(|it| it.check.level == level).count();
    let shortfall = match report.incomplete {
        None => "",
        Some(IncompleteReason::AccessDenied) => {
            "Every call was refused, so little was judged. Check --bearer or --api-key.\n"
        }
        Some(IncompleteReason::NothingAnswered) => {
            "No interface let a call through, so only the card was judged.\n"
        }
        Some(IncompleteReason::OutOfTime) => {
            "The time ran out before all was judged. Raise --timeout.\n"
        }
    };
    out + &format!(
        "{} passed, {} skipped, {} failed ({} must, {} security, {} should). Requests: {}. Messages among them: {}.\n{shortfall}",
        passed.len(),
        skipped.len(),
        failed.len(),
        count(CheckLevel::Must),
        count(CheckLevel::Security),
        count(CheckLevel::Should),
        report.requests,
        report.messages,
    )
}

/// The lines that describe a failed check.
pub(super) fn failure(outcome: &CheckOutcome) -> Vec<String> {
    let mut lines = vec![format!("Rule: {} (see {})", outcome.check.rule, outcome.decisive().spec)];
    for (index, (first, places)) in outcome.grouped(CheckStatus::Fail).into_iter().enumerate() {
        let fields = [
            ("Where", &places),
            ("Found", &first.detail),
            ("Sent", &first.sent),
            ("Seen", &first.seen),
        ];
        // Only the first request and reply are shown. The JSON report has the others.
        let stated = fields
            .into_iter()
            .take(if index == 0 { 4 } else { 2 })
            .filter(|(_, text)| !text.is_empty());
        lines.extend(stated.map(|(label, text)| format!("{label}: {text}")));
    }
    lines.push(format!("Fix: {}", outcome.check.fix));
    lines
}

fn by_reason(skipped: &[&CheckOutcome], is_verbose: bool) -> Vec<String> {
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for outcome in skipped {
        let why = &*outcome.decisive().detail;
        match reasons.iter_mut().find(|(known, _)| *known == why) {
            Some((_, ids)) => ids.push(outcome.check.id),
            None => reasons.push((why, vec![outcome.check.id])),
        }
    }
    let line = |(why, ids): (&str, Vec<&str>)| match ids.len() {
        many @ 7.. if !is_verbose => format!("{many} checks, which --verbose names: {why}"),
        _ => format!("{}: {why}", ids.join(", ")),
    };
    reasons.into_iter().map(line).collect()
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = String::from_iter(lines.into_iter().map(|line| format!("  {}\n", one_line(&line))));
    if lines.is_empty() { lines } else { format!("{title}\n{lines}\n") }
}
