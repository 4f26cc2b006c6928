//! Random orders of everything that can happen to a task, crashes included.

use duta_types::{Artifact, Json, Message, Part, Task, TaskState, Timestamp};
use proptest::prelude::*;

use super::{LogEvents, MessageIdentity, NewTask, TaskStateMachine, TaskView, TurnEnd, TurnNotes};
use crate::agent::Emission;
use crate::store::{Fence, StoredTask};
use crate::{Outcome, Owner, TaskId};

const MAX_SIZE: usize = 6000;

#[derive(Clone, Debug)]
enum TaskAction {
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

fn steps() -> impl Strategy<Value = Vec<(TaskAction, i64)>> {
    let step = prop_oneof![
        4 => any::<bool>().prop_map(|read_only| TaskAction::Send { read_only }),
        3 => Just(TaskAction::Progress),
        2 => Just(TaskAction::AwaitAuthorization),
        4 => (0..2_u8, 0..3000_usize, any::<bool>()).prop_map(|(artifact, bytes, last)| TaskAction::Chunk { artifact, bytes, last }),
        1 => (0..3000_usize).prop_map(|bytes| TaskAction::Complete { bytes }),
        4 => Just(TaskAction::Ask),
        1 => prop_oneof![Just(TaskAction::Fail), Just(TaskAction::Cancel)],
        6 => Just(TaskAction::Commit),
        3 => Just(TaskAction::Crash),
    ];
    // The clock jumps both ways.
    prop::collection::vec((step, 0..1000_i64), 0..40)
}

/// A state machine, and a store that checks each write as a real store does.
struct Simulation {
    machine: TaskStateMachine,
    stored: StoredTask,
}

impl Simulation {
    fn new(read_only: bool) -> Self {
        let new_task = NewTask {
            id: TaskId::random(1),
            agent: "agent".into(),
            owner: Owner::from_stored("local"),
            context: "context".to_owned(),
            opens_context: false,
            private_context: false,
        };
        let mut machine = TaskStateMachine::open(new_task, MAX_SIZE);
        machine.receive(Message::user(["first"]), Timestamp::default()).unwrap();
        machine.start(TurnNotes { read_only, ..TurnNotes::default() }, Timestamp::default());
        let write = machine.take_write();
        Self {
            machine,
            stored: StoredTask { head: write.head, segments: write.segment.into_iter().collect() },
        }
    }

    fn take(&mut self, step: TaskAction, now: Timestamp) {
        let machine = &mut self.machine;
        let text = |bytes| Part::text("é\n\"".repeat(bytes / 6));
        match step {
            TaskAction::Send { read_only } => {
                self.commit();
                let machine = &mut self.machine;
                if machine.head().state.is_interrupted()
                    && !machine.head().running
                    && machine.receive(Message::user(["more"]), now).is_ok()
                {
                    machine.start(TurnNotes { read_only, ..TurnNotes::default() }, now);
                }
            }
            TaskAction::Progress => {
                drop(machine.emit(Emission::Progress(vec!["working".into()].into()), now))
            }
            TaskAction::AwaitAuthorization => drop(
                machine.emit(Emission::AwaitingAuthorization(vec!["approve".into()].into()), now),
            ),
            TaskAction::Chunk { artifact: id, bytes, last } => {
                let mut artifact = Artifact::new([text(bytes)]);
                artifact.artifact_id = id.to_string();
                let _ = machine
                    .emit(Emission::Artifact { artifact, append: true, last_chunk: last }, now);
            }
            TaskAction::Complete { bytes } => {
                machine.end(TurnEnd::Returned(Outcome::result([text(bytes)])), now)
            }
            TaskAction::Ask => machine.end(
                TurnEnd::Returned(
                    Outcome::input_required(["which?"]).remembering(Json::parse("7").unwrap()),
                ),
                now,
            ),
            TaskAction::Fail => machine.end(TurnEnd::Failed("why".to_owned()), now),
            TaskAction::Cancel => machine.end(TurnEnd::Canceled { by_operator: false }, now),
            TaskAction::Commit => self.commit(),
            TaskAction::Crash => drop(self.crash(now)),
        }
    }

    fn commit(&mut self) {
        let (write, before) = (self.machine.take_write(), &self.stored.head);
        assert_eq!(write.fence, Some(Fence { epoch: before.epoch, last: before.last }));
        let numbers = write.segment.iter().flat_map(|segment| LogEvents::new(segment.clone(), 0));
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
        self.machine = TaskStateMachine::restore(self.stored.clone(), MAX_SIZE).unwrap();
        let reruns = self.machine.rerunnable().is_some();
        if reruns {
            self.machine.rerun(false, now);
        } else {
            self.machine.abandon(now);
        }
        self.commit();
        reruns
    }

    fn after(read_only: bool, steps: Vec<(TaskAction, i64)>) -> Self {
        let mut simulation = Self::new(read_only);
        steps
            .into_iter()
            .for_each(|(step, now)| simulation.take(step, Timestamp::from_millis(now)));
        simulation.commit();
        simulation
    }

    fn task_at(&self, number: u64) -> Task {
        TaskView::of(duta_types::Version::V1_0).task_at(self.stored.clone(), number).unwrap().0
    }
}

proptest! {
    #[test]
    fn the_stored_log_folds_to_the_task_that_its_writer_had(read_only: bool, steps in steps()) {
        let simulation = Simulation::after(read_only, steps);
        let task = simulation.task_at(u64::MAX);
        prop_assert_eq!(&task, &simulation.machine.to_task(None));
        prop_assert_eq!((task.status.state, task.status.timestamp), (simulation.stored.head.state, Some(simulation.stored.head.time)));
    }

    #[test]
    fn a_stream_resumed_at_any_event_arrives_at_the_same_task(read_only: bool, steps in steps(), cut: prop::sample::Index) {
        let simulation = Simulation::after(read_only, steps);
        let after = cut.index(simulation.stored.head.last as usize) as u64 + 1;
        let mut task = simulation.task_at(after);
        for event in simulation.stored.segments.iter().flat_map(|segment| LogEvents::new(segment.clone(), after)) {
            let (number, event) = event.unwrap();
            prop_assert!(number > after);
            let update = event.into_update(number, [&task.id, &task.context_id]);
 update.into_iter().for_each(|update| task.apply(update));
        }
        let whole = simulation.task_at(u64::MAX);
        prop_assert_eq!((task.status, task.artifacts), (whole.status, whole.artifacts));
    }

    #[test]
    fn only_the_last_event_is_terminal_and_a_failure_says_why_twice(read_only: bool, steps in steps()) {
        let simulation = Simulation::after(read_only, steps);
        let last = simulation.stored.head.last;
        prop_assert!((1..last).all(|number| !simulation.task_at(number).status.state.is_terminal()));
        let task = simulation.task_at(last);
        if task.status.state == TaskState::Failed {
            prop_assert!(task.text().contains(&task.status.message.unwrap().text()));
        }
    }

    #[test]
    fn what_an_agent_sends_cannot_take_a_task_far_past_its_limit(read_only: bool, steps in steps()) {
        let size: usize = Simulation::after(read_only, steps).stored.segments.iter().map(|segment| segment.bytes.len()).sum();
        prop_assert!(size < MAX_SIZE + 1200);
    }

    #[test]
    fn crashes_end_every_turn_and_never_repeat_one_with_effects(read_only: bool, steps in steps()) {
        let steps = steps.into_iter().map(|(step, now)| match step {
            TaskAction::Send { .. } => (TaskAction::Send { read_only }, now),
            step => (step, now),
        });
        let mut simulation = Simulation::after(read_only, steps.collect());
        let reruns = (0..10).filter(|_| simulation.crash(Timestamp::default())).count();
        prop_assert!(reruns <= if read_only { 3 } else { 0 }, "{} reruns", reruns);
        prop_assert!(!simulation.stored.head.running && simulation.stored.head.state.is_settled());
    }
}

#[test]
fn a_read_only_turn_runs_again_three_times_unless_it_has_shown_output() {
    let now = Timestamp::default();
    let mut simulation = Simulation::new(true);
    simulation.take(TaskAction::Progress, now);
    simulation.commit();
    assert_eq!([(); 4].map(|()| simulation.crash(now)), [true, true, true, false]);
    assert_eq!(simulation.stored.head.state, TaskState::Failed);

    let mut simulation = Simulation::new(true);
    simulation.take(TaskAction::Chunk { artifact: 0, bytes: 6, last: false }, now);
    simulation.commit();
    assert!(!simulation.crash(now));
}

#[test]
fn a_queued_turn_outlasts_any_number_of_crashes_and_none_once_it_has_started() {
    let (mut simulation, now) = (Simulation::new(false), Timestamp::default());
    simulation.machine.set_queued(true, now);
    for _ in 0..300 {
        simulation.commit();
        simulation.machine =
            TaskStateMachine::restore(simulation.stored.clone(), MAX_SIZE).unwrap();
        assert!(simulation.machine.rerunnable().is_some());
        simulation.machine.rerun(true, now);
    }
    assert_eq!(
        (simulation.stored.head.state, simulation.stored.head.last),
        (TaskState::Submitted, 3)
    );
    simulation.machine.set_queued(false, now);
    simulation.commit();
    assert!(!simulation.crash(now));
}

#[test]
fn a_write_that_was_built_before_a_commit_of_notes_alone_no_longer_fits_the_head() {
    let (mut simulation, now) = (Simulation::new(false), Timestamp::default());
    let mut rival = TaskStateMachine::restore(simulation.stored.clone(), MAX_SIZE).unwrap();
    simulation.machine.emit(Emission::Bookmark(Json::parse("1").unwrap()), now).unwrap();
    simulation.commit();
    rival.end(TurnEnd::Canceled { by_operator: false }, now);
    assert_ne!(rival.take_write().fence, Some(simulation.stored.head.fence()));
}

#[test]
fn a_message_is_the_same_however_its_data_is_spelt_and_only_then() {
    let of = |agent, owner, id: &str, data| {
        let mut message = Message::user([Part::data(Json::parse(data).unwrap())]);
        message.message_id = id.to_owned();
        let (owner, message) = (&Owner::from_stored(owner), &message);
        MessageIdentity { agent, owner, message, idempotency_key: None, skill: None }.digest()
    };
    let first = of("a", "key:x", "m", r#"{"n":2,"s":"x"}"#);
    assert_eq!(first, of("a", "key:x", "m", r#"{ "s": "\u0078", "n": 2.0 }"#));
    assert_ne!(first, of("b", "key:x", "m", r#"{"n":2,"s":"x"}"#));
    assert_ne!(first, of("a", "key:y", "m", r#"{"n":2,"s":"x"}"#));
    assert_ne!(first, of("a", "key:x", "n", r#"{"n":2,"s":"x"}"#));
    assert_ne!(first, of("a", "key:x", "m", r#"{"n":2.5,"s":"x"}"#));
}
