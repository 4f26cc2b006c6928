//! Sends a real message, and checks its answer.

use duta_types::{ErrorKind, Request, Response, Role, SendMessageResponse, Task, TaskState};

use super::{InterfaceAnswer, InterfaceRun};
use crate::IncompleteReason;
use crate::catalog::protocol::*;
use crate::catalog::safety::SAFETY_REPEAT;
use crate::probe::{NO_TASK, ProbeOutcome, ProbeReply};
use crate::result::{CheckEvidence, CheckResult, NotPassed, quote, skip, without_value};

impl InterfaceRun<'_> {
    pub(super) async fn send(&self) -> CheckResult<ProbeReply> {
        let (request, session) = (self.agent.samples.main.clone()?.message(), self.probe.session);
        let id = request.message.message_id.clone();
        let reply = self.probe.call(Request::SendMessage(request)).await;
        if matches!(reply.outcome, ProbeOutcome::NoResponse { may_have_arrived: true, .. })
            && let Some(task) = self.still_running(&id).await
        {
            session.observe(&task.id, task.status.state, Some(&self.probe.client));
            session.unanswered.update(|count| count - 1);
            session.incomplete.set(Some(IncompleteReason::OutOfTime));
            let time = session.options.work_timeout();
            return skip(format!("its task was still running after {time:.0?}; raise --timeout"));
        }
        Ok(reply)
    }

    /// Finds the task of a message that got no reply, which tells a slow agent from a hung one.
    async fn still_running(&self, message_id: &str) -> Option<Task> {
        let reply = self.probe.call(Request::ListTasks(Default::default())).await;
        let Ok(Response::Tasks(page)) = reply.response() else { return None };
        let mut running = page.tasks.iter().filter(|task| !task.status.state.is_settled());
        running.find(|task| task.history.iter().any(|it| it.message_id == message_id)).cloned()
    }

    /// Checks the answer to the main message, and returns its task once that has settled.
    pub(super) async fn check_answer(&self, sent: &CheckResult<ProbeReply>) -> CheckResult<Task> {
        let probe = &self.probe;
        let answer =
            sent.as_ref().map_err(NotPassed::clone).and_then(|it| Ok((it, self.sent_answer(it)?)));
        let all = [&SEND_ANSWERS, &SEND_SUCCEEDS, &SEND_BLOCKS, &SEND_RESULT, &SEND_ROLE];
        let (reply, mut answer) =
            answer.map_err(NotPassed::into_skip).inspect_err(|it| probe.skip(&all, it.why()))?;
        let evidence = &reply.evidence;
        if let SendMessageResponse::Task(task) = &mut answer {
            let state = task.status.state;
            let why = format!("it returned while the task was in {}", state.name());
            probe.require(&SEND_BLOCKS, evidence, state.is_settled(), &why);
            *task = probe.poll_until_settled(task.clone()).await;
        }
        self.agent.answers.borrow_mut().push(InterfaceAnswer {
            binding: probe.binding,
            version: probe.version,
            answer: answer.clone(),
            evidence: evidence.clone(),
        });
        match answer {
            SendMessageResponse::Task(task) => {
                self.check_role(task.status.message.as_ref(), evidence);
                self.check_end(&task, evidence);
                Ok(task)
            }
            SendMessageResponse::Message(message) => {
                self.check_role(Some(&message), evidence);
                probe.evaluate(&SEND_SUCCEEDS, evidence, || {
                    assume!(self.should_succeed(), "the card has no example; give --message");
                    Ok(())
                });
                probe.skip(&all[2..], NO_TASK);
                skip(NO_TASK)
            }
        }
    }

    fn sent_answer(&self, reply: &ProbeReply) -> CheckResult<SendMessageResponse> {
        self.check_required_extensions(reply);
        let refuses_content =
            reply.is_refused_as(&[ErrorKind::InvalidParams, ErrorKind::ContentTypeNotSupported]);
        assume!(
            self.should_succeed() || !refuses_content,
            "the agent refused a greeting; give --message"
        );
        let answer = reply.sent().cloned();
        self.probe.record(&SEND_ANSWERS, &reply.evidence, without_value(&answer));
        answer
    }

    fn should_succeed(&self) -> bool {
        self.agent.samples.main.as_ref().is_ok_and(|sample| sample.should_succeed)
    }

    fn check_role(&self, message: Option<&duta_types::Message>, evidence: &CheckEvidence) {
        self.probe.evaluate(&SEND_ROLE, evidence, || {
            let Some(message) = message else {
                return skip("the agent sent no message of its own");
            };
            ensure!(
                message.role == Role::Agent,
                "its message has the role {}",
                message.role.name()
            );
            Ok(())
        });
    }

    fn check_end(&self, task: &Task, evidence: &CheckEvidence) {
        let state = task.status.state;
        self.probe.evaluate(&SEND_SUCCEEDS, evidence, || {
            assume!(self.should_succeed(), "the card has no example; give --message");
            assume!(
                state.is_settled() && state != TaskState::AuthRequired,
                "the task is in {}",
                state.name()
            );
            let said = task.status.message.as_ref().map(|it| it.text()).unwrap_or_default();
            let has_succeeded = matches!(state, TaskState::Completed | TaskState::InputRequired);
            ensure!(has_succeeded, "the task ended in {}, saying {}", state.name(), quote(&said));
            Ok(())
        });
        self.probe.evaluate(&SEND_RESULT, evidence, || {
            assume!(state == TaskState::Completed, "the task is in {}", state.name());
            ensure!(!task.artifacts.is_empty(), "the task completed with no artifact");
            Ok(())
        });
    }

    /// Sends one message twice, as a client does that has lost the first reply.
    pub(super) async fn check_repeat(&self, sent: &CheckResult<ProbeReply>) {
        let probe = &self.probe;
        let was_accepted = sent.as_ref().map_err(NotPassed::clone).and_then(ProbeReply::succeeded);
        let sample = was_accepted.and(self.agent.samples.repeated.clone());
        let Some(sample) = self.or_skip(&sample, &[&SAFETY_REPEAT]) else { return };
        let request = sample.request();
        let first = probe.call(request.clone()).await;
        let first = first.task().and_then(|task| {
            let state = task.status.state;
            assume!(state != TaskState::AuthRequired, "the task waits for authorisation");
            Ok(task)
        });
        let Some(first) = self.or_skip(&first, &[&SAFETY_REPEAT]) else { return };
        let again = probe.call(request).await;
        probe.evaluate(&SAFETY_REPEAT, &again.evidence, || {
            again.answered().map_err(NotPassed::into_skip)?;
            if again.error().is_none() {
                ensure!(again.task()?.id == first.id, "the same message started a second task");
            }
            Ok(())
        });
    }
}
