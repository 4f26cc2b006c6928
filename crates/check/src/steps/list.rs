//! Checks `ListTasks`, in pages of one, over the context that the checker's own tasks are in.

use duta_client::fresh_id;
use duta_types::{Binding, ListTasksRequest, ListTasksResponse, Request, Task, Version};

use super::InterfaceRun;
use crate::catalog::protocol::*;
use crate::probe::ProbeReply;
use crate::result::{CheckResult, fail, none_of};

/// Enough pages for two tasks, and a last page that may be empty.
const MAX_PAGES: usize = 3;

impl InterfaceRun<'_> {
    /// `started` are the tasks that the checker started in one context.
    pub(super) async fn check_list(&self, started: &[&Task]) {
        let probe = &self.probe;
        let rest = [&LIST_FILTER, &LIST_PAGING, &LIST_ORDER, &LIST_ARTIFACTS];
        if !probe.applies(&LIST_ANSWERS) {
            return probe.skip(&rest, "");
        }
        let mut request = ListTasksRequest::default();
        request.context_id = started.first().map_or_else(fresh_id, |task| task.context_id.clone());
        request.page_size = Some(1);
        let mut listed: Vec<Task> = Vec::new();
        for number in 1..=MAX_PAGES {
            let reply = probe.call(Request::ListTasks(request.clone())).await;
            let (page, evidence) = (reply.task_list(), &reply.evidence);
            probe.evaluate(&LIST_ANSWERS, evidence, || {
                page.clone().and_then(|_| self.check_page_fields(&reply))
            });
            let Some(&page) = self.or_skip(&page, &rest) else { return };
            if page.tasks.is_empty() && number == 1 {
                return probe.skip(&rest, "the agent lists no task to this caller");
            }
            self.check_page(&reply, page, &request.context_id, &listed);
            listed.extend(page.tasks.iter().cloned());
            request.page_token.clone_from(&page.next_page_token);
            if request.page_token.is_empty() || number == MAX_PAGES {
                let are_settled =
                    started.len() > 1 && started.iter().all(|task| task.status.state.is_settled());
                let is_filtered = listed.iter().all(|task| task.context_id == request.context_id);
                return probe.evaluate(&LIST_PAGING, evidence, || {
                    assume!(
                        are_settled && is_filtered,
                        "there were not two settled tasks alone in a context"
                    );
                    let times = |id: &str| listed.iter().filter(|task| task.id == id).count();
                    let own = started.iter().filter(|task| task.context_id == request.context_id);
                    let odd = own.map(|task| times(&task.id)).filter(|times| *times != 1);
                    none_of(odd.map(|times| format!("the pages have a task {times} times")))
                });
            }
        }
    }

    /// Checks that a page has its four fields, except on gRPC, which omits empty values.
    fn check_page_fields(&self, reply: &ProbeReply) -> CheckResult {
        let names = ["tasks", "nextPageToken", "pageSize", "totalSize"].into_iter();
        let missing =
            names.filter(|name| reply.json[name].is_null() && self.probe.binding != Binding::Grpc);
        none_of(missing.map(|name| format!("{name} is missing")))
    }

    fn check_page(
        &self,
        reply: &ProbeReply,
        page: &ListTasksResponse,
        context: &str,
        before: &[Task],
    ) {
        let (probe, evidence) = (&self.probe, &reply.evidence);
        probe.evaluate(&LIST_FILTER, evidence, || {
            assume!(!context.is_empty(), "the agent's tasks have no context");
            ensure!(
                page.tasks.iter().all(|it| it.context_id == context),
                "it gave a task of another context"
            );
            Ok(())
        });
        if page.tasks.len() > 1 {
            let why = format!("a page of 1 has {} tasks", page.tasks.len());
            probe.record(&LIST_PAGING, evidence, fail(why));
        }
        probe.evaluate(&LIST_ORDER, evidence, || {
            assume!(probe.version < Version::V1_1, "A2A 1.1 allows any order");
            let times = before.iter().chain(&page.tasks).filter_map(|task| task.status.timestamp);
            let times = Vec::from_iter(times);
            assume!(times.len() > 1, "it gave no two tasks with timestamps");
            ensure!(times.is_sorted_by(|a, b| a >= b), "an older task comes before a newer one");
            Ok(())
        });
        let mut tasks = reply.json["tasks"].as_array().into_iter().flatten();
        let holds = tasks.all(|task| task.get("artifacts").is_none());
        probe.require(&LIST_ARTIFACTS, evidence, holds, "a listed task has artifacts");
    }
}
