//! Whether a source is to be called: a circuit breaker, and the pauses that the source has asked for.
//!
//! Each holds as narrowly as it can, so that no caller can shut a source for the others. Only a
//! failure to connect counts against all callers. A call that hangs or gets a gateway's error may
//! be its own input's fault, and counts against its own caller.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::Owner;

/// This many failures in a row open a breaker.
const MAX_FAILURES: u32 = 5;
const FIRST_PROBE: Duration = Duration::from_secs(1);
/// Probes that do not end, as when the source hangs, come less and less often, down to this.
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(8);
/// A breaker that has had no failure for this long is forgotten.
const REMEMBERED: Duration = Duration::from_secs(600);
/// Many APIs limit one operation only, so the other skills pause no longer than this. A new call
/// waits out a pause of this length, and is refused in a longer one.
pub(super) const SHORT_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The longest pause for a call whose skill is not known, as at an upstream. It holds up all skills.
const LONGEST_BLIND_PAUSE: Duration = Duration::from_secs(60);

/// What one request has shown of its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceSignal {
    /// The source answered, even if only to refuse the request.
    Answered,
    /// No connection could be made.
    Unreachable,
    /// The source did not answer in time, or a gateway said that it is not available.
    Unavailable,
    /// The source asked not to be called for a while.
    RetryAfter {
        /// How long.
        wait: Duration,
        /// Whether that concerns only the caller's own credential.
        is_callers_own: bool,
    },
}

impl SourceSignal {
    /// What an HTTP reply shows. `has_own_credential` says that it was called as its caller.
    pub fn of_status(status: u16, retry_after: Option<Duration>, has_own_credential: bool) -> Self {
        match (status, retry_after) {
            (429 | 503, Some(wait)) => {
                Self::RetryAfter { wait, is_callers_own: status == 429 && has_own_credential }
            }
            (502..=504, _) => Self::Unavailable,
            _ => Self::Answered,
        }
    }
}

/// A caller, or all callers.
type Callers = Option<Owner>;

#[derive(Debug, Default)]
pub(super) struct SourceHealth {
    breakers: HashMap<Callers, Breaker>,
    /// When each pause ends. It is for one skill, or for all.
    pauses: HashMap<(Callers, Option<Arc<str>>), Instant>,
}

#[derive(Debug)]
struct Breaker {
    failures: u32,
    last_failure: Instant,
    next_probe: Instant,
    probe_interval: Duration,
}

impl SourceHealth {
    pub(super) fn note(&mut self, signal: SourceSignal, owner: &Owner, skill: Option<&Arc<str>>) {
        if signal == SourceSignal::Answered && self.breakers.is_empty() {
            return;
        }
        let (now, own) = (Instant::now(), Some(owner.clone()));
        match signal {
            SourceSignal::Unreachable => return self.count_failure(None, now),
            SourceSignal::Unavailable => return self.count_failure(own, now),
            SourceSignal::Answered => {}
            SourceSignal::RetryAfter { wait, is_callers_own } => {
                self.pauses.retain(|_, end| *end > now);
                let callers = own.clone().filter(|_| is_callers_own);
                let longest = if skill.is_some() { LONGEST_PAUSE } else { LONGEST_BLIND_PAUSE };
                for (skill, longest) in [(skill.cloned(), longest), (None, SHORT_PAUSE)] {
                    let end = self.pauses.entry((callers.clone(), skill)).or_insert(now);
                    *end = (now + wait.min(longest)).max(*end);
                }
            }
        }
        self.breakers.remove(&None);
        self.breakers.remove(&own);
    }

    /// How long this caller's calls of this skill are still paused, if they are.
    pub(super) fn pause(&self, owner: &Owner, skill: Option<&Arc<str>>) -> Option<Duration> {
        if self.pauses.is_empty() {
            return None;
        }
        let callers = [None, Some(owner.clone())].into_iter();
        let keys = callers.flat_map(|it| [(it.clone(), None), (it, skill.cloned())]);
        let end = keys.filter_map(|key| self.pauses.get(&key)).max()?;
        end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }

    /// Lets a call pass the breakers, and says whether it is a probe. The error is the time until
    /// the next probe.
    pub(super) fn pass(&mut self, owner: &Owner) -> Result<bool, Duration> {
        if self.breakers.is_empty() {
            return Ok(false);
        }
        let (now, mut is_probe) = (Instant::now(), false);
        for callers in [Some(owner.clone()), None] {
            let Some(open) = self.breakers.get_mut(&callers).filter(|it| it.is_open(now)) else {
                continue;
            };
            if open.next_probe > now {
                return Err(open.next_probe - now);
            }
            open.next_probe = now + open.probe_interval;
            open.probe_interval = (open.probe_interval * 2).min(LONGEST_PROBE_INTERVAL);
            is_probe = true;
        }
        Ok(is_probe)
    }

    /// Whether the calls of any caller fail fast.
    pub(super) fn is_down(&self) -> bool {
        self.breakers.values().any(|breaker| breaker.is_open(Instant::now()))
    }

    fn count_failure(&mut self, callers: Callers, now: Instant) {
        self.breakers.retain(|_, breaker| now - breaker.last_failure < REMEMBERED);
        let failures = self.breakers.get(&callers).map_or(0, |it| it.failures).saturating_add(1);
        let (next_probe, probe_interval) = (now + FIRST_PROBE, FIRST_PROBE);
        self.breakers
            .insert(callers, Breaker { failures, last_failure: now, next_probe, probe_interval });
    }
}

impl Breaker {
    fn is_open(&self, now: Instant) -> bool {
        self.failures >= MAX_FAILURES && now - self.last_failure < REMEMBERED
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn callers() -> [Owner; 2] {
        ["key:one", "key:other"].map(Owner::from_stored)
    }

    #[tokio::test(start_paused = true)]
    async fn a_breaker_opens_for_those_it_concerns_lets_probes_through_and_closes_on_an_answer() {
        let [one, other] = callers();
        for (signal, of_other) in
            [(SourceSignal::Unreachable, Err(FIRST_PROBE)), (SourceSignal::Unavailable, Ok(false))]
        {
            let mut health = SourceHealth::default();
            for _ in 0..MAX_FAILURES {
                assert_eq!(health.pass(&one), Ok(false));
                health.note(signal, &one, None);
            }
            assert_eq!((health.pass(&one), health.pass(&other)), (Err(FIRST_PROBE), of_other));
            advance(FIRST_PROBE).await;
            assert_eq!((health.pass(&one), health.pass(&one)), (Ok(true), Err(FIRST_PROBE)));
            health.note(SourceSignal::Answered, &one, None);
            assert_eq!((health.pass(&one), health.is_down()), (Ok(false), false));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_holds_in_full_for_its_skill_and_briefly_for_the_others() {
        let ([one, other], wait) = (callers(), Duration::from_secs(60));
        let [search, read] = ["search", "read"].map(Arc::<str>::from);
        for (has_own_credential, of_other) in [(false, Some(wait)), (true, None)] {
            let mut health = SourceHealth::default();
            let signal = SourceSignal::of_status(429, Some(wait), has_own_credential);
            health.note(signal, &one, Some(&search));
            assert_eq!(health.pause(&one, Some(&search)), Some(wait));
            assert_eq!(health.pause(&one, Some(&read)), Some(SHORT_PAUSE));
            assert_eq!(health.pause(&other, Some(&search)), of_other);
            advance(wait).await;
            assert_eq!(health.pause(&one, Some(&search)), None);
        }
    }
}
