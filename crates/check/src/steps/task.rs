//! Checks a task after its first answer: reading it, following it up, and canceling it.

use std::time::Duration;

use duta_client::fresh_id;
use duta_types::{
    ErrorKind, GetTaskRequest, Request, SendMessageResponse, StreamResponse, Task, TaskState,
    Version,
};

use super::InterfaceRun;
use crate::catalog::CheckDefinition;
use crate::catalog::protocol::*;
use crate::probe::ProbeReply;
use crate::result::{CheckResult, NotPassed, fail, skip};
use crate::sample::SampleMessage;

/// Quicker work may finish before the reply even when the agent does not wait for it.
const SLOW: Duration = Duration::from_secs(1);

static NEED_A_TASK: [&CheckDefinition; 12] = [
    &TASK_UNKNOWN,
    &TASK_GET,
    &TASK_HISTORY,
    &TASK_NEW_ID,
    &TASK_CONTEXT,
    &TASK_ENDED,
    &SEND_IMMEDIATELY,
    &SUBSCRIBE_OPENING,
    &SUBSCRIBE_ENDED,
    &CANCEL_RUNNING,
    &CANCEL_ENDED,
    &INTERFACE_AGREES,
];

impl InterfaceRun<'_> {
    /// `streamed` is the id of the task that a stream started.
    pub(super) async fn check_task(
        &self,
        task: &CheckResult<Task>,
        sent: Option<&ProbeReply>,
        streamed: Option<String>,
    ) {
        let (Some(task), Some(sent), Ok(sample)) =
            (self.or_skip(task, &NEED_A_TASK), sent, &self.agent.samples.main)
        else {
            return self.check_list(&[]).await;
        };
        self.check_get_task(task).await;
        self.compare_bindings().await;
        self.check_generations(task, sample).await;
        self.check_ended_task(task, sample).await;
        if self.probe.applies(&TASK_UNKNOWN) {
            let mut send = sample.message();
            send.message.task_id = fresh_id();
            let reply = self.probe.call(Request::SendMessage(send)).await;
            let has_other_ids = task.id.len() != fresh_id().len();
            match reply.is_refused_as(&[ErrorKind::InvalidParams]) && has_other_ids {
                true => self.probe.skip(&[&TASK_UNKNOWN], "the agent's task ids are not UUIDs"),
                false => self.probe.check_error(&TASK_UNKNOWN, &reply, ErrorKind::TaskNotFound),
            }
        }
        let second = self.second_task(task, sent.took, sample, streamed).await;
        self.check_list(&Vec::from_iter([task].into_iter().chain(&second))).await;
    }

    async fn check_get_task(&self, task: &Task) {
        let probe = &self.probe;
        let reply = probe.get(&task.id).await;
        probe.evaluate(&TASK_GET, &reply.evidence, || check_same_task(task, reply.task()?));
        let length = reply.task().map_or(0, |task| task.history.len());
        // In 0.3, zero may mean no limit.
        let Some(limit) =
            length.checked_sub(1).filter(|it| *it > 0 || probe.version != Version::V0_3)
        else {
            return probe.skip(&[&TASK_HISTORY], "the task has too little history to cut");
        };
        let mut get = GetTaskRequest::from(&*task.id);
        get.history_length = i32::try_from(limit).ok();
        let reply = probe.call(Request::GetTask(get)).await;
        probe.evaluate(&TASK_HISTORY, &reply.evidence, || {
            let length = reply.task()?.history.len();
            ensure!(length <= limit, "it gave {length} messages for a historyLength of {limit}");
            Ok(())
        });
    }

    /// Reads the task that was made on the first binding of this version.
    async fn compare_bindings(&self) {
        let probe = &self.probe;
        let first = self.agent.answers.borrow().iter().find_map(|it| match &it.answer {
            SendMessageResponse::Task(task)
                if it.version == probe.version && it.binding != probe.binding =>
            {
                Some(task.clone())
            }
            _ => None,
        });
        if let Some(first) = first {
            let reply = probe.get(&first.id).await;
            probe.evaluate(&INTERFACE_AGREES, &reply.evidence, || {
                check_same_task(&first, reply.task()?)
            });
        }
    }

    async fn check_ended_task(&self, task: &Task, sample: &SampleMessage) {
        let (probe, id) = (&self.probe, &*task.id);
        // To cancel a canceled task is to repeat a cancel, which may succeed.
        if !task.status.state.is_terminal() || task.status.state == TaskState::Canceled {
            let why = format!("the task is in {}", task.status.state.name());
            return probe.skip(&[&TASK_ENDED, &CANCEL_ENDED, &SUBSCRIBE_ENDED], &why);
        }
        if !self.streams() {
            probe.skip(&[&SUBSCRIBE_ENDED], "the agent does not stream");
        } else if probe.applies(&SUBSCRIBE_ENDED) {
            let reply = probe.call(Request::SubscribeToTask(id.into())).await;
            probe.check_error(&SUBSCRIBE_ENDED, &reply, ErrorKind::UnsupportedOperation);
        }
        let reply = probe.call(Request::CancelTask(id.into())).await;
        probe.check_error(&CANCEL_ENDED, &reply, ErrorKind::TaskNotCancelable);

        let mut send = sample.message();
        (send.message.task_id, send.message.context_id) = (id.to_owned(), task.context_id.clone());
        let reply = probe.call(Request::SendMessage(send)).await;
        match (probe.version, reply.error()) {
            // Version 0.3 names no error for this, so any error passes.
            (Version::V0_3, Some(_)) => {
                probe.record(&TASK_ENDED, &reply.evidence, reply.answered())
            }
            _ => probe.check_error(&TASK_ENDED, &reply, ErrorKind::UnsupportedOperation),
        }
    }

    /// Starts another task in the first one's context without waiting for it, and stops it.
    async fn second_task(
        &self,
        first: &Task,
        took: Duration,
        sample: &SampleMessage,
        streamed: Option<String>,
    ) -> Option<Task> {
        let (probe, mut send) = (&self.probe, sample.message());
        send.message.context_id.clone_from(&first.context_id);
        send.configuration.return_immediately = true;
        let reply = probe.call(Request::SendMessage(send)).await;
        let all =
            [&TASK_NEW_ID, &TASK_CONTEXT, &SEND_IMMEDIATELY, &SUBSCRIBE_OPENING, &CANCEL_RUNNING];
        let task = reply.task().cloned();
        let (task, evidence) = (self.or_skip(&task, &all)?, &reply.evidence);
        let is_new = task.id != first.id && streamed.as_ref() != Some(&first.id);
        probe.require(&TASK_NEW_ID, evidence, is_new, "two messages got one task id");
        probe.evaluate(&TASK_CONTEXT, evidence, || {
            assume!(!first.context_id.is_empty(), "the agent's tasks have no context");
            ensure!(task.context_id == first.context_id, "the task is in another context");
            Ok(())
        });
        probe.evaluate(&SEND_IMMEDIATELY, evidence, || match task.status.state.is_settled() {
            false => Ok(()),
            true if took.min(reply.took) < SLOW => skip("the work is too quick to tell"),
            true => fail("it returned only when the work was done"),
        });
        if task.status.state.is_terminal() {
            probe.skip(&all[3..], "the task ended at once; give a --message that takes longer");
            return Some(task.clone());
        }
        Some(self.subscribe_and_cancel(task).await)
    }

    /// Subscribes to a task that was still open when last seen, and then cancels it.
    async fn subscribe_and_cancel(&self, task: &Task) -> Task {
        let (probe, id) = (&self.probe, &*task.id);
        let subscription = match self.streams() && probe.applies(&SUBSCRIBE_OPENING) {
            true => Some(probe.call(Request::SubscribeToTask(id.into())).await),
            false => None,
        };
        let cancel = probe.call(Request::CancelTask(id.into())).await;
        let is_canceled = |reply: &ProbeReply| {
            reply.task().is_ok_and(|it| it.status.state == TaskState::Canceled)
        };
        let after = probe.get(id).await;
        probe.evaluate(&CANCEL_RUNNING, &cancel.evidence, || {
            let may_refuse = [ErrorKind::TaskNotCancelable, ErrorKind::UnsupportedOperation];
            let is_declined =
                cancel.error().is_some_and(|it| may_refuse.iter().any(|kind| it.may_be(*kind)));
            assume!(!is_declined, "the task had ended, or the agent cancels none");
            cancel.task()?;
            assume!(is_canceled(&cancel), "the agent did not say that the task was canceled");
            let state = after.task().map_err(NotPassed::into_skip)?.status.state;
            ensure!(
                is_canceled(&after),
                "it said that the task was canceled, but that is in {}",
                state.name()
            );
            Ok(())
        });
        match subscription {
            Some(reply) => probe.evaluate(&SUBSCRIBE_OPENING, &reply.evidence, || {
                // Only a cancel that held shows that the task was open all along.
                let stream = reply.stream().map_err(|not_passed| match is_canceled(&cancel) {
                    true => not_passed,
                    false => NotPassed::Skip(
                        "the task ended first; give a --message that takes longer".to_owned(),
                    ),
                })?;
                let opens_well =
                    matches!(&stream.events[0], StreamResponse::Task(first) if first.id == id);
                ensure!(opens_well, "its first event is not the task");
                Ok(())
            }),
            None => probe.skip(&[&SUBSCRIBE_OPENING], "the agent does not stream"),
        }
        probe.poll_until_settled(after.task().unwrap_or(task).clone()).await
    }
}

/// Checks that `later` is the same task. State and artifacts are compared only once it has ended.
fn check_same_task(earlier: &Task, later: &Task) -> CheckResult {
    ensure!(later.id == earlier.id, "it gave another task");
    ensure!(later.context_id == earlier.context_id, "the task is in another context");
    let (was, is) = (earlier.status.state, later.status.state);
    if was.is_terminal() {
        ensure!(is == was, "the task was in {}, and is in {}", was.name(), is.name());
        ensure!(
            later.artifacts.len() == earlier.artifacts.len() && later.text() == earlier.text(),
            "the task has other artifacts"
        );
    }
    Ok(())
}
