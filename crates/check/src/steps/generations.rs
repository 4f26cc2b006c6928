//! Checks what A2A 1.1 adds: generations, the timeline, long polls, preconditions and resuming.

use duta_types::{
    ErrorKind, Generation, GetTaskRequest, Request, StreamResponse, SubscribeToTaskRequest, Task,
    Version,
};

use super::InterfaceRun;
use crate::catalog::protocol::*;
use crate::result::{CheckResult, NotPassed, fail};
use crate::sample::SampleMessage;

impl InterfaceRun<'_> {
    /// Checks a task that has settled, and leaves it as it is if the agent is right.
    pub(super) async fn check_generations(&self, task: &Task, sample: &SampleMessage) {
        let probe = &self.probe;
        let rest = [&GENERATION_TIMELINE, &GENERATION_POLL, &GENERATION_MATCH, &GENERATION_RESUME];
        if probe.version < Version::V1_1 {
            return;
        }
        let reply = probe.get(&task.id).await;
        let read = reply.task().and_then(|read| {
            ensure!(task.generation.known().is_some(), "the task has no generation");
            let (was, is) = (task.generation, read.generation);
            ensure!(is >= was, "its generation was {was}, and then {is}");
            Ok(read)
        });
        probe.record(&GENERATION_TASK, &reply.evidence, read.clone().map(drop));
        let Some(&task) = self.or_skip(&read, &rest) else { return };
        probe.record(&GENERATION_TIMELINE, &reply.evidence, check_timeline(task));

        let earlier = Generation(task.generation.0 - 1);
        let mut get = GetTaskRequest::from(&*task.id);
        (get.current_generation, get.timeline_length) = (Some(earlier), Some(1));
        let reply = probe.call(Request::GetTask(get)).await;
        probe.record(&GENERATION_POLL, &reply.evidence, reply.succeeded());
        probe.evaluate(&GENERATION_TIMELINE, &reply.evidence, || {
            let length = reply.task().map_err(NotPassed::into_skip)?.timeline.len();
            ensure!(length <= 1, "it gave {length} entries for a timelineLength of 1");
            Ok(())
        });
        self.check_precondition(task, earlier, sample).await;
        self.check_resume(task, earlier).await;
    }

    async fn check_precondition(&self, task: &Task, stale: Generation, sample: &SampleMessage) {
        let (probe, mut send) = (&self.probe, sample.message());
        send.message.task_id.clone_from(&task.id);
        send.configuration.if_generation_match = Some(stale);
        let reply = probe.call(Request::SendMessage(send)).await;
        // The specification does not say which of two reasons to refuse comes first.
        if task.status.state.is_terminal()
            && reply.is_refused_as(&[ErrorKind::UnsupportedOperation])
        {
            return probe.skip(
                &[&GENERATION_MATCH],
                "the task had ended; give a --message that asks for input",
            );
        }
        probe.check_error(&GENERATION_MATCH, &reply, ErrorKind::TaskGenerationMismatch);
    }

    async fn check_resume(&self, task: &Task, seen: Generation) {
        let probe = &self.probe;
        if !self.streams() || seen.known().is_none() {
            return probe.skip(&[&GENERATION_RESUME], "there is no stream to go on from");
        }
        let mut subscribe = SubscribeToTaskRequest::from(&*task.id);
        subscribe.last_seen_generation = Some(seen);
        let reply = probe.call(Request::SubscribeToTask(subscribe)).await;
        probe.evaluate(&GENERATION_RESUME, &reply.evidence, || {
            let has_ended = task.status.state.is_terminal();
            assume!(
                !(has_ended && reply.is_refused_as(&[ErrorKind::UnsupportedOperation])),
                "the task had ended; give a --message that asks for input"
            );
            match &reply.stream()?.events[0] {
                StreamResponse::Task(_) => Ok(()),
                next if next.generation() == Some(task.generation) => Ok(()),
                _ => fail(format!(
                    "after generation {seen}, it opens with neither the task nor the next change"
                )),
            }
        });
    }
}

fn check_timeline(task: &Task) -> CheckResult {
    assume!(!task.timeline.is_empty(), "the task has no timeline");
    let generations = Vec::from_iter(task.timeline.iter().map(|entry| entry.generation));
    ensure!(generations[0].known().is_some(), "an entry has no generation");
    ensure!(generations.is_sorted_by(|a, b| a < b), "its generations do not rise");
    ensure!(generations.last() <= Some(&task.generation), "an entry is later than the task");
    ensure!(task.timeline.iter().all(|it| it.timestamp.is_some()), "an entry has no timestamp");
    Ok(())
}

/// Checks that the events of a stream count up by one, and that each says when it happened.
pub(super) fn check_event_generations(events: &[StreamResponse]) -> CheckResult {
    let changes = Vec::from_iter(events.iter().filter(|event| event.task_id().is_some()));
    assume!(changes.len() > 1, "the stream has no two events of a task");
    for pair in changes.windows(2) {
        let (Some(before), Some(after)) = (pair[0].generation(), pair[1].generation()) else {
            return fail("an event has no generation");
        };
        let time = match pair[1] {
            StreamResponse::StatusUpdate(update) => update.timestamp,
            StreamResponse::MessageUpdate(update) => update.timestamp,
            StreamResponse::ArtifactUpdate(update) => update.artifact.updated_at,
            _ => continue,
        };
        ensure!(after.0 - 1 == before.0, "generation {after} follows {before}");
        ensure!(time.is_some(), "the event of generation {after} has no time");
    }
    Ok(())
}
