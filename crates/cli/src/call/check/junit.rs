//! A report as JUnit's XML, which most CI systems show.

use duta_check::{CheckReport, CheckStatus};

use super::{group, text};
use crate::terminal::one_line;

pub(super) fn render(report: &CheckReport, agent: &str) -> String {
    let count = |status| report.outcomes.iter().filter(|it| it.status() == status).count();
    let (tests, failures, skipped) =
        (report.outcomes.len(), count(CheckStatus::Fail), count(CheckStatus::Skip));
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}""#);
    let mut lines = vec![
        r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
        format!(r#"<testsuites name="duta check" {totals}>"#),
        format!(r#"  <testsuite name="{}" {totals}>"#, escaped(agent)),
    ];
    for outcome in &report.outcomes {
        let (check, detail) = (outcome.check, escaped(&outcome.detail()));
        let inside = match outcome.status() {
            CheckStatus::Pass => format!("<system-out>{detail}</system-out>"),
            CheckStatus::Skip => format!(r#"<skipped message="{detail}"/>"#),
            CheckStatus::Fail => {
                let whole = Vec::from_iter(text::failure(outcome).iter().map(|line| escaped(line)))
                    .join("\n");
                format!(
                    r#"<failure type="{}" message="{detail}">{whole}</failure>"#,
                    check.level.name()
                )
            }
        };
        lines.push(format!(
            r#"    <testcase classname="{}" name="{}">{inside}</testcase>"#,
            group(check.id),
            check.id
        ));
    }
    let notes = Vec::from_iter(report.notes.iter().map(|note| escaped(note))).join("\n");
    lines.push(format!("    <system-out>{notes}</system-out>\n  </testsuite>\n</testsuites>\n"));
    lines.join("\n")
}

/// Escapes `text` for XML, which cannot hold most control characters, U+FFFE or U+FFFF.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
        .into_owned()
}
