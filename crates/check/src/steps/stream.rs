//! A message that is answered with a stream.

use duta_types::{ErrorKind, Request, StreamResponse, StreamResponseExt, TaskState, Version};

use super::Round;
use crate::catalog::protocol::*;
use crate::probe::{Ending, Stream};
use crate::verdict::{Evidence, Verdict, fail, skip};

impl Round<'_> {
    pub(super) fn streams(&self) -> bool {
        self.agent.card.capabilities.streaming == Some(true)
    }

    /// Returns the id of the task that it started. `is_welcome` says that a plain send has worked.
    pub(super) async fn stream(&self, is_welcome: bool) -> Option<String> {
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
            assume!(is_welcome, "the agent did not take the message");
            // Only 1.0 says what an agent that does not stream must answer.
            assume!(self.streams() || probe.version != Version::V0_3, "the agent does not stream");
            Ok(sample)
        });
        let reply =
            probe.ask(Request::SendStreamingMessage(self.having(&sample, &all)?.message())).await;
        if !self.streams() {
            probe.expect(&CAPABILITY_STREAMING, &reply, ErrorKind::UnsupportedOperation);
            probe.skip(&all[1..], "the agent does not stream");
            return None;
        }
        probe.note(&CAPABILITY_STREAMING, &reply.evidence, reply.succeeded());
        let stream = reply.stream();
        let stream = self.having(&stream, &all[1..])?;
        self.judge_stream(stream, &reply.evidence);
        stream.events[0].task_id().map(str::to_owned)
    }

    fn judge_stream(&self, Stream { events, ending }: &Stream, evidence: &Evidence) {
        let (probe, is_reply) = (&self.probe, matches!(events[0], StreamResponse::Message(_)));
        let states = Vec::from_iter(events.iter().filter_map(StreamResponse::state));
        let end = states.iter().position(|state| state.is_terminal());
        probe.judge(&STREAM_OPENING, evidence, || match &events[..] {
            [StreamResponse::Message(_)] | [StreamResponse::Task(_), ..] => Ok(()),
            [StreamResponse::Message(_), ..] => fail("it goes on after a message that opened it"),
            _ => fail("it opens with an update"),
        });
        probe.judge(&STREAM_IDS, evidence, || {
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
        probe.judge(&STREAM_STATES, evidence, || {
            let Some(end) = end else { return skip("its task did not end") };
            match states[end..].iter().find(|state| **state != states[end]) {
                Some(later) => fail(format!("{} follows {}", later.name(), states[end].name())),
                None => Ok(()),
            }
        });
        let is_over = is_reply || end.is_some();
        probe.judge(&STREAM_COMPLETE, evidence, || {
            complete(
                is_over || states.last().is_some_and(|it| it.is_interrupted()),
                states.last(),
                ending,
            )
        });
        probe.judge(&STREAM_CLOSES, evidence, || {
            assume!(is_over, "its task did not end");
            ensure!(!matches!(ending, Ending::Open), "it stayed open after its last event");
            Ok(())
        });
    }
}

fn complete(is_settled: bool, last: Option<&TaskState>, ending: &Ending) -> Verdict {
    let state = last.copied().unwrap_or_default().name();
    match ending {
        _ if is_settled => Ok(()),
        Ending::Broken(why) => fail(format!("it broke off in {state}: {why}")),
        Ending::Open => {
            fail(format!("it was still in {state} when its time or its room was used up"))
        }
        Ending::Closed | Ending::Left => fail(format!("it closed in {state}")),
    }
}
