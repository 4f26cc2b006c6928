//! Calls to a server that may refuse them or hang up, and what became of them.

use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::{Connection, Request};

/// Makes one call at a time. It keeps its connection for as long as the server does.
pub(crate) struct Caller {
    server: SocketAddr,
    connection: Option<Connection>,
}

pub(crate) enum Outcome {
    Served(Duration),
    /// The status was 429 or 503.
    Refused(Duration),
    /// The connection could not be made, or closed before the reply.
    CutOff,
    /// Any other reply, such as a task that failed.
    Failed(anyhow::Error),
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) served: Vec<Duration>,
    pub(crate) refused: Vec<Duration>,
    pub(crate) cut_off: usize,
    pub(crate) failed: usize,
    /// The calls that were still waiting when their time was over.
    pub(crate) unanswered: usize,
    /// The calls that were due when the load had no connection to spare.
    pub(crate) not_sent: usize,
}

impl Caller {
    pub(crate) fn new(server: SocketAddr) -> Self {
        Self { server, connection: None }
    }

    pub(crate) async fn call(&mut self, request: &Request) -> Outcome {
        self.try_call(request).await.unwrap_or(Outcome::CutOff)
    }

    async fn try_call(&mut self, request: &Request) -> anyhow::Result<Outcome> {
        let start = Instant::now();
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(self.server).await?,
        };
        let reply = connection.offer(request).await?;
        let outcome = match reply.status {
            429 | 503 => Outcome::Refused(start.elapsed()),
            _ => reply.checked().map_or_else(Outcome::Failed, |_| Outcome::Served(start.elapsed())),
        };
        self.connection = (!connection.is_spent()).then_some(connection);
        Ok(outcome)
    }
}

impl Tally {
    pub(crate) fn count(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Served(took) => self.served.push(took),
            Outcome::Refused(took) => self.refused.push(took),
            Outcome::CutOff => self.cut_off += 1,
            Outcome::Failed(error) => {
                if self.failed == 0 {
                    eprintln!("The first call to fail had {:.600}", error.to_string());
                }
                self.failed += 1;
            }
        }
    }

    /// How many calls were made and not served.
    pub(crate) fn unserved(&self) -> usize {
        self.refused.len() + self.cut_off + self.failed + self.unanswered
    }
}

/// It leaves out the outcomes that no call had.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} served", self.served.len())?;
        let others = [
            (self.refused.len(), "refused"),
            (self.cut_off, "cut off"),
            (self.failed, "failed"),
            (self.unanswered, "unanswered"),
            (self.not_sent, "not sent"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, outcome)| write!(f, ", {count} {outcome}"))
    }
}
