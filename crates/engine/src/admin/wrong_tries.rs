//! The latest calls that could not be run as they were sent. Most leave no task, and the commonest
//! show which descriptions to mend. They are kept only in this process's memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Json, Message, Timestamp, clip};
use parking_lot::Mutex;
use serde::Serialize;

use crate::{AgentCall, Engine, Mistake};

const MAX_KEPT: usize = 2000;
/// One caller's tries take no more than this many places, so that it cannot hide the others'.
const MAX_OF_ONE_CALLER: usize = MAX_KEPT / 4;
const KEPT_FOR: Duration = Duration::from_hours(24);
/// What a caller sent is forgotten sooner, since erasing that caller does not reach it here.
const TEXT_KEPT_FOR: Duration = Duration::from_hours(1);
const MAX_CHARS: usize = 300;
const MAX_LISTED: usize = 50;

/// One call that could not be run.
#[derive(Clone, Debug, Serialize)]
pub struct WrongTry {
    /// When it came.
    pub time: Timestamp,
    /// The agent that it was for.
    pub agent: Arc<str>,
    /// The name of its caller.
    pub caller: String,
    /// The skill that it was meant for, if that is known.
    pub skill: Option<Arc<str>>,
    /// What was wrong with it.
    pub problems: Vec<String>,
    /// The start of its message.
    pub sent: Option<String>,
}

/// A problem, and how often calls of one skill have had it.
#[derive(Debug, Serialize)]
pub struct CommonMistake {
    /// The agent.
    pub agent: Arc<str>,
    /// The skill, if the calls were for one.
    pub skill: Option<Arc<str>>,
    /// What was wrong.
    pub problem: String,
    /// How many calls had it.
    pub count: usize,
    /// How many callers made those calls.
    pub callers: usize,
}

/// The wrong tries that are still kept.
#[derive(Debug, Serialize)]
pub struct WrongTryReport {
    /// The commonest problems, the most frequent first.
    pub commonest: Vec<CommonMistake>,
    /// The latest tries, the newest first.
    pub latest: Vec<WrongTry>,
}

#[derive(Default)]
pub(crate) struct WrongTries(Mutex<KeptTries>);

#[derive(Default)]
struct KeptTries {
    /// The oldest first.
    tries: VecDeque<WrongTry>,
    by_caller: BTreeMap<String, usize>,
}

impl Engine {
    /// The calls that this process could not run lately, because of how they were sent.
    pub fn wrong_tries(&self) -> WrongTryReport {
        self.0.wrong_tries.report(Timestamp::now())
    }
}

impl WrongTries {
    pub(crate) fn add_mistake(&self, call: &AgentCall, mistake: Mistake, message: &Message) {
        let parts = message.parts.iter();
        let mut texts = parts.filter_map(|it| it.as_text().or(it.as_data().map(Json::as_str)));
        self.add(WrongTry {
            time: Timestamp::now(),
            agent: Arc::clone(&call.agent),
            caller: call.caller.name().to_owned(),
            skill: mistake.skill,
            problems: mistake.problems,
            sent: texts.next().map(|text| clip(text, MAX_CHARS)),
        });
    }

    pub(crate) fn add(&self, mut new: WrongTry) {
        new.problems.iter_mut().for_each(|problem| *problem = clip(problem, MAX_CHARS));
        let kept = &mut *self.0.lock();
        if kept.by_caller.get(&new.caller) == Some(&MAX_OF_ONE_CALLER) {
            kept.remove(kept.tries.iter().position(|it| it.caller == new.caller).unwrap_or(0));
        } else if kept.tries.len() == MAX_KEPT {
            kept.remove(0);
        }
        *kept.by_caller.entry(new.caller.clone()).or_default() += 1;
        kept.tries.push_back(new);
    }

    pub(crate) fn forget_old(&self, now: Timestamp) {
        let kept = &mut *self.0.lock();
        while kept.tries.front().is_some_and(|oldest| oldest.time < now.before(KEPT_FOR)) {
            kept.remove(0);
        }
        let older = kept.tries.iter_mut().take_while(|it| it.time < now.before(TEXT_KEPT_FOR));
        older.for_each(|it| it.sent = None);
    }

    fn report(&self, now: Timestamp) -> WrongTryReport {
        self.forget_old(now);
        let (tries, mut groups) = (&self.0.lock().tries, BTreeMap::new());
        for WrongTry { agent, skill, caller, problems, .. } in tries {
            for problem in problems {
                groups.entry((agent, skill, problem)).or_insert_with(Vec::new).push(caller);
            }
        }
        let mut commonest =
            Vec::from_iter(groups.into_iter().map(|((agent, skill, problem), callers)| {
                CommonMistake {
                    agent: Arc::clone(agent),
                    skill: skill.clone(),
                    problem: problem.clone(),
                    count: callers.len(),
                    callers: BTreeSet::from_iter(callers).len(),
                }
            }));
        commonest.sort_by_key(|mistake| Reverse(mistake.count));
        commonest.truncate(MAX_LISTED);
        WrongTryReport { commonest, latest: tries.iter().rev().take(MAX_LISTED).cloned().collect() }
    }
}

impl KeptTries {
    fn remove(&mut self, index: usize) {
        let Some(WrongTry { caller, .. }) = self.tries.remove(index) else { return };
        match self.by_caller.get_mut(&caller) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.by_caller.remove(&caller)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn try_of(caller: &str, problem: &str) -> WrongTry {
        WrongTry {
            time: Timestamp::now(),
            agent: "a".into(),
            caller: caller.to_owned(),
            skill: None,
            problems: vec![problem.to_owned()],
            sent: Some("hello".to_owned()),
        }
    }

    #[test]
    fn one_callers_flood_leaves_the_others_tries_and_all_are_forgotten_in_time() {
        let tries = WrongTries::default();
        tries.add(try_of("quiet", "rare"));
        (0..MAX_KEPT * 2).for_each(|_| tries.add(try_of("noisy", "common")));
        tries.add(try_of("quiet", "common"));
        let now = Timestamp::now().after(Duration::from_secs(1));
        let counts = tries.report(now).commonest.into_iter().map(|it| (it.count, it.callers));
        assert_eq!(Vec::from_iter(counts), [(MAX_OF_ONE_CALLER + 1, 2), (1, 1)]);

        assert!(tries.report(now).latest[0].sent.is_some());
        assert_eq!(tries.report(now.after(TEXT_KEPT_FOR)).latest[0].sent, None);
        assert!(tries.report(now.after(KEPT_FOR)).latest.is_empty());
        assert!(tries.0.lock().by_caller.is_empty());
    }
}
