//! Requests with their right answers, and how the replies to them score.

use std::fmt;
use std::ops::AddAssign;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::from_value;

use crate::document::read_json;
use crate::figures::show;

pub(super) struct Labelled {
    pub(super) request: String,
    /// Any one of these is right.
    pub(super) skills: Vec<String>,
}

pub(super) struct Reply {
    /// In the order of their rank. One that was ranked but not shown keeps its place, as `None`.
    pub(super) skills: Vec<Option<String>>,
    pub(super) bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    requests: usize,
    pub(super) offered: usize,
    pub(super) first: usize,
    first_five: usize,
    /// In bytes.
    pub(super) largest: usize,
}

impl Labelled {
    pub(super) fn read(path: &Path) -> anyhow::Result<Vec<Self>> {
        let mut entries = read_json(path)?;
        let entries = entries.as_array_mut().context("the requests are not a list")?.iter_mut();
        entries
            .map(|it| {
                let request = from_value(it["request"].take())?;
                Ok(Self { request, skills: from_value(it["skills"].take())? })
            })
            .collect()
    }
}

impl Tally {
    pub(super) fn of(requests: &[Labelled], replies: &[Reply]) -> anyhow::Result<Self> {
        ensure!(requests.len() == replies.len(), "not every request has a reply");
        let mut tally = Self::default();
        for (request, reply) in requests.iter().zip(replies) {
            let is_right = |id: &String| request.skills.contains(id);
            let rank = reply.skills.iter().position(|id| id.as_ref().is_some_and(is_right));
            let within = |places| usize::from(rank.is_some_and(|rank| rank < places));
            tally += Self {
                requests: 1,
                offered: usize::from(rank.is_some()),
                first: within(1),
                first_five: within(5),
                largest: reply.bytes,
            };
        }
        Ok(tally)
    }

    pub(super) fn percent(self, count: usize) -> f64 {
        100.0 * count as f64 / self.requests as f64
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.offered += other.offered;
        self.first += other.first;
        self.first_five += other.first_five;
        self.largest = self.largest.max(other.largest);
    }
}

/// As cells of a table.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for count in [self.offered, self.first, self.first_five] {
            write!(f, "{:.0}% ({count} of {}) | ", self.percent(count), self.requests)?;
        }
        write!(f, "{} bytes", show(self.largest as f64))
    }
}
