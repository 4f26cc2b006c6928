//! The `openapi` source: an operation of an HTTP API as a skill.

use std::error::Error;
use std::sync::Arc;

use duta_client::oauth::{OAuthError, Tokens};
use duta_engine::{Failure, Outcome, Policy, SkillProfile};
use duta_net::Connector;
use duta_openapi::{Api, CallError, Operation, Reply};
use duta_types::{Exact, Part, Trace};

use crate::files::FileFields;
use crate::skill::Job;
use crate::wording::summary;
use crate::{Skill, result};

/// Documents hold whole guides in their descriptions, and a card is read in full by every caller.
const DESCRIPTION_CHARS: usize = 400;

/// The start of what `api` says it is for.
pub fn description(api: &Api) -> String {
    summary(&api.description, DESCRIPTION_CHARS)
}

/// A skill that calls `operation`. It is read-only if the method is.
///
/// Files that a caller gives by URL are fetched through `connector`, up to `max_fetch` bytes a call.
pub fn skill(
    mut operation: Operation,
    connector: &Connector,
    max_fetch: usize,
    tokens: Option<Arc<Tokens>>,
) -> Skill {
    let policy = if operation.read_only { Policy::read_only() } else { Policy::effects() };
    let mut profile = SkillProfile::new(
        &operation.id,
        summary(&operation.description, DESCRIPTION_CHARS),
        policy,
    );
    profile.card.name = std::mem::take(&mut operation.name);
    profile.card.tags = std::mem::take(&mut operation.tags);
    profile.card.output_modes = operation.output_types();
    if !profile.card.output_modes.is_empty() {
        // Every result starts with a text part.
        profile.card.output_modes.retain(|mode| mode != "text/plain");
        profile.card.output_modes.insert(0, "text/plain".to_owned());
    }
    // As a tree it is many times the size of its text, which is all that the skill keeps.
    let schema = operation.input_schema.take();
    let files = FileFields::of(&schema, connector, max_fetch);
    if files.is_some() {
        profile.card.input_modes =
            ["text/plain", "application/json", "*/*"].map(str::to_owned).into();
    }
    let target =
        Arc::new(Target { operation, files: files.clone(), tokens, connector: connector.clone() });
    let handler = move |input, job| Box::pin(call(Arc::clone(&target), input, job)) as _;
    Skill { files, ..Skill::with_schema(profile, &schema, Arc::new(handler)) }
}

struct Target {
    operation: Operation,
    files: Option<FileFields>,
    tokens: Option<Arc<Tokens>>,
    connector: Connector,
}

impl Target {
    /// A call whose token is refused has not run, and is made once more with a new one.
    async fn call(
        &self,
        input: &Exact,
        caller: Option<&str>,
        trace: &Trace,
    ) -> Result<Result<Reply, CallError>, OAuthError> {
        let Self { operation, tokens, connector, .. } = self;
        let Some(tokens) = tokens else {
            return Ok(operation.call_with(input, caller, None, trace).await);
        };
        let first = tokens.header(connector, None).await?;
        Ok(match operation.call_with(input, caller, Some(&first), trace).await {
            Err(CallError::Status { status, .. }) if status == 401 => {
                let second = tokens.header(connector, Some(&first)).await?;
                operation.call_with(input, caller, Some(&second), trace).await
            }
            outcome => outcome,
        })
    }
}

async fn call(
    target: Arc<Target>,
    mut input: Exact,
    Job { mut turn, footer }: Job,
) -> Result<Outcome, Failure> {
    let Target { operation, files, .. } = &*target;
    if let Some(files) = files {
        files.fetch(&mut input.value).await?;
    }
    let mut span = turn.calling(&operation.id);
    let caller = Some(turn.caller()).filter(|caller| caller.is_signed_in());
    let called = target.call(&input, caller.map(|caller| caller.name()), turn.trace()).await;
    match &called {
        Ok(Ok(_)) => {}
        Ok(Err(CallError::Status { status, .. })) => span.fail(status.as_str()),
        _ => span.fail("failed"),
    }
    let called = called.map_err(|error| {
        tracing::warn!(skill = ?operation.id, error = ?error.to_string(), "no token for the API");
        Failure::new(format!(
            "`{}` was not called: this server could get no token for it.",
            operation.id
        ))
    });
    match called? {
        Ok(Reply::Empty) => {
            Ok(result::text("Done. The API's reply was empty.".to_owned(), &footer))
        }
        Ok(Reply::Text(text)) => Ok(result::text(text, &footer)),
        Ok(Reply::Json(json)) => Ok(result::json(json, &footer)),
        Ok(Reply::File { bytes, media_type, filename }) => {
            let file = Part::raw(bytes)
                .with_media_type(media_type)
                .with_filename(filename.unwrap_or_default());
            Ok(result::file(file, &footer))
        }
        Err(error) => {
            if let Some(cause) = error.source() {
                tracing::warn!(skill = ?operation.id, "{error}: {cause}");
            } else if let CallError::Status { status, .. } = &error {
                // Not the reply's text, which is content.
                tracing::info!(skill = ?operation.id, "the API answered {status}");
            }
            Err(Failure::new(format!("`{}` failed: {error}", operation.id))
                .in_doubt(error.leaves_doubt()))
        }
    }
}
