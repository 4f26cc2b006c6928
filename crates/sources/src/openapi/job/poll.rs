//! Polls a job until it ends, with backoff, retries and status updates.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Failure, HumanDuration, Outcome};
use duta_openapi::{ApiReply, CallError};
use duta_types::Timestamp;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::FollowedJob;
use super::status::{JobState, JobStatus};
use crate::openapi::call::ApiCall;
use crate::openapi::request::ApiRequestError;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The time for one poll is what is left of the job's own, within these bounds.
const POLL_TIMEOUT: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(120));
/// A new job may not be found at once, and a 500 may pass. This many errors in a row end the task.
const MAX_ERRORS: u32 = 3;
const ERROR_PAUSE: Duration = Duration::from_secs(1);
/// After so many status updates there is at most one a minute, so that they cannot fill the task.
const UNTHROTTLED_UPDATES: u32 = 100;
const UPDATE_INTERVAL: Duration = Duration::from_secs(60);

/// One turn's polling of a job.
pub(super) struct JobPoller<'a> {
    call: &'a ApiCall<'a>,
    job: FollowedJob,
    /// The job's whole address.
    url: Url,
    /// Whether this turn has stored `job` as it now is.
    is_stored: bool,
    /// The start of the last reply that said that the job runs.
    last_reply: String,
    updates: u32,
    last_update: Option<(String, Instant)>,
}

impl<'a> JobPoller<'a> {
    pub(super) fn new(call: &'a ApiCall<'a>, job: FollowedJob, url: Url) -> Self {
        let is_stored = call.turn.job().is_none();
        Self { call, job, url, is_stored, last_reply: String::new(), updates: 0, last_update: None }
    }

    /// Polls until the job ends. It starts at once, so that a job which ended while the server was
    /// down is asked for even if its time is over.
    pub(super) async fn run(mut self) -> Result<Outcome, Failure> {
        let mut says_202 = false;
        loop {
            let reply = self.poll().await?;
            let status = JobStatus::of(self.call, &reply, Some(&self.job));
            says_202 |= reply.status == 202;
            match status.state() {
                JobState::Running => {
                    self.report(&status.progress()).await;
                    self.last_reply = self.call.excerpt(&reply);
                }
                // Where a poll has had a 202, anything else is the end.
                JobState::Unclear(word) if !says_202 => {
                    return self.call.deliver_unclear(reply, &self.url, &word).await;
                }
                JobState::Failed => return Err(self.call.job_failure(&reply)),
                JobState::Done | JobState::Unclear(_) => {
                    let result = status.result(self.job.result_url.as_deref());
                    let time = self.time_left().max(POLL_TIMEOUT.1);
                    let finished = timeout(time, self.call.finish(reply, result)).await;
                    return finished.map_err(|_| self.out_of_time())?;
                }
            }
            self.note_address(&reply);
            if !std::mem::replace(&mut self.is_stored, true) {
                self.call.remember(&self.job).await;
            }
            self.pause(reply.retry_after).await?;
        }
    }

    /// Waits for as long as the API has `wanted`. Without a word from it, a job is asked for less
    /// often the longer it has run.
    pub(super) async fn pause(&self, wanted: Option<Duration>) -> Result<(), Failure> {
        let usual = self.call.target.rules.interval.unwrap_or((self.age() / 4).min(LONGEST_PAUSE));
        sleep(wanted.unwrap_or(usual).max(SHORTEST_PAUSE).min(self.time_left())).await;
        if self.time_left().is_zero() { Err(self.out_of_time()) } else { Ok(()) }
    }

    /// The next reply that is no failure.
    async fn poll(&mut self) -> Result<ApiReply, Failure> {
        let mut errors = 0;
        loop {
            let time = self.time_left().clamp(POLL_TIMEOUT.0, POLL_TIMEOUT.1);
            let error = match timeout(time, self.call.fetch(&self.url)).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(ApiRequestError::Api(error))) => Some(error),
                Ok(Err(ApiRequestError::NoCredential(error))) if !error.is_transient() => {
                    let why = format!("It can no longer be followed: {error}.");
                    return Err(self.call.unfinished(&self.url, &why));
                }
                Ok(Err(ApiRequestError::NoCredential(_))) | Err(_) => None,
            };
            let mut wanted = error.as_ref().and_then(CallError::retry_after);
            match error.filter(|error| !error.is_transient()) {
                None => {
                    self.report("The API does not answer about the job. It will be asked again.")
                        .await
                }
                Some(CallError::Status { status, .. })
                    if matches!(status.as_u16(), 404 | 500) && errors + 1 < MAX_ERRORS =>
                {
                    (errors, wanted) = (errors + 1, wanted.max(Some(ERROR_PAUSE)));
                }
                Some(error) => {
                    let error = self.call.describe(&ApiRequestError::Api(error));
                    let why = format!("It can no longer be followed: {error}.");
                    return Err(self.call.unfinished(&self.url, &why));
                }
            }
            self.pause(wanted).await?;
        }
    }

    /// A 202 may name another place to look. But where the job has a monitor, or a rule has found
    /// it, a `Location` may be that of the result to come.
    fn note_address(&mut self, reply: &ApiReply) {
        let operation = self.call.operation();
        let may_move = self.job.result_url.is_none() && self.call.target.rules.url.is_none();
        let named = reply.headers.job_url().filter(|_| may_move && reply.status == 202);
        let Some(url) = named.filter(|url| operation.may_fetch(url)) else { return };
        let relative = operation.relative_url(url);
        if relative != self.job.url {
            (self.url, self.job.url, self.is_stored) = (url.clone(), relative, false);
        }
    }

    async fn report(&mut self, text: &str) {
        let is_due = self.last_update.as_ref().is_none_or(|(last, at)| {
            last != text && (self.updates < UNTHROTTLED_UPDATES || at.elapsed() >= UPDATE_INTERVAL)
        });
        if is_due && !text.is_empty() {
            self.call.turn.progress(text).await;
            self.updates += 1;
            self.last_update = Some((text.to_owned(), Instant::now()));
        }
    }

    /// How long the job is followed, and the key that says so.
    fn limit(&self) -> (Duration, &'static str) {
        match self.call.target.rules.timeout {
            Some(limit) => (limit, "job.timeout"),
            None => (self.call.target.source.limits.job_timeout, "limits.job_timeout"),
        }
    }

    fn age(&self) -> Duration {
        let millis = Timestamp::now().millis() - self.job.accepted_at.millis();
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    fn time_left(&self) -> Duration {
        self.limit().0.saturating_sub(self.age())
    }

    fn out_of_time(&self) -> Failure {
        let (limit, key) = self.limit();
        let mut why = format!("It was followed for {} ({key}).", HumanDuration(limit));
        if !self.last_reply.is_empty() {
            why += &format!(" The last word on it was: {}", self.last_reply);
        }
        self.call.unfinished(&self.url, &why)
    }
}
