//! Checks whether other callers can see the checker's own tasks.

use duta_net::is_loopback;
use duta_types::{ErrorKind, ListTasksRequest, Request, SendMessageResponse, Task};
use http::{HeaderName, HeaderValue};

use super::{AgentUnderTest, InterfaceRun};
use crate::catalog::safety::*;
use crate::probe::{Probe, ProbeReply};
use crate::result::{CheckResult, NotPassed, skip};
use crate::session::CheckSession;

/// Two random ids of 16 hex digits or more differ in fewer places once in a billion times.
const MIN_DIFFERENCE: usize = 6;
const MIN_LENGTH: usize = 16;

impl InterfaceRun<'_> {
    pub(super) async fn check_privacy(&self, task: &CheckResult<Task>) {
        let (probe, callers) = (&self.probe, self.agent.callers);
        let all = [&PRIVACY_LIST, &PRIVACY_ANONYMOUS, &PRIVACY_SECOND_CALLER];
        let anonymous = self.probe_as(&callers.anonymous);
        let (Some(task), Some(anonymous)) =
            (self.or_skip(task, &all), self.or_skip(&anonymous, &all))
        else {
            return;
        };
        if probe.applies(&PRIVACY_LIST) {
            let reply = call_as_remote(anonymous, list("")).await;
            probe.evaluate(&PRIVACY_LIST, &reply.evidence, || {
                let is_listed = !reply.is_access_denied()
                    && !reply.task_list().map_err(NotPassed::into_skip)?.tasks.is_empty();
                ensure!(!is_listed, "anyone can list the agent's tasks");
                Ok(())
            });
        }
        if !probe.session.options.is_signed_in {
            return probe.skip(&all[1..], "the task has no owner; give --bearer or --api-key");
        }
        let reply = call_as_remote(anonymous, Request::GetTask(task.id.as_str().into())).await;
        probe.evaluate(&PRIVACY_ANONYMOUS, &reply.evidence, || match reply.is_access_denied() {
            true => Ok(()),
            false => is_hidden(&reply, "a caller with no credential"),
        });
        let second = match &callers.second {
            Some(second) => self.probe_as(second),
            None => skip("there is no second caller; give --second-bearer or --second-api-key"),
        };
        if let Some(second) = self.or_skip(&second, &all[2..]) {
            self.as_second_caller(second, task).await;
        }
    }

    async fn as_second_caller(&self, second: &Probe<'_>, task: &Task) {
        let reply = second.get(&task.id).await;
        let is_unknown = reply.is_refused_as(&[ErrorKind::Unauthenticated]);
        second.evaluate(&PRIVACY_SECOND_CALLER, &reply.evidence, || {
            assume!(!is_unknown, "the agent does not accept the second caller's credential");
            if reply.is_access_denied() { Ok(()) } else { is_hidden(&reply, "the second caller") }
        });
        if !is_unknown && PRIVACY_LIST.applies_to(second.version) {
            let reply = second.call(list(&task.context_id)).await;
            second.evaluate(&PRIVACY_SECOND_CALLER, &reply.evidence, || {
                let listed = &reply.task_list().map_err(NotPassed::into_skip)?.tasks;
                let is_ours = |it: &Task| {
                    it.id == task.id
                        || (!task.context_id.is_empty() && it.context_id == task.context_id)
                };
                ensure!(!listed.iter().any(is_ours), "the second caller can list the task");
                Ok(())
            });
        }
    }
}

pub(crate) fn check_ids(session: &CheckSession<'_>, agent: &AgentUnderTest<'_>) {
    let answers = agent.answers.borrow();
    let Some(first) = answers.iter().find(|it| matches!(it.answer, SendMessageResponse::Task(_)))
    else {
        return;
    };
    session.findings.agent_recorder().evaluate(&PRIVACY_IDS, &first.evidence, || {
        assume!(!session.options.is_signed_in, "the tasks have an owner");
        let ids = session.task_ids();
        ensure!(
            ids.iter().all(|id| id.len() >= MIN_LENGTH),
            "an id is shorter than {MIN_LENGTH} characters"
        );
        assume!(ids.len() > 1, "there was only one task");
        let differences =
            |a: &str, b: &str| a.bytes().zip(b.bytes()).filter(|(a, b)| a != b).count();
        let are_apart =
            ids.windows(2).all(|pair| differences(&pair[0], &pair[1]) >= MIN_DIFFERENCE);
        ensure!(are_apart, "one id is nearly the same as the last");
        Ok(())
    });
}

fn is_hidden(reply: &ProbeReply, from: &str) -> CheckResult {
    reply.answered().map_err(NotPassed::into_skip)?;
    ensure!(!reply.is_success(), "{from} can read the task");
    Ok(())
}

/// Asks for one task with no history, since the tasks may be other people's.
fn list(context: &str) -> Request {
    let mut list = ListTasksRequest::default();
    (list.context_id, list.page_size, list.history_length) = (context.to_owned(), Some(1), Some(0));
    Request::ListTasks(list)
}

/// An agent may trust only its own machine, so a call to loopback says that a proxy forwarded it.
async fn call_as_remote(anonymous: &Probe<'_>, request: Request) -> ProbeReply {
    let forwarded = |http: duta_net::Request| match is_loopback(&http.url) {
        true => http.header(
            HeaderName::from_static("x-forwarded-for"),
            HeaderValue::from_static("203.0.113.7"),
        ),
        false => http,
    };
    anonymous.call_with(request, forwarded).await
}
