//! A task after its first answer: reading it, following it up, and canceling it.

use std::time::Duration;

use duta_client::fresh_id;
use duta_types::{
    ErrorKind, GetTaskRequest, Request, SendMessageResponse, StreamResponse, Task, TaskState,
    Version,
};

use super::Round;
use crate::catalog::Check;
use crate::catalog::protocol::*;
use crate::probe::Reply;
use crate::sample::Sample;
use crate::verdict::{Miss, Verdict, fail, skip};

/// Work that is quicker may be over before an agent that does not wait for it has answered.
const SLOW: Duration = Duration::from_secs(1);

static NEED_A_TASK: [&Check; 12] = [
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

impl Round<'_> {
    /// `streamed` is the id of the task that a stream started.
    pub(super) async fn task(
        &self,
        task: &Verdict<Task>,
        sent: Option<&Reply>,
        streamed: Option<String>,
    ) {
        let (Some(task), Some(sent), Ok(sample)) =
            (self.having(task, &NEED_A_TASK), sent, &self.agent.samples.main)
        else {
            return self.list(&[]).await;
        };
        self.read(task).await;
        self.compare().await;
        self.ended(task, sample).await;
        if self.probe.has(&TASK_UNKNOWN) {
            let mut send = sample.message();
            send.message.task_id = fresh_id();
            let reply = self.probe.ask(Request::SendMessage(send)).await;
            match reply.is_refused_as(&[ErrorKind::InvalidParams]) && self.knows_no_uuids(task) {
                true => self.probe.skip(&[&TASK_UNKNOWN], "the agent's task ids are not UUIDs"),
                false => self.probe.expect(&TASK_UNKNOWN, &reply, ErrorKind::TaskNotFound),
            }
        }
        let second = self.second(task, sent.took, sample, streamed).await;
        self.list(&Vec::from_iter([task].into_iter().chain(&second))).await;
    }

    fn knows_no_uuids(&self, task: &Task) -> bool {
        task.id.len() != fresh_id().len()
    }

    async fn read(&self, task: &Task) {
        let probe = &self.probe;
        let reply = probe.get(&task.id).await;
        probe.judge(&TASK_GET, &reply.evidence, || same(task, reply.task()?));
        let length = reply.task().map_or(0, |task| task.history.len());
        // In 0.3, zero may mean no limit.
        let Some(limit) =
            length.checked_sub(1).filter(|it| *it > 0 || probe.version != Version::V0_3)
        else {
            return probe.skip(&[&TASK_HISTORY], "the task has too little history to cut");
        };
        let mut get = GetTaskRequest::from(&*task.id);
        get.history_length = i32::try_from(limit).ok();
        let reply = probe.ask(Request::GetTask(get)).await;
        probe.judge(&TASK_HISTORY, &reply.evidence, || {
            let length = reply.task()?.history.len();
            ensure!(length <= limit, "it gave {length} messages for a historyLength of {limit}");
            Ok(())
        });
    }

    /// Reads the task that was made on the first binding of this version.
    async fn compare(&self) {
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
            probe.judge(&INTERFACE_AGREES, &reply.evidence, || same(&first, reply.task()?));
        }
    }

    async fn ended(&self, task: &Task, sample: &Sample) {
        let (probe, id) = (&self.probe, &*task.id);
        // To cancel a canceled task is to repeat a cancel, which may succeed.
        if !task.status.state.is_terminal() || task.status.state == TaskState::Canceled {
            let why = format!("the task is in {}", task.status.state.name());
            return probe.skip(&[&TASK_ENDED, &CANCEL_ENDED, &SUBSCRIBE_ENDED], &why);
        }
        if !self.streams() {
            probe.skip(&[&SUBSCRIBE_ENDED], "the agent does not stream");
        } else if probe.has(&SUBSCRIBE_ENDED) {
            let reply = probe.ask(Request::SubscribeToTask(id.into())).await;
            probe.expect(&SUBSCRIBE_ENDED, &reply, ErrorKind::UnsupportedOperation);
        }
        let reply = probe.ask(Request::CancelTask(id.into())).await;
        probe.expect(&CANCEL_ENDED, &reply, ErrorKind::TaskNotCancelable);

        let mut send = sample.message();
        (send.message.task_id, send.message.context_id) = (id.to_owned(), task.context_id.clone());
        let reply = probe.ask(Request::SendMessage(send)).await;
        match (probe.version, reply.refusal()) {
            // It names no error for this.
            (Version::V0_3, Some(_)) => probe.note(&TASK_ENDED, &reply.evidence, reply.answered()),
            _ => probe.expect(&TASK_ENDED, &reply, ErrorKind::UnsupportedOperation),
        }
    }

    /// Starts another task in the first one's context without waiting for it, and stops it.
    async fn second(
        &self,
        first: &Task,
        took: Duration,
        sample: &Sample,
        streamed: Option<String>,
    ) -> Option<Task> {
        let (probe, mut send) = (&self.probe, sample.message());
        send.message.context_id.clone_from(&first.context_id);
        send.configuration.return_immediately = true;
        let reply = probe.ask(Request::SendMessage(send)).await;
        let all =
            [&TASK_NEW_ID, &TASK_CONTEXT, &SEND_IMMEDIATELY, &SUBSCRIBE_OPENING, &CANCEL_RUNNING];
        let task = reply.task().cloned();
        let (task, evidence) = (self.having(&task, &all)?, &reply.evidence);
        probe.judge(&TASK_NEW_ID, evidence, || {
            let is_new = task.id != first.id && streamed.as_ref() != Some(&first.id);
            ensure!(is_new, "two messages got one task id");
            Ok(())
        });
        probe.judge(&TASK_CONTEXT, evidence, || {
            assume!(!first.context_id.is_empty(), "the agent's tasks have no context");
            ensure!(task.context_id == first.context_id, "the task is in another context");
            Ok(())
        });
        probe.judge(&SEND_IMMEDIATELY, evidence, || match task.status.state.is_settled() {
            false => Ok(()),
            true if took.min(reply.took) < SLOW => skip("the work is too quick to tell"),
            true => fail("it returned only when the work was done"),
        });
        if task.status.state.is_terminal() {
            probe.skip(&all[3..], "the task ended at once; give a --message that takes longer");
            return Some(task.clone());
        }
        Some(self.interrupt(task).await)
    }

    /// Subscribes to a task that was still open when last seen, and then cancels it.
    async fn interrupt(&self, task: &Task) -> Task {
        let (probe, id) = (&self.probe, &*task.id);
        let subscription = match self.streams() && probe.has(&SUBSCRIBE_OPENING) {
            true => Some(probe.ask(Request::SubscribeToTask(id.into())).await),
            false => None,
        };
        let cancel = probe.ask(Request::CancelTask(id.into())).await;
        let is_canceled =
            |reply: &Reply| reply.task().is_ok_and(|it| it.status.state == TaskState::Canceled);
        let after = probe.get(id).await;
        probe.judge(&CANCEL_RUNNING, &cancel.evidence, || {
            let may_refuse = [ErrorKind::TaskNotCancelable, ErrorKind::UnsupportedOperation];
            let is_declined =
                cancel.refusal().is_some_and(|it| may_refuse.iter().any(|kind| it.may_be(*kind)));
            assume!(!is_declined, "the task had ended, or the agent cancels none");
            cancel.task()?;
            assume!(is_canceled(&cancel), "the agent did not say that the task was canceled");
            let state = after.task().map_err(Miss::excused)?.status.state;
            ensure!(
                is_canceled(&after),
                "it said that the task was canceled, but that is in {}",
                state.name()
            );
            Ok(())
        });
        match subscription {
            Some(reply) => probe.judge(&SUBSCRIBE_OPENING, &reply.evidence, || {
                // Only a cancel that held shows that the task was open all along.
                let stream = reply.stream().map_err(|miss| match is_canceled(&cancel) {
                    true => miss,
                    false => Miss::Skip(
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
        probe.settle(after.task().unwrap_or(task).clone()).await
    }
}

/// Whether `later` is the same task. Only one that has ended can change no more.
fn same(earlier: &Task, later: &Task) -> Verdict {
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
