//! The inside of a skill: what a source builds, and what the router calls.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use duta_engine::ext::SkillProfileExt;
use duta_engine::overload::SourceRoute;
use duta_engine::{Caller, Failure, Outcome, Policy, SkillProfile};
use duta_schema::FieldNames;
use duta_trust::secrets::Redactor;
use duta_types::{ExactJson, Json, Part};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use crate::call_context::CallContext;
use crate::continue_url::ContinueUrl;
use crate::files::UploadFields;
use crate::key_value::examples;
use crate::question::QuestionHandler;
use crate::schema::{Schema, sample};
use crate::shaping::{PresetFields, ResultFilter};
use crate::source::CallerCheck;

/// The parts of a [`Skill`](crate::Skill). Users of the `duta` crate see only that wrapper.
#[derive(Clone)]
pub struct SkillDefinition {
    /// What the card says of the skill, and its policy.
    pub profile: SkillProfile,
    /// Does the work of a call.
    pub handler: SkillHandler,
    /// Set for an operation of an HTTP API.
    pub route: Option<HttpRoute>,
    /// More words that a search finds it by.
    pub keywords: Vec<String>,
    /// Whether its source advises against it.
    pub is_deprecated: bool,
    /// The link that ends each result.
    pub continue_url: Option<ContinueUrl>,
    /// The fields that take files.
    pub files: Option<UploadFields>,
    /// Set for a skill that may ask questions as it works.
    pub question_handler: Option<Arc<dyn QuestionHandler>>,
    /// Set for a skill that may start a job elsewhere, and follow it.
    pub job_canceler: Option<Arc<dyn JobCanceler>>,
    /// Hides the secrets of the skill's source in all that a call shows or stores.
    pub redactor: Option<Arc<Redactor>>,
    /// Set for a skill whose callers each have a credential of their own.
    pub caller_check: Option<Arc<dyn CallerCheck>>,
    /// Set for a skill whose calls take their turn at a source.
    pub source: Option<SourceRoute>,
    /// Set for a skill that the results of its source may suggest a call of.
    pub origin: Option<SkillOrigin>,
    /// The fields of its input that the operator sets.
    pub presets: Option<Arc<PresetFields>>,
    /// Each name that its source has twice, with the field that the second one has got.
    pub renamed_fields: Vec<(String, String)>,
    /// The fields of its result, if its source declares them. They include the hidden ones, which
    /// [`result_paths`](Self::result_paths) leaves out.
    pub result_fields: Option<FieldNames>,
    /// Changes a reply into what callers may see.
    pub filter: ResultFilter,
}

/// Tells which thing in its source a skill was made from, whatever id it is published under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SkillOrigin(usize);

impl SkillOrigin {
    /// Identifies `thing` by its address in memory, so the skill must keep it alive and in place.
    pub fn of<T>(thing: &T) -> Self {
        Self(std::ptr::from_ref(thing).addr())
    }
}

/// The method and path of an operation, as its document writes them.
#[derive(Clone, Debug)]
pub struct HttpRoute {
    /// In upper case, as in `GET`.
    pub method: String,
    /// As in `/users/{id}`.
    pub path: String,
}

impl fmt::Display for HttpRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// A function that does the work of a call, given an input of type `I`.
pub type HandlerFn<I> =
    Arc<dyn Fn(I, CallContext) -> BoxFuture<'static, Result<Outcome, Failure>> + Send + Sync>;

/// A skill's handler, by the kind of input that it takes.
#[derive(Clone)]
pub enum SkillHandler {
    /// It takes an object, which is checked against the schema first.
    Fields(Arc<Schema>, HandlerFn<ExactJson>),
    /// It takes any text or data: the input of a call that names the skill, or else the message.
    Content(HandlerFn<Vec<Part>>),
    /// It takes the parts of the message, however the skill was named.
    Message(HandlerFn<Vec<Part>>),
}

/// The part of a skill that follows jobs. The router calls it when such a task is canceled, and the
/// skill's own source may downcast it, to change how the jobs are followed.
pub trait JobCanceler: Any + Send + Sync {
    /// Returns whether the job was canceled. `job` is what the skill gave to `Turn::follow_job`:
    /// an object whose `skill` is the skill's id.
    fn cancel_job<'a>(&'a self, job: &'a Json, caller: Option<&'a Caller>) -> BoxFuture<'a, bool>;
}

/// The one field of a stored job that the router reads.
#[derive(Deserialize)]
pub(crate) struct JobOwner {
    pub(crate) skill: String,
}

impl SkillDefinition {
    /// The operation that it calls, and at which server, if it is one of an HTTP API.
    pub(crate) fn target(&self) -> Option<String> {
        let address = self.source.as_ref().map_or("", |source| source.bulkhead.address());
        self.route.as_ref().map(|route| format!("{route} {address}"))
    }

    /// A skill that takes an object which fits `schema`.
    pub fn with_schema(
        mut profile: SkillProfile,
        schema: &Value,
        handler: HandlerFn<ExactJson>,
    ) -> Self {
        profile.card.examples = examples(&profile.card.id, &sample(schema));
        let schema = Schema::new(schema);
        profile.input_schema = Some(schema.json().clone());
        Self::new(profile, SkillHandler::Fields(Arc::new(schema), handler))
    }

    /// A skill that takes any text or data.
    pub fn without_schema(mut profile: SkillProfile, handler: SkillHandler) -> Self {
        profile.card.examples = examples(&profile.card.id, &"hello".into());
        Self::new(profile, handler)
    }

    fn new(mut profile: SkillProfile, handler: SkillHandler) -> Self {
        profile.set_reads_calls();
        Self {
            profile,
            handler,
            route: None,
            keywords: Vec::new(),
            is_deprecated: false,
            continue_url: None,
            files: None,
            question_handler: None,
            job_canceler: None,
            redactor: None,
            caller_check: None,
            source: None,
            origin: None,
            presets: None,
            renamed_fields: Vec::new(),
            result_fields: None,
            filter: ResultFilter::default(),
        }
    }

    /// The skill's id.
    pub fn id(&self) -> &str {
        &self.profile.card.id
    }

    /// Whether the skill has effects, and who may call it.
    pub fn policy(&self) -> &Policy {
        &self.profile.policy
    }

    /// The schema of the input that rules and the handler get, with the fields that are set.
    pub fn full_schema(&self) -> Option<&Schema> {
        self.presets.as_ref().map(|presets| &*presets.schema).or(self.schema())
    }

    /// The JSON text of a whole `input`, without the fields that are set.
    pub(crate) fn callers_input(&self, input: &ExactJson) -> String {
        let mut own = input.value.clone();
        self.presets.iter().for_each(|presets| presets.remove_from(&mut own));
        input.render(&own)
    }

    /// The schema of the input that callers send, if the skill has one.
    pub fn schema(&self) -> Option<&Schema> {
        match &self.handler {
            SkillHandler::Fields(schema, _) => Some(schema),
            SkillHandler::Content(_) | SkillHandler::Message(_) => None,
        }
    }
}

impl fmt::Debug for SkillDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skill")
            .field("id", &self.id())
            .field("policy", self.policy())
            .finish_non_exhaustive()
    }
}
