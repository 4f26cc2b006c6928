//! One call of an operation: its requests, their retries, and its failure.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::ext::SourceTurn;
use duta_engine::{Failure, Outcome, Turn};
use duta_openapi::{ApiCallContext, ApiOperation, ApiReply, CallError};
use duta_skills::{CallContext, HandlerFn, PublishedSkill, ResultFilter, SkillIndex};
use duta_types::ExactJson;
use tokio::time::Instant;
use url::Url;

use super::SkillTarget;
use super::request::{ApiRequestError, Requester};

const RETRIES: u32 = 3;
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);

/// A call that is under way.
pub(super) struct ApiCall<'a> {
    pub(super) target: &'a SkillTarget,
    pub(super) turn: &'a Turn,
    pub(super) skill: &'a PublishedSkill,
    pub(super) filter: &'a ResultFilter,
    pub(super) input: &'a ExactJson,
    /// Goes at the end of the result's text.
    pub(super) footer: &'a str,
    pub(super) is_read_only: bool,
    /// How many pages to gather.
    pub(super) pages: u32,
    pub(super) published: &'a SkillIndex,
    pub(super) started: Instant,
}

pub(super) fn handler(target: &Arc<SkillTarget>) -> HandlerFn<ExactJson> {
    let target = Arc::clone(target);
    Arc::new(move |input, context| Box::pin(run(Arc::clone(&target), input, context)))
}

async fn run(
    target: Arc<SkillTarget>,
    mut input: ExactJson,
    mut context: CallContext,
) -> Result<Outcome, Failure> {
    if let Some(files) = target.files.as_ref().filter(|_| context.turn.job().is_none()) {
        files.fetch(&mut input.value).await.map_err(|failure| failure.without_effect(true))?;
    }
    let mut span = context.turn.start_client_span(&target.operation().id);
    let CallContext { turn, skill, filter, footer, published, .. } = &context;
    let call = ApiCall {
        target: &target,
        turn,
        skill,
        filter,
        input: &input,
        footer,
        is_read_only: context.is_read_only,
        pages: context.pages,
        published,
        started: Instant::now(),
    };
    if let Some(job) = turn.job() {
        return span.end(Box::pin(call.resume(job)).await);
    }
    let sent = match target.rules.cancel {
        Some(_) => Box::pin(call.send_cancelably()).await?,
        None => call.send(&input).await,
    };
    if let Err(ApiRequestError::NoCredential(error)) = sent {
        return span.end(target.source.credentials.end_turn(error, &context).await);
    }
    let reply = sent.map_err(|error| {
        match &error {
            ApiRequestError::Api(CallError::Status { status, .. }) => span.fail(status.as_str()),
            _ => span.fail("failed"),
        }
        call.failure(&error)
    })?;
    // The rare paths are boxed, so that the future of a plain call stays small.
    span.end(if call.may_be_job(&reply) {
        Box::pin(call.start_following(reply)).await
    } else {
        call.deliver_page(reply).await
    })
}

impl ApiCall<'_> {
    pub(super) fn operation(&self) -> &ApiOperation {
        self.target.operation()
    }

    /// Calls the operation with `input`.
    pub(super) async fn send(&self, input: &ExactJson) -> Result<ApiReply, ApiRequestError> {
        let key = (!self.is_read_only).then(|| self.turn.idempotency_key());
        let context = ApiCallContext { idempotency_key: key.as_deref(), ..self.context() };
        self.target
            .source
            .request(self.operation(), input, None, Requester::Turn(self.turn), context)
            .await
    }

    /// Reads an address that the API has named.
    pub(super) async fn fetch(&self, url: &Url) -> Result<ApiReply, ApiRequestError> {
        let (source, requester) = (&self.target.source, Requester::Turn(self.turn));
        source.request(self.operation(), self.input, Some(url), requester, self.context()).await
    }

    /// Makes a request that changes nothing, and again after a failure that may soon pass.
    pub(super) async fn retrying<F: Future<Output = Result<ApiReply, ApiRequestError>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<ApiReply, ApiRequestError> {
        for retry in 0..RETRIES {
            let outcome = request().await;
            let pause = match &outcome {
                Err(ApiRequestError::Api(error)) if error.is_transient() => {
                    error.retry_after().unwrap_or(Duration::from_millis(250 << retry))
                }
                _ => return outcome,
            };
            if pause > LONGEST_RETRY_PAUSE {
                return outcome;
            }
            let _silent = self.turn.expect_silence();
            tokio::time::sleep(pause).await;
        }
        request().await
    }

    fn context(&self) -> ApiCallContext<'_> {
        ApiCallContext { is_read_only: self.is_read_only, ..ApiCallContext::default() }
    }

    /// The text of `error`, with what a caller may see of the reply that it quotes.
    pub(super) fn describe(&self, error: &ApiRequestError) -> String {
        let ApiRequestError::Api(error) = error else { return error.to_string() };
        let mut error = error.clone();
        if let CallError::Status { excerpt, headers, .. } = &mut error {
            *excerpt = self.filter.quote_or_excuse(excerpt);
            *headers = self.filter.links(headers).into_owned();
        }
        error.to_string()
    }

    pub(super) fn failure(&self, error: &ApiRequestError) -> Failure {
        let id = &self.skill.id;
        match error {
            ApiRequestError::NoCredential(_) => {
                Failure::new(format!("`{id}` was not called: {error}.")).without_effect(true)
            }
            ApiRequestError::Api(CallError::Undeclared { .. }) if !self.is_read_only => {
                Failure::new(format!("`{id}` failed: {error}, so the outcome is unknown."))
                    .in_doubt(true)
            }
            ApiRequestError::Api(cause) => {
                Failure::new(format!("`{id}` failed: {}", self.describe(error)))
                    .in_doubt(cause.may_have_acted())
                    .without_effect(cause.had_no_effect())
            }
        }
    }
}
