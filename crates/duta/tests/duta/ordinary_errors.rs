//! What `?` does with an error, in a function and in an agent.

use std::sync::Arc;

use duta::{Agent, Failure, Outcome, Profile, Server, Skills, Turn};
use parking_lot::Mutex;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::host::Host;
use crate::http::{state, text};

/// Keeps the fields of each line that is logged.
#[derive(Clone, Default)]
struct CapturedLog(Arc<Mutex<String>>);

impl<S: Subscriber> Layer<S> for CapturedLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.lock().push_str(&format!("{event:?}\n"));
    }
}

fn weight(text: &str) -> Result<u32, Failure> {
    let digits = text.strip_suffix("kg").ok_or("Give the weight in kg.")?;
    Ok(digits.parse::<u32>()?)
}

struct Scale;

impl Agent for Scale {
    fn profile(&self) -> Profile {
        Profile::new("Scale", "Reads a weight")
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        Ok(Outcome::result([weight(&turn.message().text())?.to_string()]))
    }
}

#[tokio::test]
async fn a_string_goes_to_the_caller_and_any_other_error_only_to_the_log() {
    let log = CapturedLog::default();
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(log.clone()));
    let skills = Skills::new("Scale", "Reads a weight").read_only(
        "weigh",
        "Read a weight",
        async |text: String| weight(&text),
    );
    for server in [Server::new(Scale), Server::new(skills)] {
        let host = Host::start(server).await;
        let told = host.http.say("2lb").await;
        assert_eq!(state(&told), "FAILED", "{told}");
        assert!(text(&told).contains("Give the weight in kg."), "{told}");

        let hidden = host.http.say("twokg").await;
        assert_eq!(state(&hidden), "FAILED", "{hidden}");
        assert!(text(&hidden).contains("internal error"), "{hidden}");
        assert!(!hidden.to_string().contains("invalid digit"), "{hidden}");
        assert!(std::mem::take(&mut *log.0.lock()).contains("invalid digit"));
    }
}
