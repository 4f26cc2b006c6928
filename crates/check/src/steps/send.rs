//! A real message, and its answer.

use duta_types::{ErrorKind, Request, Response, Role, SendMessageResponse, Task, TaskState};

use super::{Answered, Round};
use crate::Shortfall;
use crate::catalog::protocol::*;
use crate::catalog::safety::SAFETY_REPEAT;
use crate::probe::{Answer, Reply};
use crate::verdict::{Evidence, Miss, Verdict, quote, skip};

const NO_TASK: &str = "the agent answered with a message, and made no task";

impl Round<'_> {
    pub(super) async fn send(&self) -> Verdict<Reply> {
        let (request, guest) = (self.agent.samples.main.clone()?.message(), self.probe.guest);
        let id = request.message.message_id.clone();
        let reply = self.probe.ask(Request::SendMessage(request)).await;
        if matches!(reply.answer, Answer::Silence { may_have_arrived: true, .. })
            && let Some(task) = self.still_running(&id).await
        {
            guest.observe_task(&task, Some(&self.probe.door));
            guest.unanswered.update(|count| count - 1);
            guest.shortfall.set(Some(Shortfall::OutOfTime));
            let time = guest.options.work_time();
            return skip(format!("its task was still running after {time:.0?}; raise --timeout"));
        }
        Ok(reply)
    }

    /// The task of a message that got no reply. It tells a slow agent from one that hangs.
    async fn still_running(&self, message_id: &str) -> Option<Task> {
        let reply = self.probe.ask(Request::ListTasks(Default::default())).await;
        let Ok(Response::Tasks(page)) = reply.response() else { return None };
        let mut running = page.tasks.iter().filter(|task| !task.status.state.is_settled());
        running.find(|task| task.history.iter().any(|it| it.message_id == message_id)).cloned()
    }

    /// Judges the answer, and returns its task once that has settled.
    pub(super) async fn outcome(&self, sent: &Verdict<Reply>) -> Verdict<Task> {
        let probe = &self.probe;
        let answer = sent.as_ref().map_err(Miss::clone).and_then(|it| Ok((it, self.answer(it)?)));
        let all = [&SEND_ANSWERS, &SEND_SUCCEEDS, &SEND_BLOCKS, &SEND_RESULT, &SEND_ROLE];
        let (reply, mut answer) =
            answer.map_err(Miss::excused).inspect_err(|it| probe.skip(&all, it.why()))?;
        let evidence = &reply.evidence;
        if let SendMessageResponse::Task(task) = &mut answer {
            probe.judge(&SEND_BLOCKS, evidence, || {
                let state = task.status.state;
                ensure!(state.is_settled(), "it returned while the task was in {}", state.name());
                Ok(())
            });
            *task = probe.settle(task.clone()).await;
        }
        let (binding, version) = (probe.binding, probe.version);
        let answered =
            Answered { binding, version, answer: answer.clone(), evidence: evidence.clone() };
        self.agent.answers.borrow_mut().push(answered);
        match answer {
            SendMessageResponse::Task(task) => {
                self.judge_role(task.status.message.as_ref(), evidence);
                self.judge_end(&task, evidence);
                Ok(task)
            }
            SendMessageResponse::Message(message) => {
                self.judge_role(Some(&message), evidence);
                probe.judge(&SEND_SUCCEEDS, evidence, || {
                    assume!(self.is_vouched(), "the card has no example; give --message");
                    Ok(())
                });
                probe.skip(&all[2..], NO_TASK);
                skip(NO_TASK)
            }
        }
    }

    fn answer(&self, reply: &Reply) -> Verdict<SendMessageResponse> {
        self.required_extensions(reply);
        let refuses_content =
            reply.is_refused_as(&[ErrorKind::InvalidParams, ErrorKind::ContentTypeNotSupported]);
        assume!(
            self.is_vouched() || !refuses_content,
            "the agent refused a greeting; give --message"
        );
        let answer = reply.sent().cloned();
        let verdict = answer.as_ref().map(drop).map_err(Miss::clone);
        self.probe.note(&SEND_ANSWERS, &reply.evidence, verdict);
        answer
    }

    fn is_vouched(&self) -> bool {
        self.agent.samples.main.as_ref().is_ok_and(|sample| sample.is_vouched)
    }

    fn judge_role(&self, message: Option<&duta_types::Message>, evidence: &Evidence) {
        self.probe.judge(&SEND_ROLE, evidence, || {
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

    fn judge_end(&self, task: &Task, evidence: &Evidence) {
        let state = task.status.state;
        self.probe.judge(&SEND_SUCCEEDS, evidence, || {
            assume!(self.is_vouched(), "the card has no example; give --message");
            assume!(
                state.is_settled() && state != TaskState::AuthRequired,
                "the task is in {}",
                state.name()
            );
            let said = task.status.message.as_ref().map(|it| it.text()).unwrap_or_default();
            let is_well = matches!(state, TaskState::Completed | TaskState::InputRequired);
            ensure!(is_well, "the task ended in {}, saying {}", state.name(), quote(&said));
            Ok(())
        });
        self.probe.judge(&SEND_RESULT, evidence, || {
            assume!(state == TaskState::Completed, "the task is in {}", state.name());
            ensure!(!task.artifacts.is_empty(), "the task completed with no artifact");
            Ok(())
        });
    }

    /// Sends one message twice, as a client does that has lost the first reply.
    pub(super) async fn repeat(&self, sent: &Verdict<Reply>) {
        let probe = &self.probe;
        let is_welcome = sent.as_ref().map_err(Miss::clone).and_then(Reply::succeeded);
        let sample = match is_welcome.and(self.agent.samples.repeated.clone()) {
            Ok(sample) => sample,
            Err(miss) => return probe.skip(&[&SAFETY_REPEAT], miss.why()),
        };
        let request = Request::SendMessage(sample.message());
        let first = probe.ask(request.clone()).await;
        let first = match first.task() {
            Ok(task) if task.status.state == TaskState::AuthRequired => {
                skip("the task waits for authorisation")
            }
            other => other,
        };
        let first = match first {
            Ok(task) => task,
            Err(miss) => return probe.skip(&[&SAFETY_REPEAT], miss.why()),
        };
        let again = probe.ask(request).await;
        probe.judge(&SAFETY_REPEAT, &again.evidence, || {
            again.answered().map_err(Miss::excused)?;
            if again.refusal().is_none() {
                ensure!(again.task()?.id == first.id, "the same message started a second task");
            }
            Ok(())
        });
    }
}
