//! Keeps count of the generations that a follower has seen, in A2A 1.1.

use duta_types::{Generation, StreamResponse};

/// How far a follower has come, as far as the agent's generations can be trusted to say.
#[derive(Default)]
pub(crate) struct SeenGenerations {
    last: Option<Generation>,
    /// The agent has left out a generation or repeated one, so it does not count them (§3.2.7).
    is_uncounted: bool,
}

impl SeenGenerations {
    /// The generation to go on from.
    pub(crate) fn last(&self) -> Option<Generation> {
        self.last.filter(|_| !self.is_uncounted)
    }

    /// Whether a change lies between the last event and this update.
    pub(crate) fn has_gap_before(&self, event: &StreamResponse) -> bool {
        let pair = self.last().zip(event.generation());
        !matches!(event, StreamResponse::Task(_))
            && pair.is_some_and(|(last, it)| it.0 - 1 > last.0)
    }

    pub(crate) fn see(&mut self, event: &StreamResponse) {
        let generation = event.generation();
        self.is_uncounted |= match event {
            StreamResponse::Message(_) | StreamResponse::Error(_) => return,
            StreamResponse::Task(_) => generation.is_none(),
            _ => generation <= self.last,
        };
        self.last = generation;
    }

    /// Makes the next subscription open with the whole task.
    pub(crate) fn forget(&mut self) {
        self.last = None;
    }
}
