//! Random orders of everything that can happen to a task, crashes included.

use duta_types::{Artifact, Json, Message, Part, Task, TaskState, Timestamp};
use proptest::prelude::*;

use super::{End, Events, Identity, Ledger, Opening, Run, fold};
use crate::agent::Emission;
use crate::store::{Fence, StoredTask};
use crate::{Outcome, Owner, TaskId};

const MAX_SIZE: usize = 6000;

#[derive(Clone, Debug)]
enum Step {
    Send { read_only: bool },
    Progress,
    AwaitAuthorization,
    Chunk { artifact: u8, bytes: usize, last: bool },
    Complete { bytes: usize },
    Ask,
    Fail,
    Cancel,
    Commit,
    Crash,
}

fn steps() -> impl Strategy<Value = Vec<(Step, i64)>> {
    let step = prop_oneof![
        4 => any::<bool>().prop_map(|read_only| Step::Send { read_only }),
        3 => Just(Step::Progress),
        2 => Just(Step::AwaitAuthorization),
        4 => (0..2_u8, 0..3000_usize, any::<bool>()).prop_map(|(artifact, bytes, last)| Step::Chunk { artifact, bytes, last }),
        1 => (0..3000_usize).prop_map(|bytes| Step::Complete { bytes }),
        4 => Just(Step::Ask),
        1 => prop_oneof![Just(Step::Fail), Just(Step::Cancel)],
        6 => Just(Step::Commit),
        3 => Just(Step::Crash),
    ];
    // The clock jumps both ways.
    prop::collection::vec((step, 0..1000_i64), 0..40)
}

/// A ledger, and a store that checks each write as a real one does.
struct World {
    ledger: Ledger,
    stored: StoredTask,
}

impl World {
    fn new(read_only: bool) -> Self {
        let opening = Opening {
            id: TaskId::random(1),
            agent: "agent".into(),
            owner: Owner::from_stored("local"),
            context: "context".to_owned(),
            opens_context: false,
            private_context: false,
        };
        let mut ledger = Ledger::open(opening, MAX_SIZE);
        ledger.receive(Message::user(["first"]), Timestamp::default()).unwrap();
        ledger.start(Run { read_only, ..Run::default() }, Timestamp::default());
        let write = ledger.take_write();
        Self {
            ledger,
            stored: StoredTask { head: write.head, segments: write.segment.into_iter().collect() },
        }
    }

    fn take(&mut self, step: Step, now: Timestamp) {
        let ledger = &mut self.ledger;
        let text = |bytes| Part::text("é\n\"".repeat(bytes / 6));
        match step {
            Step::Send { read_only } => {
                self.commit();
                let ledger = &mut self.ledger;
                if ledger.head().state.is_interrupted()
                    && !ledger.head().running
                    && ledger.receive(Message::user(["more"]), now).is_ok()
                {
                    ledger.start(Run { read_only, ..Run::default() }, now);
                }
            }
            Step::Progress => {
                drop(ledger.emit(Emission::Progress(vec!["working".into()].into()), now))
            }
            Step::AwaitAuthorization => drop(
                ledger.emit(Emission::AwaitingAuthorization(vec!["approve".into()].into()), now),
            ),
            Step::Chunk { artifact: id, bytes, last } => {
                let mut artifact = Artifact::new([text(bytes)]);
                artifact.artifact_id = id.to_string();
                let _ = ledger
                    .emit(Emission::Artifact { artifact, append: true, last_chunk: last }, now);
            }
            Step::Complete { bytes } => {
                ledger.end(End::Returned(Outcome::result([text(bytes)])), now)
            }
            Step::Ask => ledger.end(
                End::Returned(
                    Outcome::input_required(["which?"]).remembering(Json::parse("7").unwrap()),
                ),
                now,
            ),
            Step::Fail => ledger.end(End::Failed("why".to_owned()), now),
            Step::Cancel => ledger.end(End::Canceled, now),
            Step::Commit => self.commit(),
            Step::Crash => drop(self.crash(now)),
        }
    }

    fn commit(&mut self) {
        let (write, before) = (self.ledger.take_write(), &self.stored.head);
        assert_eq!(write.fence, Some(Fence { epoch: before.epoch, last: before.last }));
        let numbers = write.segment.iter().flat_map(|segment| Events::new(segment.clone(), 0));
        assert!(numbers.map(|event| event.unwrap().0).eq(before.last + 1..=write.head.last));
        assert!(write.head.time >= before.time);
        if before.state.is_terminal() {
            assert_eq!((&write.head, &write.segment), (before, &None));
        }
        assert!(
            write.head.running != write.head.state.is_settled()
                || write.head.state == TaskState::AuthRequired
        );
        self.stored.head = write.head;
        self.stored.segments.extend(write.segment);
    }

    /// Loses all that was not committed, and recovers. Returns whether the turn runs again.
    fn crash(&mut self, now: Timestamp) -> bool {
        self.ledger = Ledger::restore(self.stored.clone(), MAX_SIZE).unwrap();
        let reruns = self.ledger.rerunnable().is_some();
        if reruns {
            self.ledger.rerun(now);
        } else {
            self.ledger.abandon(now);
        }
        self.commit();
        reruns
    }

    fn after(read_only: bool, steps: Vec<(Step, i64)>) -> Self {
        let mut world = Self::new(read_only);
        steps.into_iter().for_each(|(step, now)| world.take(step, Timestamp::from_millis(now)));
        world.commit();
        world
    }

    fn task_at(&self, number: u64) -> Task {
        fold(self.stored.clone(), number).unwrap().0
    }
}

proptest! {
    #[test]
    fn the_stored_log_folds_to_the_task_that_its_writer_had(read_only: bool, steps in steps()) {
        let world = World::after(read_only, steps);
        let task = world.task_at(u64::MAX);
        prop_assert_eq!(&task, world.ledger.task());
        prop_assert_eq!((task.status.state, task.status.timestamp), (world.stored.head.state, Some(world.stored.head.time)));
    }

    #[test]
    fn a_stream_resumed_at_any_event_arrives_at_the_same_task(read_only: bool, steps in steps(), cut: prop::sample::Index) {
        let world = World::after(read_only, steps);
        let after = cut.index(world.stored.head.last as usize) as u64 + 1;
        let mut task = world.task_at(after);
        for event in world.stored.segments.iter().flat_map(|segment| Events::new(segment.clone(), after)) {
            let (number, event) = event.unwrap();
            prop_assert!(number > after);
            let update = event.into_update(number, [&task.id, &task.context_id]);
 update.into_iter().for_each(|update| task.apply(update));
        }
        let whole = world.task_at(u64::MAX);
        prop_assert_eq!((task.status, task.artifacts), (whole.status, whole.artifacts));
    }

    #[test]
    fn only_the_last_event_is_terminal_and_a_failure_says_why_twice(read_only: bool, steps in steps()) {
        let world = World::after(read_only, steps);
        let last = world.stored.head.last;
        prop_assert!((1..last).all(|number| !world.task_at(number).status.state.is_terminal()));
        let task = world.task_at(last);
        if task.status.state == TaskState::Failed {
            prop_assert!(task.text().contains(&task.status.message.unwrap().text()));
        }
    }

    #[test]
    fn what_an_agent_sends_cannot_take_a_task_far_past_its_limit(read_only: bool, steps in steps()) {
        let size: usize = World::after(read_only, steps).stored.segments.iter().map(|segment| segment.bytes.len()).sum();
        prop_assert!(size < MAX_SIZE + 1200);
    }

    #[test]
    fn crashes_end_every_turn_and_never_repeat_one_with_effects(read_only: bool, steps in steps()) {
        let steps = steps.into_iter().map(|(step, now)| match step {
            Step::Send { .. } => (Step::Send { read_only }, now),
            step => (step, now),
        });
        let mut world = World::after(read_only, steps.collect());
        let reruns = (0..10).filter(|_| world.crash(Timestamp::default())).count();
        prop_assert!(reruns <= if read_only { 3 } else { 0 }, "{} reruns", reruns);
        prop_assert!(!world.stored.head.running && world.stored.head.state.is_settled());
    }
}

#[test]
fn a_read_only_turn_runs_again_three_times_unless_it_has_shown_output() {
    let now = Timestamp::default();
    let mut world = World::new(true);
    world.take(Step::Progress, now);
    world.commit();
    assert_eq!([(); 4].map(|()| world.crash(now)), [true, true, true, false]);
    assert_eq!(world.stored.head.state, TaskState::Failed);

    let mut world = World::new(true);
    world.take(Step::Chunk { artifact: 0, bytes: 6, last: false }, now);
    world.commit();
    assert!(!world.crash(now));
}

#[test]
fn a_write_that_was_built_before_a_commit_of_notes_alone_no_longer_fits_the_head() {
    let (mut world, now) = (World::new(false), Timestamp::default());
    let mut rival = Ledger::restore(world.stored.clone(), MAX_SIZE).unwrap();
    world.ledger.emit(Emission::Bookmark(Json::parse("1").unwrap()), now).unwrap();
    world.commit();
    rival.end(End::Canceled, now);
    assert_ne!(rival.take_write().fence, Some(world.stored.head.fence()));
}

#[test]
fn a_message_is_the_same_however_its_data_is_spelt_and_only_then() {
    let of = |agent, owner, id: &str, data| {
        let mut message = Message::user([Part::data(Json::parse(data).unwrap())]);
        message.message_id = id.to_owned();
        let (owner, message) = (&Owner::from_stored(owner), &message);
        Identity { agent, owner, message, idempotency_key: None, skill: None }.digest()
    };
    let first = of("a", "key:x", "m", r#"{"n":2,"s":"x"}"#);
    assert_eq!(first, of("a", "key:x", "m", r#"{ "s": "\u0078", "n": 2.0 }"#));
    assert_ne!(first, of("b", "key:x", "m", r#"{"n":2,"s":"x"}"#));
    assert_ne!(first, of("a", "key:y", "m", r#"{"n":2,"s":"x"}"#));
    assert_ne!(first, of("a", "key:x", "n", r#"{"n":2,"s":"x"}"#));
    assert_ne!(first, of("a", "key:x", "m", r#"{"n":2.5,"s":"x"}"#));
}
