//! Checks a message that is answered with a stream.

use duta_types::{ErrorKind, Request, StreamResponse, StreamResponseExt, TaskState, Version};

use super::InterfaceRun;
use super::generations::check_event_generations;
use crate::catalog::protocol::*;
use crate::probe::{ObservedStream, StreamEnding};
use crate::result::{CheckEvidence, CheckResult, fail, skip};

impl InterfaceRun<'_> {
    pub(super) fn streams(&self) -> bool {
        self.agent.card.capabilities.streaming == Some(true)
    }

    /// Returns the id of the streamed task. `was_accepted` says that a plain send worked.
    pub(super) async fn check_streaming(&self, was_accepted: bool) -> Option<String> {
        let probe = &self.probe;
        let all = [
            &CAPABILITY_STREAMING,
            &STREAM_OPENING,
            &STREAM_IDS,
            &STREAM_STATES,
            &STREAM_COMPLETE,
            &STREAM_CLOSES,
        ];
        let sample = self.agent.samples.main.clone().and_then(|sample| {
            assume!(was_accepted, "the agent did not take the message");
            // Only 1.0 says what an agent that does not stream must answer.
            assume!(self.streams() || probe.version != Version::V0_3, "the agent does not stream");
            Ok(sample)
        });
        let reply =
            probe.call(Request::SendStreamingMessage(self.or_skip(&sample, &all)?.message())).await;
        if !self.streams() {
            probe.check_error(&CAPABILITY_STREAMING, &reply, ErrorKind::UnsupportedOperation);
            probe.skip(&all[1..], "the agent does not stream");
            return None;
        }
        probe.record(&CAPABILITY_STREAMING, &reply.evidence, reply.succeeded());
        let stream = reply.stream();
        let stream = self.or_skip(&stream, &all[1..])?;
        self.check_stream(stream, &reply.evidence);
        stream.events[0].task_id().map(str::to_owned)
    }

    fn check_stream(&self, stream: &ObservedStream, evidence: &CheckEvidence) {
        let ObservedStream { events, ending } = stream;
        let (probe, is_reply) = (&self.probe, matches!(events[0], StreamResponse::Message(_)));
        let states = Vec::from_iter(events.iter().filter_map(StreamResponse::state));
        let end = states.iter().position(|state| state.is_terminal());
        probe.evaluate(&STREAM_OPENING, evidence, || match &events[..] {
            [StreamResponse::Message(_)] | [StreamResponse::Task(_), ..] => Ok(()),
            [StreamResponse::Message(_), ..] => fail("it goes on after a message that opened it"),
            _ => fail("it opens with an update"),
        });
        probe.evaluate(&STREAM_IDS, evidence, || {
            let ids = Vec::from_iter(events.iter().filter_map(StreamResponse::ids));
            assume!(ids.len() > 1, "the stream has no two events of a task");
            ensure!(ids.iter().all(|it| it.0 == ids[0].0), "its events name several tasks");
            let contexts = Vec::from_iter(ids.iter().map(|it| it.1).filter(|it| !it.is_empty()));
            ensure!(
                contexts.iter().all(|it| *it == contexts[0]),
                "its events name several contexts"
            );
            Ok(())
        });
        probe.evaluate(&STREAM_STATES, evidence, || {
            let Some(end) = end else { return skip("its task did not end") };
            match states[end..].iter().find(|state| **state != states[end]) {
                Some(later) => fail(format!("{} follows {}", later.name(), states[end].name())),
                None => Ok(()),
            }
        });
        if probe.version >= Version::V1_1 {
            probe.record(&GENERATION_EVENTS, evidence, check_event_generations(events));
        }
        let is_over = is_reply || end.is_some();
        let last = states.last().copied().unwrap_or_default();
        probe.record(&STREAM_COMPLETE, evidence, complete(is_over, last, ending));
        probe.evaluate(&STREAM_CLOSES, evidence, || {
            assume!(is_over, "its task did not end");
            ensure!(!matches!(ending, StreamEnding::Open), "it stayed open after its last event");
            Ok(())
        });
    }
}

fn complete(is_over: bool, last: TaskState, ending: &StreamEnding) -> CheckResult {
    let state = last.name();
    match ending {
        _ if is_over || last.is_interrupted() => Ok(()),
        StreamEnding::Broken(why) => fail(format!("it broke off in {state}: {why}")),
        StreamEnding::Open => {
            fail(format!("it was still in {state} when its time or its room was used up"))
        }
        StreamEnding::Closed | StreamEnding::Abandoned => fail(format!("it closed in {state}")),
    }
}
