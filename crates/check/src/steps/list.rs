//! `ListTasks`, in pages of one, over the context that the checker's own tasks are in.

use duta_client::fresh_id;
use duta_types::{Binding, ListTasksRequest, ListTasksResponse, Request, Response, Task};

use super::Round;
use crate::catalog::protocol::*;
use crate::probe::Reply;
use crate::verdict::{Verdict, fail, none_of};

/// Two tasks, and a last page that may be empty.
const MAX_PAGES: usize = 3;

impl Round<'_> {
    /// `made` are the tasks that were started in one context.
    pub(super) async fn list(&self, made: &[&Task]) {
        let probe = &self.probe;
        let rest = [&LIST_FILTER, &LIST_PAGING, &LIST_ORDER, &LIST_ARTIFACTS];
        if !probe.has(&LIST_ANSWERS) {
            return probe.skip(&rest, "");
        }
        let mut request = ListTasksRequest::default();
        request.context_id = made.first().map_or_else(fresh_id, |task| task.context_id.clone());
        request.page_size = Some(1);
        let mut listed: Vec<Task> = Vec::new();
        for number in 1..=MAX_PAGES {
            let reply = probe.ask(Request::ListTasks(request.clone())).await;
            let (page, evidence) = (page(&reply), &reply.evidence);
            probe.judge(&LIST_ANSWERS, evidence, || {
                page.clone().and_then(|_| self.is_whole(&reply))
            });
            let Some(&page) = self.having(&page, &rest) else { return };
            if page.tasks.is_empty() && number == 1 {
                return probe.skip(&rest, "the agent lists no task to this caller");
            }
            self.judge_page(&reply, page, &request.context_id, &listed);
            listed.extend(page.tasks.iter().cloned());
            request.page_token.clone_from(&page.next_page_token);
            if request.page_token.is_empty() || number == MAX_PAGES {
                let is_still =
                    made.len() > 1 && made.iter().all(|task| task.status.state.is_settled());
                let is_filtered = listed.iter().all(|task| task.context_id == request.context_id);
                return probe.judge(&LIST_PAGING, evidence, || {
                    assume!(
                        is_still && is_filtered,
                        "there were not two settled tasks alone in a context"
                    );
                    let times = |id: &str| listed.iter().filter(|task| task.id == id).count();
                    let own = made.iter().filter(|task| task.context_id == request.context_id);
                    let odd = own.map(|task| times(&task.id)).filter(|times| *times != 1);
                    none_of(odd.map(|times| format!("the pages have a task {times} times")))
                });
            }
        }
    }

    /// gRPC does not write what is empty or zero.
    fn is_whole(&self, reply: &Reply) -> Verdict {
        let names = ["tasks", "nextPageToken", "pageSize", "totalSize"].into_iter();
        let missing =
            names.filter(|name| reply.json[name].is_null() && self.probe.binding != Binding::Grpc);
        none_of(missing.map(|name| format!("{name} is missing")))
    }

    fn judge_page(&self, reply: &Reply, page: &ListTasksResponse, context: &str, before: &[Task]) {
        let (probe, evidence) = (&self.probe, &reply.evidence);
        probe.judge(&LIST_FILTER, evidence, || {
            assume!(!context.is_empty(), "the agent's tasks have no context");
            ensure!(
                page.tasks.iter().all(|it| it.context_id == context),
                "it gave a task of another context"
            );
            Ok(())
        });
        if page.tasks.len() > 1 {
            probe.note(
                &LIST_PAGING,
                evidence,
                fail(format!("a page of 1 has {} tasks", page.tasks.len())),
            );
        }
        probe.judge(&LIST_ORDER, evidence, || {
            let times = before.iter().chain(&page.tasks).filter_map(|task| task.status.timestamp);
            let times = Vec::from_iter(times);
            assume!(times.len() > 1, "it gave no two tasks with timestamps");
            ensure!(times.is_sorted_by(|a, b| a >= b), "an older task comes before a newer one");
            Ok(())
        });
        probe.judge(&LIST_ARTIFACTS, evidence, || {
            let mut tasks = reply.json["tasks"].as_array().into_iter().flatten();
            ensure!(
                tasks.all(|task| task.get("artifacts").is_none()),
                "a listed task has artifacts"
            );
            Ok(())
        });
    }
}

pub(super) fn page(reply: &Reply) -> Verdict<&ListTasksResponse> {
    match reply.response()? {
        Response::Tasks(page) => Ok(page),
        _ => fail("it answered with no list"),
    }
}
