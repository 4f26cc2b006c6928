//! The `Agent` trait: asking a question, and streaming. Try `duta send -a 127.0.0.1:9000 --stream 5`.

use std::time::Duration;

use duta::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Server, ServerError, Turn};

struct Countdown;

impl Agent for Countdown {
    fn profile(&self) -> Profile {
        Profile::new("Countdown", "Counts down from the number that it is sent.")
    }

    fn plan(&self, _: &Incoming<'_>) -> Plan {
        Plan::run(Policy::read_only())
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        let Ok(from) = turn.message().text().trim().parse::<u8>() else {
            // The answer starts a new turn, even after a restart.
            return Ok(Outcome::input_required(["From which number, up to 255?"]));
        };
        let mut count = turn.stream("count");
        for n in (1..=from).rev() {
            count.write(format!("{n} ")).await;
            // A cancel drops the turn here.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        count.finish(["go!"]).await;
        Ok(Outcome::completed())
    }
}

#[tokio::main]
async fn main() -> Result<(), ServerError> {
    Server::new(Countdown).listen("127.0.0.1:9000").await
}
