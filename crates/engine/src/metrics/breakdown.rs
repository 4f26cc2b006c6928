//! How many turns there have been, how they ended and how long they took: by skill, by source and
//! by caller.

use std::sync::Arc;
use std::time::Duration;

use duta_types::TaskState;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Histogram, OTHERS, SeriesMap};
use crate::overload::{Bulkhead, SourceName};
use crate::store::TaskHead;
use crate::{Owner, TaskId};

const MAX_SKILLS: usize = 1000;
const MAX_SOURCES: usize = 1000;
const MAX_CALLERS: usize = 200;
/// What is recent is this period and the one before it.
const PERIOD: Duration = Duration::from_mins(5);

/// A skill's agent, and its id. The id is empty for an agent that names no skill.
type SkillName = (Arc<str>, Arc<str>);

/// How some turns have ended, and how long they took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcomes {
    /// Indexed by the number of the state that the turns left their tasks in.
    ended: [u64; 9],
    /// The calls that were answered with an error, and so had no turn.
    pub refused: u64,
    /// The times of the turns that did some work, from their message to their end.
    pub times: Histogram,
}

/// The turns of one skill, source or caller.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// All since the start.
    pub total: Outcomes,
    /// The task that failed last.
    pub last_failed: Option<TaskId>,
    /// The totals as they were when the period before this one began, and when this one did.
    marks: [Outcomes; 2],
    period: u64,
}

/// The turns of each skill, source and caller that has had any.
#[derive(Debug)]
pub struct BreakdownReport {
    /// By agent and skill.
    pub skills: Vec<(SkillName, Traffic)>,
    /// By agent and source.
    pub sources: Vec<(SourceName, Traffic)>,
    /// By the caller's name.
    pub callers: Vec<(String, Traffic)>,
    /// The time that [`Traffic::recent`] covers.
    pub window: Duration,
}

pub(crate) struct Breakdown {
    start: Instant,
    series: Mutex<AllSeries>,
}

struct AllSeries {
    skills: SeriesMap<SkillName, Traffic>,
    sources: SeriesMap<SourceName, Traffic>,
    /// `None` stands for the others.
    callers: SeriesMap<Option<Owner>, Traffic>,
    /// All anonymous callers count as this one.
    anonymous: Option<Owner>,
}

impl Default for Breakdown {
    fn default() -> Self {
        let series = AllSeries {
            skills: SeriesMap::new(MAX_SKILLS),
            sources: SeriesMap::new(MAX_SOURCES),
            callers: SeriesMap::new(MAX_CALLERS),
            anonymous: None,
        };
        Self { start: Instant::now(), series: Mutex::new(series) }
    }
}

impl Breakdown {
    /// Counts the turn that has left its task with `head`, unless it is left for another process.
    pub(crate) fn count_turn(
        &self,
        head: &TaskHead,
        skill: Option<Arc<str>>,
        source: Option<Arc<Bulkhead>>,
        took: Option<Duration>,
    ) {
        if head.running {
            return;
        }
        let source = source.map(|source| Arc::clone(source.name()));
        self.count(&head.owner, &head.agent, Some(skill.unwrap_or_default()), source, |traffic| {
            traffic.total.count(Some(head.state), took);
            if head.state == TaskState::Failed {
                traffic.last_failed = Some(head.id);
            }
        });
    }

    pub(crate) fn count_refusal(&self, owner: &Owner, agent: &Arc<str>, skill: Option<Arc<str>>) {
        self.count(owner, agent, skill, None, |traffic| traffic.total.refused += 1);
    }

    fn count(
        &self,
        owner: &Owner,
        agent: &Arc<str>,
        skill: Option<Arc<str>>,
        source: Option<Arc<str>>,
        add: impl Fn(&mut Traffic),
    ) {
        let now = Instant::now();
        let (period, others) = (self.period(now), |(agent, _)| (agent, OTHERS.into()));
        let AllSeries { skills, sources, callers, anonymous } = &mut *self.series.lock();
        let owner = match owner.is_anonymous() {
            true => anonymous.get_or_insert_with(|| owner.clone()),
            false => owner,
        };
        let all = [
            Some(callers.get(Some(owner.clone()), |_| None, now)),
            skill.map(|skill| skills.get((Arc::clone(agent), skill), others, now)),
            source.map(|source| sources.get((Arc::clone(agent), source), others, now)),
        ];
        all.into_iter().flatten().for_each(|traffic| add(traffic.in_period(period)));
    }

    pub(super) fn report(&self) -> BreakdownReport {
        let now = Instant::now();
        let period = self.period(now);
        let AllSeries { skills, sources, callers, .. } = &mut *self.series.lock();
        let read = |(name, traffic): (&SkillName, &mut Traffic)| {
            (name.clone(), *traffic.in_period(period))
        };
        let callers = callers.iter_mut().map(|(owner, traffic)| {
            (owner.as_ref().map_or(OTHERS, Owner::name).to_owned(), *traffic.in_period(period))
        });
        BreakdownReport {
            skills: skills.iter_mut().map(read).collect(),
            sources: sources.iter_mut().map(read).collect(),
            callers: callers.collect(),
            window: now - self.start - PERIOD * period.saturating_sub(1) as u32,
        }
    }

    fn period(&self, now: Instant) -> u64 {
        (now - self.start).as_secs() / PERIOD.as_secs()
    }
}

impl Traffic {
    /// The turns of the last five to ten minutes.
    pub fn recent(&self) -> Outcomes {
        let (total, before) = (&self.total, &self.marks[0]);
        Outcomes {
            ended: std::array::from_fn(|state| total.ended[state] - before.ended[state]),
            refused: total.refused - before.refused,
            times: total.times.since(before.times),
        }
    }

    fn in_period(&mut self, period: u64) -> &mut Self {
        match period.saturating_sub(self.period) {
            0 => return self,
            1 => self.marks = [self.marks[1], self.total],
            _ => self.marks = [self.total; 2],
        }
        self.period = period;
        self
    }
}

impl Outcomes {
    /// How many turns have left their task in `state`.
    pub fn ended(&self, state: TaskState) -> u64 {
        self.ended.get(usize::from(state.number())).copied().unwrap_or(0)
    }

    /// How many turns have ended in any way.
    pub fn turns(&self) -> u64 {
        self.ended.iter().sum()
    }

    pub(super) fn count(&mut self, end: Option<TaskState>, took: Option<Duration>) {
        if let Some(ended) = end.and_then(|state| self.ended.get_mut(usize::from(state.number()))) {
            *ended += 1;
        }
        took.into_iter().for_each(|took| self.times.observe(took));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_is_recent_is_the_last_two_periods_and_totals_stay() {
        let (breakdown, owner) = (Breakdown::default(), Owner::from_stored("key:acme"));
        let mut seen = Vec::new();
        for calls in [1, 2, 4, 0, 0] {
            (0..calls).for_each(|_| breakdown.count_refusal(&owner, &"a".into(), None));
            let BreakdownReport { callers, window, .. } = breakdown.report();
            seen.push((
                callers[0].1.total.refused,
                callers[0].1.recent().refused,
                window.as_secs(),
            ));
            tokio::time::advance(PERIOD).await;
        }
        assert_eq!(seen, [(1, 1, 0), (3, 3, 300), (7, 6, 300), (7, 4, 300), (7, 0, 300)]);
    }
}
