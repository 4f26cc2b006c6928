//! Following a job that an API has accepted, as one durable task.
//!
//! Where to look is stored before the first look. A turn that is run again after a restart finds
//! that, and so never sends the first request again.

mod cancel;
mod rules;
mod status;

use std::time::Duration;

use duta_engine::{Failure, Outcome, Span};
use duta_openapi::{CallError, Reply};
use duta_types::{Json, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

pub use rules::JobRules;

use super::call::{Call, RequestError};
use super::deliver::Notice;
use status::{State, Status};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// One look that takes longer is given up, and made again.
const LOOK_TIMEOUT: Duration = Duration::from_secs(120);
/// A new job may not be found at once, and a 500 may pass. So many in a row are the API's answer.
const MAX_ERRORS: u32 = 3;
/// After so many status updates there is at most one a minute, so that they cannot fill the task.
const FREE_UPDATES: u32 = 100;
const UPDATE_INTERVAL: Duration = Duration::from_secs(60);

/// What a task remembers of its job. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Followed {
    pub(crate) skill: String,
    /// Where to look, without the API's address and the operator's credentials.
    url: String,
    /// Where the result will be, if the first reply said that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    result_url: Option<String>,
    accepted_at: Timestamp,
    /// The input of the operation that cancels it, as JSON text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cancel_input: Option<String>,
}

impl Call<'_> {
    pub(super) fn may_be_job(&self, reply: &Reply) -> bool {
        reply.status == 202 || self.target.rules.apply_to_any_reply()
    }

    /// Takes up the job that `first` has accepted, if it has accepted one.
    pub(super) async fn start_following(&self, first: Reply) -> Result<Outcome, Failure> {
        let status = Status::of(self, &first, false);
        match status.state() {
            State::Running => {}
            State::Failed => return Err(self.job_failure(&first)),
            State::Done => {
                let result = status.result(None);
                return self.finish(first, result).await;
            }
        }
        let url = match status.job_url() {
            Some(url) if self.operation().may_fetch(&url) => url,
            url => return self.deliver_unfollowed(first, url).await,
        };
        let relative = |url: &Url| self.operation().relative_url(url);
        let job = Followed {
            skill: self.operation().id.clone(),
            url: relative(&url),
            result_url: first
                .headers
                .url("location")
                .filter(|it| **it != url && first.status == 202 && self.target.rules.url.is_none())
                .map(relative),
            accepted_at: Timestamp::now(),
            cancel_input: self.cancel_input(&status, &url),
        };
        self.remember(&job).await;
        let how = self.how_to_check(&url);
        let progress =
            format!("Accepted, not finished. This task follows the job to its end. {how}");
        self.turn.progress(progress).await;
        let pause = self.pause(&job, first.retry_after);
        self.follow(job, url, pause).await
    }

    /// Goes on with the job that the turn had started before a restart.
    pub(super) async fn resume(&self, stored: &Json) -> Result<Outcome, Failure> {
        let job = stored.to::<Followed>().ok();
        let url = job.as_ref().and_then(|job| self.operation().absolute_url(&job.url));
        let Some((job, url)) = job.zip(url) else {
            let reason =
                "The job was accepted, not finished, and what was stored of it cannot be read.";
            return Err(Failure::new(reason).in_doubt(true));
        };
        self.follow(job, url, Duration::ZERO).await
    }

    async fn remember(&self, job: &Followed) {
        self.turn.follow_job(Json::of(job).expect("strings always serialise")).await;
    }

    async fn follow(
        &self,
        mut job: Followed,
        mut url: Url,
        mut pause: Duration,
    ) -> Result<Outcome, Failure> {
        let (limit, key) = match self.target.rules.timeout {
            Some(limit) => (limit, "job.timeout"),
            None => (self.target.source.settings.job_timeout, "limits.job_timeout"),
        };
        let accepted_at = job.accepted_at;
        let left = || limit.saturating_sub(age(accepted_at));
        let too_long = || format!("It was followed for {} ({key}).", Span(limit));
        let (mut errors, mut updates) = (0, Updates::default());
        let mut is_stored = self.turn.job().is_none();
        loop {
            sleep(pause.min(left())).await;
            // A job that ended while the server was down is still asked for once.
            if !pause.is_zero() && left().is_zero() {
                return Err(self.unfinished(&url, &too_long()));
            }
            let look = timeout(LOOK_TIMEOUT.min(left().max(SHORTEST_PAUSE * 20)), self.fetch(&url));
            let reply = match look.await {
                Ok(Ok(reply)) => reply,
                Ok(Err(RequestError::Api(error))) if !error.is_transient() => {
                    errors += 1;
                    let may_pass = matches!(&error, CallError::Status { status, .. } if matches!(status.as_u16(), 404 | 500));
                    if !may_pass || errors == MAX_ERRORS {
                        return Err(self.lost(&url, &error));
                    }
                    pause = self.pause(&job, error.retry_after()).max(Duration::from_secs(1));
                    continue;
                }
                failed => {
                    let wanted = match failed {
                        Ok(Err(RequestError::Api(error))) => error.retry_after(),
                        _ => None,
                    };
                    updates
                        .report(
                            self,
                            "The API does not answer about the job. It will be asked again.",
                        )
                        .await;
                    pause = self.pause(&job, wanted);
                    continue;
                }
            };
            errors = 0;
            let status = Status::of(self, &reply, true);
            match status.state() {
                State::Running => updates.report(self, &status.progress()).await,
                State::Failed => return Err(self.job_failure(&reply)),
                State::Done => {
                    let result = status.result(job.result_url.as_deref());
                    let finished = timeout(left().max(LOOK_TIMEOUT), self.finish(reply, result));
                    return finished
                        .await
                        .unwrap_or_else(|_| Err(self.unfinished(&url, &too_long())));
                }
            }
            // A monitor's own `Location` may be that of the result to come.
            let moved =
                reply.headers.job_url().filter(|_| reply.status == 202 && job.result_url.is_none());
            if let Some(moved) = moved.filter(|moved| {
                self.operation().may_fetch(moved) && self.target.rules.url.is_none()
            }) {
                let relative = self.operation().relative_url(moved);
                if relative != job.url {
                    (url, job.url) = (moved.clone(), relative);
                    is_stored = false;
                }
            }
            if !std::mem::replace(&mut is_stored, true) {
                self.remember(&job).await;
            }
            pause = self.pause(&job, reply.retry_after);
        }
    }

    /// Delivers the `result` of a job whose `last` reply says that it is done.
    async fn finish(
        &self,
        mut last: Reply,
        result: Result<status::JobResult, String>,
    ) -> Result<Outcome, Failure> {
        let id = &self.operation().id;
        let unread = |why: &dyn std::fmt::Display| {
            Failure::new(format!(
                "The job of `{id}` has finished, but its result could not be read: {why}"
            ))
            .in_doubt(true)
        };
        match result
            .map_err(|why| unread(&format!("{why}. The API said: {}", status::excerpt(&last))))?
        {
            status::JobResult::Reply => {}
            status::JobResult::Part(content) => last.content = content,
            status::JobResult::At(url) => {
                let place = self.how_to_check(&url);
                let result = self.retrying(|| self.fetch(&url)).await;
                last = result.map_err(|error| unread(&format!("{error}. {place}")))?;
                if last.status == 202 {
                    return self.deliver_unfollowed(last, Some(url)).await;
                }
            }
        }
        self.deliver(last, Notice::default()).await
    }

    /// The API has taken the request, which is all that is known. A failure would invite a repeat.
    async fn deliver_unfollowed(&self, reply: Reply, url: Option<Url>) -> Result<Outcome, Failure> {
        let how = match url {
            Some(url) => format!("This server may not follow the job. {}", self.how_to_check(&url)),
            None if self.is_read_only => "The API did not say where to follow it. To check, send the same call again later.".to_owned(),
            None => "The API did not say where to follow it. To check, read what it should change, or use an id in its reply. Do not send the call again.".to_owned(),
        };
        let text = format!(
            "The request was accepted, not finished: the API answered {}. {how}",
            reply.status
        );
        let metadata = [("finished".to_owned(), Value::Bool(false).into())].into();
        self.deliver(reply, Notice { text, metadata }).await
    }

    fn how_to_check(&self, url: &Url) -> String {
        let place = self.operation().shown_url(url);
        match self.target.source.call_for(url, &self.input.value, self.published) {
            Some(call) => format!("It is at {place}. To check on it, send:\n{call}"),
            None => format!("To check on it, read {place}"),
        }
    }

    fn unfinished(&self, url: &Url, why: &str) -> Failure {
        let (id, how) = (&self.operation().id, self.how_to_check(url));
        let reason = format!(
            "The job of `{id}` was accepted, not finished. {why} It may still finish, so do not send the call again. {how}"
        );
        Failure::new(reason).in_doubt(true)
    }

    fn lost(&self, url: &Url, error: &CallError) -> Failure {
        self.unfinished(url, &format!("It can no longer be followed: {error}."))
    }

    fn job_failure(&self, reply: &Reply) -> Failure {
        Failure::new(format!(
            "The job of `{}` failed: {}",
            self.operation().id,
            status::excerpt(reply)
        ))
    }

    /// Without a word from the API, a job is asked for less often the longer it has run.
    fn pause(&self, job: &Followed, wanted: Option<Duration>) -> Duration {
        let usual = (age(job.accepted_at) / 4).min(LONGEST_PAUSE);
        wanted.or(self.target.rules.interval).unwrap_or(usual).max(SHORTEST_PAUSE)
    }
}

fn age(since: Timestamp) -> Duration {
    Duration::from_millis(u64::try_from(Timestamp::now().millis() - since.millis()).unwrap_or(0))
}

/// The status updates that a job has had.
#[derive(Default)]
struct Updates {
    count: u32,
    last: Option<(String, Instant)>,
}

impl Updates {
    async fn report(&mut self, call: &Call<'_>, text: &str) {
        let is_due = self.last.as_ref().is_none_or(|(last, at)| {
            last != text && (self.count < FREE_UPDATES || at.elapsed() >= UPDATE_INTERVAL)
        });
        if is_due && !text.is_empty() {
            call.turn.progress(text).await;
            (self.count, self.last) = (self.count + 1, Some((text.to_owned(), Instant::now())));
        }
    }
}
