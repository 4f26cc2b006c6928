//! Cancels a job at its API, when its task is canceled.

use duta_engine::ext::SourceTurn;
use duta_engine::{Caller, Failure};
use duta_openapi::{ApiCallContext, ApiReply};
use duta_skills::JobCanceler;
use duta_types::{ExactJson, Json};
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use url::Url;

use super::FollowedJob;
use super::status::{JobState, JobStatus};
use crate::openapi::SkillTarget;
use crate::openapi::call::ApiCall;
use crate::openapi::request::{ApiRequestError, Requester};

impl JobCanceler for SkillTarget {
    fn cancel_job<'a>(&'a self, job: &'a Json, caller: Option<&'a Caller>) -> BoxFuture<'a, bool> {
        let input = job.to::<FollowedJob>().ok().and_then(|job| job.cancel_input);
        Box::pin(async move { self.cancel(input.as_deref(), caller).await })
    }
}

impl SkillTarget {
    /// The index of the operation that cancels a job, if the skill names one.
    fn canceler(&self) -> Option<usize> {
        let id = self.rules.cancel.as_ref()?;
        self.source.operations.iter().position(|operation| operation.id == *id)
    }

    /// Asks the API to cancel a job with this `input`, in the name of `caller`. Returns whether it did.
    pub(super) async fn cancel(&self, input: Option<&str>, caller: Option<&Caller>) -> bool {
        let input = input.and_then(|input| ExactJson::parse(input).ok());
        let Some((index, input)) = self.canceler().zip(input) else { return false };
        let (requester, context) = (Requester::Caller(caller), ApiCallContext::default());
        let operation = &self.source.operations[index];
        let is_canceled =
            self.source.request(operation, &input, None, requester, context).await.is_ok();
        if !is_canceled {
            tracing::warn!(skill = ?self.operation().id, "its task was canceled, but the API did not cancel the job");
        }
        is_canceled
    }
}

impl ApiCall<'_> {
    /// Sends the call. If the turn is stopped meanwhile, it waits for the reply in the time that a
    /// stopped turn has, and cancels the job that nobody would follow.
    pub(in crate::openapi) async fn send_cancelably(
        &self,
    ) -> Result<Result<ApiReply, ApiRequestError>, Failure> {
        let mut sending = std::pin::pin!(self.send(self.input));
        tokio::select! {
            sent = &mut sending => return Ok(sent),
            () = self.turn.stopped_meanwhile() => {}
        }
        if let Ok(first) = sending.await {
            let status = JobStatus::of(self, &first, None);
            if let (JobState::Running, Some(url)) = (status.state(), status.job_url()) {
                let input = self.cancel_input(&status, &url);
                self.target.cancel(input.as_deref(), Some(self.turn.caller())).await;
            }
        }
        Err(Failure::new("The call was stopped."))
    }

    /// The input that cancels the job at `url`, whose first reply has this `status`.
    ///
    /// With no rule, each field is taken by its name: from the job's address, or else from the
    /// call's header parameters and, if it is required, from the reply or the call's input.
    pub(super) fn cancel_input(&self, status: &JobStatus<'_>, url: &Url) -> Option<String> {
        let (source, index) = (&self.target.source, self.target.canceler()?);
        let from_address = source.reader_of(url).map(|(_, input)| input).unwrap_or_default();
        let headers = Vec::from_iter(source.operations[index].header_fields());
        let (mut input, mut missing) = (Map::new(), Vec::new());
        for (name, is_required) in source.operations[index].fields() {
            let places = match (headers.contains(&name), is_required) {
                (true, _) => vec![&self.input.value],
                (false, true) => vec![&from_address, &status.body, &self.input.value],
                (false, false) => vec![&from_address],
            };
            match places.into_iter().find_map(|place| place.get(name)) {
                Some(value) => drop(input.insert(name.to_owned(), value.clone())),
                None if is_required => missing.push(name),
                None => {}
            }
        }
        match (&self.target.rules.cancel_input, &missing[..], status.body.get("id")) {
            (Some(rule), ..) => match status.value("cancel_input", rule).ok()? {
                Value::Object(stated) => input.extend(stated),
                _ => return None,
            },
            (None, [], _) => {}
            (None, [name], Some(id)) => drop(input.insert((*name).to_owned(), id.clone())),
            (None, [name, ..], _) => {
                tracing::warn!(skill = ?self.operation().id, "the job cannot be canceled, since nothing gives `{name}`; set job.cancel_input");
                return None;
            }
        }
        Some(self.input.render(&input.into()))
    }
}
