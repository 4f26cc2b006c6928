//! Following a job that an API has accepted, as one durable task.
//!
//! Where to look is stored before the first poll. A turn that is run again after a restart finds
//! that, and so never sends the first request again.

mod cancel;
mod poll;
mod rules;
mod status;
mod status_words;

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Failure, Outcome};
use duta_openapi::ApiReply;
use duta_types::{Json, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;
use url::Url;

pub use rules::JobRules;

use super::call::ApiCall;
use super::deliver::ResultNotice;
use poll::JobPoller;
use status::{JobResult, JobState, JobStatus};

/// The pause before a result that is not there yet is asked for again, unless the API names one.
const RESULT_PAUSE: Duration = Duration::from_secs(1);

const NO_ADDRESS: &str = "The API did not say where to follow it.";

/// What a task remembers of its job. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
struct FollowedJob {
    /// The router reads this field too, to find the skill that cancels the job.
    skill: String,
    /// Where to look, without the API's address and the operator's credentials.
    url: String,
    /// Where the result will be, if the first reply said that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    result_url: Option<String>,
    accepted_at: Timestamp,
    /// The input of the operation that cancels it, as JSON text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cancel_input: Option<String>,
    /// A status of the API's own that the job had when it was accepted, and so means "not finished".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_status: Option<String>,
}

impl ApiCall<'_> {
    pub(super) fn may_be_job(&self, reply: &ApiReply) -> bool {
        reply.status == 202 || self.target.rules.apply_to_any_reply()
    }

    /// Follows the job that `first` has accepted, if it has accepted one.
    pub(super) async fn start_following(&self, first: ApiReply) -> Result<Outcome, Failure> {
        let status = JobStatus::of(self, &first, None);
        match status.state() {
            JobState::Running => {}
            JobState::Failed => return Err(self.job_failure(&first)),
            JobState::Done | JobState::Unclear(_) => {
                let result = status.result(None);
                return self.finish(first, result).await;
            }
        }
        let url = match status.job_url() {
            Some(url) if self.operation().may_fetch(&url) => url,
            url => return self.deliver_unfollowed(first, url).await,
        };
        let relative = |url: &Url| self.operation().relative_url(url);
        let job = FollowedJob {
            skill: self.skill.id.clone(),
            url: relative(&url),
            result_url: first
                .headers
                .url("location")
                .filter(|it| **it != url && first.status == 202 && self.target.rules.url.is_none())
                .map(relative),
            accepted_at: Timestamp::now(),
            cancel_input: self.cancel_input(&status, &url),
            first_status: status.custom_status().map(str::to_owned),
        };
        self.remember(&job).await;
        let how = self.how_to_check(&url);
        let progress =
            format!("Accepted, not finished. This task follows the job to its end. {how}");
        self.turn.progress(progress).await;
        let poller = JobPoller::new(self, job, url);
        poller.pause(first.retry_after).await?;
        poller.run().await
    }

    /// Continues to follow the job that the turn had started before a restart.
    pub(super) async fn resume(&self, stored: &Json) -> Result<Outcome, Failure> {
        let job = stored.to::<FollowedJob>().ok();
        let url = job.as_ref().and_then(|job| self.operation().absolute_url(&job.url));
        let Some((job, url)) = job.zip(url) else {
            let reason =
                "The job was accepted, not finished, and what was stored of it cannot be read.";
            return Err(Failure::new(reason).in_doubt(true));
        };
        JobPoller::new(self, job, url).run().await
    }

    async fn remember(&self, job: &FollowedJob) {
        self.turn.follow_job(Json::of(job).expect("strings always serialise")).await;
    }

    /// Delivers the `result` of a job whose `last` reply says that it is done.
    async fn finish(
        &self,
        mut last: ApiReply,
        result: Result<JobResult, String>,
    ) -> Result<Outcome, Failure> {
        let id = &self.skill.id;
        let unread = |why: &dyn std::fmt::Display| {
            Failure::new(format!(
                "The job of `{id}` has finished, but its result could not be read: {why}"
            ))
            .in_doubt(true)
        };
        match result
            .map_err(|why| unread(&format!("{why}. The API said: {}", self.excerpt(&last))))?
        {
            JobResult::Reply => {}
            JobResult::Part(content) => last.content = content,
            JobResult::At(url) => {
                let place = self.how_to_check(&url);
                last = loop {
                    let reply = self.retrying(|| self.fetch(&url)).await;
                    match reply
                        .map_err(|error| unread(&format!("{}. {place}", self.describe(&error))))?
                    {
                        early if early.status == 202 => {
                            sleep(early.retry_after.unwrap_or_default().max(RESULT_PAUSE)).await;
                        }
                        reply => break reply,
                    }
                };
            }
        }
        self.deliver_result_page(last).await
    }

    /// The API has taken the request, which is all that is known. A failure would invite a repeat.
    async fn deliver_unfollowed(
        &self,
        reply: ApiReply,
        url: Option<Url>,
    ) -> Result<Outcome, Failure> {
        let how = match url {
            Some(url) => format!("This server may not follow the job. {}", self.how_to_check(&url)),
            None if self.is_read_only => {
                format!("{NO_ADDRESS} To check, send the call again later.")
            }
            None => format!(
                "{NO_ADDRESS} To check, read what it should change, or use an id in its reply. Do \
                 not send the call again."
            ),
        };
        let text = format!(
            "The request was accepted, not finished: the API answered {}. {how}",
            reply.status
        );
        let metadata = [("finished".to_owned(), Value::Bool(false).into())].into();
        self.deliver(reply, ResultNotice { text, metadata }).await
    }

    /// Delivers a `reply` from `url` whose status is a `word` that may or may not mean "finished".
    async fn deliver_unclear(
        &self,
        reply: ApiReply,
        url: &Url,
        word: &str,
    ) -> Result<Outcome, Failure> {
        let is_shown = !self.filter.hides() || self.excerpt(&reply).contains(word);
        let word = if is_shown { format!("{word:?}") } else { "another".to_owned() };
        let text = format!(
            "The request was accepted, and its status is now {word}. This server cannot tell \
             whether that means finished. {}",
            self.how_to_check(url)
        );
        self.deliver(reply, ResultNotice { text, ..ResultNotice::default() }).await
    }

    fn how_to_check(&self, url: &Url) -> String {
        let place = self.operation().shown_url(url);
        match self.published_reader(url) {
            Some((_, skill, input)) => {
                let call = skill.call(input);
                format!("It is at {place}. To check on it, send:\n{call}")
            }
            None => format!("To check on it, read {place}"),
        }
    }

    fn unfinished(&self, url: &Url, why: &str) -> Failure {
        let (id, how) = (&self.skill.id, self.how_to_check(url));
        let reason = format!(
            "The job of `{id}` was accepted, not finished. {why}\nIts outcome is unknown, and it \
             may still finish, so do not send the call again. {how}"
        );
        Failure::new(reason).in_doubt(true)
    }

    fn job_failure(&self, reply: &ApiReply) -> Failure {
        Failure::new(format!("The job of `{}` failed: {}", self.skill.id, self.excerpt(reply)))
    }
}
