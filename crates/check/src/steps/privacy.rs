//! Whether the checker's own tasks can be seen by anyone else.

use duta_net::is_loopback;
use duta_types::{ErrorKind, ListTasksRequest, Request, SendMessageResponse, Task};
use http::{HeaderName, HeaderValue};

use super::list::page;
use super::sign_in::is_turned_away;
use super::{Agent, Round};
use crate::catalog::safety::*;
use crate::guest::Guest;
use crate::probe::{Probe, Reply};
use crate::verdict::{Miss, Verdict, skip};

/// Two random ids of 16 hex digits or more differ in fewer places once in a billion times.
const LEAST_DIFFERENCE: usize = 6;
const LEAST_LENGTH: usize = 16;

impl Round<'_> {
    pub(super) async fn privacy(&self, task: &Verdict<Task>) {
        let (probe, callers) = (&self.probe, self.agent.callers);
        let all = [&PRIVACY_LIST, &PRIVACY_ANONYMOUS, &PRIVACY_SECOND_CALLER];
        let stranger = self.probe_as(&callers.stranger);
        let (Some(task), Some(stranger)) = (self.having(task, &all), self.having(&stranger, &all))
        else {
            return;
        };
        if probe.has(&PRIVACY_LIST) {
            let reply = from_afar(stranger, list("")).await;
            probe.judge(&PRIVACY_LIST, &reply.evidence, || {
                let is_listed = !is_turned_away(&reply)
                    && !page(&reply).map_err(Miss::excused)?.tasks.is_empty();
                ensure!(!is_listed, "anyone can list the agent's tasks");
                Ok(())
            });
        }
        if !probe.guest.options.is_signed_in {
            return probe.skip(&all[1..], "the task has no owner; give --bearer or --api-key");
        }
        let reply = from_afar(stranger, Request::GetTask(task.id.as_str().into())).await;
        probe.judge(&PRIVACY_ANONYMOUS, &reply.evidence, || match is_turned_away(&reply) {
            true => Ok(()),
            false => is_hidden(&reply, "a caller with no credential"),
        });
        let second = match &callers.second {
            Some(second) => self.probe_as(second),
            None => skip("there is no second caller; give --second-bearer or --second-api-key"),
        };
        if let Some(second) = self.having(&second, &all[2..]) {
            self.as_second_caller(second, task).await;
        }
    }

    async fn as_second_caller(&self, second: &Probe<'_>, task: &Task) {
        let reply = second.get(&task.id).await;
        let is_unknown = reply.is_refused_as(&[ErrorKind::Unauthenticated]);
        second.judge(&PRIVACY_SECOND_CALLER, &reply.evidence, || {
            assume!(!is_unknown, "the agent does not accept the second caller's credential");
            if is_turned_away(&reply) { Ok(()) } else { is_hidden(&reply, "the second caller") }
        });
        if !is_unknown && PRIVACY_LIST.applies_to(second.version) {
            let reply = second.ask(list(&task.context_id)).await;
            second.judge(&PRIVACY_SECOND_CALLER, &reply.evidence, || {
                let listed = &page(&reply).map_err(Miss::excused)?.tasks;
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

pub(crate) fn judge_ids(guest: &Guest<'_>, agent: &Agent<'_>) {
    let answers = agent.answers.borrow();
    let Some(first) = answers.iter().find(|it| matches!(it.answer, SendMessageResponse::Task(_)))
    else {
        return;
    };
    guest.notebook.cover().judge(&PRIVACY_IDS, &first.evidence, || {
        assume!(!guest.options.is_signed_in, "the tasks have an owner");
        let ids = guest.task_ids();
        ensure!(
            ids.iter().all(|id| id.len() >= LEAST_LENGTH),
            "an id is shorter than {LEAST_LENGTH} characters"
        );
        assume!(ids.len() > 1, "there was only one task");
        let differences =
            |a: &str, b: &str| a.bytes().zip(b.bytes()).filter(|(a, b)| a != b).count();
        let are_apart =
            ids.windows(2).all(|pair| differences(&pair[0], &pair[1]) >= LEAST_DIFFERENCE);
        ensure!(are_apart, "one id is nearly the same as the last");
        Ok(())
    });
}

fn is_hidden(reply: &Reply, from: &str) -> Verdict {
    reply.answered().map_err(Miss::excused)?;
    ensure!(!reply.is_success(), "{from} can read the task");
    Ok(())
}

/// As little as will show whether there is anything, since the tasks may be other people's.
fn list(context: &str) -> Request {
    let mut list = ListTasksRequest::default();
    (list.context_id, list.page_size, list.history_length) = (context.to_owned(), Some(1), Some(0));
    Request::ListTasks(list)
}

/// An agent may trust its own machine and nobody else, so there the call says that a proxy brought it.
async fn from_afar(stranger: &Probe<'_>, request: Request) -> Reply {
    let forwarded = |http: duta_net::Request| match is_loopback(&http.url) {
        true => http.header(
            HeaderName::from_static("x-forwarded-for"),
            HeaderValue::from_static("203.0.113.7"),
        ),
        false => http,
    };
    stranger.ask_with(request, forwarded).await
}
