//! The checker, against agents that are wrong on purpose.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod broken;
mod misbehaving;
mod mock;
mod side_effects;

use std::time::Duration;

use duta_check::{CheckObserver, CheckOptions, CheckOutcome, CheckReport, CheckStatus};
use parking_lot::Mutex;

/// Keeps each announcement and line of progress.
#[derive(Default)]
struct RecordingObserver(Mutex<Vec<String>>);

impl CheckObserver for RecordingObserver {
    fn announce(&self, text: &str) {
        self.0.lock().push(text.to_owned());
    }

    fn progress(&self, text: &str) {
        self.0.lock().push(text.to_owned());
    }

    fn redact(&self, text: &str) -> String {
        text.to_owned()
    }
}

async fn check(options: &CheckOptions) -> CheckReport {
    check_with(options, &RecordingObserver::default()).await
}

async fn check_with(options: &CheckOptions, observer: &RecordingObserver) -> CheckReport {
    let run = duta_check::run(options, observer, std::future::pending());
    // Turns a hang into a failure. It is no target for speed.
    tokio::time::timeout(Duration::from_secs(300), run).await.expect("this hangs").unwrap()
}

fn outcome<'a>(report: &'a CheckReport, id: &str) -> &'a CheckOutcome {
    report.outcomes.iter().find(|outcome| outcome.check.id == id).unwrap()
}

fn failures(report: &CheckReport) -> Vec<&'static str> {
    report
        .outcomes
        .iter()
        .filter(|it| it.status() == CheckStatus::Fail)
        .map(|it| it.check.id)
        .collect()
}
