//! The checker, against agents that are wrong on purpose.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod broken;
mod hostile;
mod manners;
mod mock;

use std::time::Duration;

use duta_check::{Audience, Options, Outcome, Report, Status};
use parking_lot::Mutex;

/// Keeps what it is told, with each call that was about to be made.
#[derive(Default)]
struct Witness(Mutex<Vec<String>>);

impl Audience for Witness {
    fn announce(&self, text: &str) {
        self.0.lock().push(text.to_owned());
    }

    fn progress(&self, text: &str) {
        self.0.lock().push(text.to_owned());
    }

    fn conceal(&self, text: &str) -> String {
        text.to_owned()
    }
}

async fn check(options: &Options) -> Report {
    check_before(options, &Witness::default()).await
}

async fn check_before(options: &Options, witness: &Witness) -> Report {
    let run = duta_check::run(options, witness, std::future::pending());
    // Turns a hang into a failure. It is no target for speed.
    tokio::time::timeout(Duration::from_secs(300), run).await.expect("this hangs").unwrap()
}

fn outcome<'a>(report: &'a Report, id: &str) -> &'a Outcome {
    report.outcomes.iter().find(|outcome| outcome.check.id == id).unwrap()
}

fn failures(report: &Report) -> Vec<&'static str> {
    report.outcomes.iter().filter(|it| it.status() == Status::Fail).map(|it| it.check.id).collect()
}
