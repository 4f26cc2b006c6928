//! An agent made of skills. It finds the call in a message, checks it, and runs it.

mod answer;
mod call;
mod choose;
mod deferred;
mod fields;
mod find;
mod foreign;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod mistakes;
mod pages;
mod pending;
mod scan;
#[cfg(test)]
mod tests;
mod upstream;
mod usage_hints;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use duta_engine::ext::*;
use duta_engine::{
    Agent, AnyAgent, BuiltInSkills, Caller, Failure, Incoming, Listing, Outcome, Plan, Policy,
    Profile, Released, Turn,
};
use duta_search::Searchable;
use duta_types::mcp::TOOL_CALL;
use duta_types::{Error, ErrorExt, ErrorKind, ExactJson, Json, Part};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use fields::FIELDS;
pub(crate) use fields::advertise_fields;
pub use foreign::{ForeignCall, read_foreign_call};
pub use pages::{MAX_PAGES, PAGES, advertise_pages};

use crate::call_context::{CallContext, PublishedSkill, SkillIndex};
use crate::definition::{JobOwner, SkillDefinition, SkillHandler};
use crate::directory::{Absence, Directory, refusal};
use crate::question::OpenQuestion;
use crate::schema::{InputErrors, Schema};
use crate::source::{LoadContext, LoadedSource, SkillCatalog, Source, SourceError};
use crate::structured_input::schema_part;
use crate::{Skill, built_in, files};
use answer::AcceptedAnswer;
use choose::{CallInput, ChosenCall};
use deferred::DeferredInput;
use pending::PendingCall;

/// An [`Agent`] that routes each message to one of its skills, with no model.
pub struct Skills {
    profile: Profile,
    directory: Arc<Directory>,
    /// How each skill of the directory is called.
    published: Vec<Arc<PublishedSkill>>,
    by_origin: Arc<SkillIndex>,
    by_media_type: HashMap<String, usize>,
    /// Gets each message that calls none of the skills.
    upstream: Option<AnyAgent>,
    /// Whether a source has yet to answer, so that a skill which is missing may still come.
    is_pending: bool,
}

/// What a plan hands to its turn.
enum PlannedWork {
    Call(ChosenCall),
    Answer(AcceptedAnswer),
    /// The task has waited for a skill that is gone.
    Failure(Failure),
}

impl Skills {
    /// An agent with no skills yet.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Profile::new(name, description).into()
    }

    /// Adds a skill that changes nothing, and so is safe to run again. See [`Skill::new`].
    pub fn read_only<I, O, F>(
        self,
        id: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        self.skill(Skill::new(id, description, Policy::read_only(), move |input, _| {
            function(input)
        }))
    }

    /// Adds a skill with effects, which runs at most once for a message. See [`Skill::new`].
    pub fn with_effects<I, O, F>(
        self,
        id: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        self.skill(Skill::new(id, description, Policy::effects(), move |input, _| function(input)))
    }

    /// Adds a skill. A server refuses to start if two have one id.
    pub fn skill(mut self, skill: Skill) -> Self {
        let mut skill = SkillDefinition::of(skill);
        skill.allow_chosen_fields();
        let (id, presets) = (skill.id().to_owned(), skill.presets.clone());
        let published = Arc::new(PublishedSkill { id, presets });
        Arc::make_mut(&mut self.by_origin).extend(skill.origin.map(|it| (it, published.clone())));
        self.published.push(published);
        self.by_media_type.insert(skill.profile.media_type(), self.directory.skills.len());
        Arc::make_mut(&mut self.directory).add(skill);
        self
    }

    /// Sets whether the card and the list of tools name every skill, or lead to a search for them.
    pub fn listing(mut self, listing: Listing) -> Self {
        self.profile.listing = listing;
        self
    }

    /// Sets the ids that call nothing, with what a caller who tries one is told, and whether
    /// more skills may come.
    pub(crate) fn set_absent(&mut self, absent: Vec<(String, Absence)>, is_pending: bool) {
        (Arc::make_mut(&mut self.directory).absent, self.is_pending) = (absent, is_pending);
    }

    /// Answers a follow-up to a task that waits for the skill `id`, which is no longer as it was.
    /// `has_begun` says whether its source has had the call.
    fn plan_without_skill(&self, id: &str, has_begun: bool) -> Plan {
        if self.is_pending {
            return Plan::reply([format!(
                "`{id}` is not offered at present. Answer later, or cancel this task."
            )]);
        }
        let outcome = if has_begun { "the call cannot go on" } else { "it was not run" };
        let why = format!("`{id}` was removed or changed while this task waited, so {outcome}.");
        let failure = Failure::new(why).in_doubt(has_begun).without_effect(!has_begun);
        Plan::run(Policy::read_only()).carrying(PlannedWork::Failure(failure))
    }

    /// Plans the turn for a skill that has been chosen, if its input is valid. `has_passed` says
    /// whether this very call has passed its rules before.
    fn check(
        &self,
        incoming: &Incoming<'_>,
        mut choice: ChosenCall,
        has_passed: impl Fn(&SkillDefinition, &ExactJson) -> bool,
    ) -> Plan {
        let skill = &self.directory.skills[choice.skill];
        let mut policy = skill.policy().clone();
        // What a built-in skill shows depends on its caller's scopes, so its task needs them all.
        if choice.skill < built_in::COUNT && !incoming.caller().scopes().is_empty() {
            policy = policy.scopes(incoming.caller().scopes());
        }
        let sign_in = incoming.caller().is_anonymous() && !policy.is_public();
        if let Some(Err(why)) =
            skill.caller_check.as_ref().filter(|_| !sign_in).map(|it| it.check(incoming.caller()))
        {
            let why = format!("`{}` was not called: {why}", skill.id());
            let error = Error::new(ErrorKind::PermissionDenied, why);
            let error = error.with_denied_by("its source, which has no credential for the caller");
            return Plan::refuse(error).for_skill(skill.id());
        }
        let mut fields = match &mut choice.input {
            CallInput::Fields(fields) => Some(fields),
            CallInput::Parts(_) => None,
        };
        let options =
            fields.as_mut().zip(skill.schema()).map(|(it, schema)| CallOptions::take(it, schema));
        let options = match options.transpose() {
            Ok(options) => options.unwrap_or_default(),
            Err(why) => return Plan::reply([&*why]).answering(mistakes::in_call(skill, vec![why])),
        };
        let files = std::mem::take(&mut choice.files);
        let caller = Some(incoming.caller()).filter(|_| !sign_in);
        let checked = files::attach(skill.id(), skill.files.as_ref(), fields, files)
            .and_then(|fields| fields.map_or(Ok(None), |it| complete(skill, it, caller)));
        let errors = match checked {
            Ok(errors) => errors,
            Err(error) => return Plan::refuse(error).for_skill(skill.id()),
        };
        if let CallInput::Fields(fields) = &mut choice.input {
            options.put_back(fields);
        }
        let is_tool_call = || incoming.message().metadata.contains_key(TOOL_CALL);
        let plan = match errors {
            None if sign_in => {
                Plan::run(policy).remembering(PendingCall::memo(skill, choice.input, true))
            }
            None if matches!(&choice.input, CallInput::Fields(it) if has_passed(skill, it)) => {
                Plan::run(policy).continuing().carrying(PlannedWork::Call(choice))
            }
            None if policy.has_rules() || incoming.wants_input() => {
                match plan_with_input(skill, &choice.input) {
                    Ok(plan) => plan.carrying(PlannedWork::Call(choice)),
                    Err(error) => Plan::refuse(error),
                }
            }
            None => Plan::run(policy).carrying(PlannedWork::Call(choice)),
            // The reply to an invalid input shows the skill, which is only for those who may use it.
            Some(_)
                if (is_tool_call() || !choice.can_follow_up)
                    && let Some(why) = refusal(skill, incoming.caller()) =>
            {
                let reply = Plan::reply([format!("`{}` was not run: {why}.", skill.id())]);
                return reply.answering(mistakes::in_call(skill, vec![why]));
            }
            Some(errors) => {
                let plan = if is_tool_call() {
                    Plan::reply([usage_hints::for_invalid_arguments(skill, &errors)])
                } else if !choice.can_follow_up {
                    // A caller that sends text may never send the task's id back, so no task is left
                    // waiting for it.
                    Plan::reply([usage_hints::for_invalid_text(skill, &errors)])
                } else {
                    let memo =
                        PendingCall::memo(skill, choice.input.without(&errors.unknown), sign_in);
                    let question = usage_hints::ask_for_fields(skill, &errors);
                    Plan::ask(policy, question).remembering(memo).for_skill(skill.id())
                };
                return plan.answering(mistakes::in_call(skill, errors.problems()));
            }
        };
        let target = skill.policy().may_need_approval().then(|| skill.target());
        plan.for_skill(skill.id())
            .calling(skill.source.clone())
            .following_jobs(skill.job_canceler.is_some())
            .with_target(target.flatten())
    }

    /// Makes the context for the handler of a skill. From here on, `turn` redacts its source's secrets.
    fn call_context(
        &self,
        index: usize,
        turn: Turn,
        footer: String,
        fields: Option<Vec<String>>,
    ) -> CallContext {
        let skill = &self.directory.skills[index];
        skill.redactor.iter().for_each(|redactor| turn.redact(Arc::clone(redactor)));
        CallContext {
            turn,
            skill: Arc::clone(&self.published[index]),
            filter: skill.filter.asking(fields),
            footer,
            is_read_only: skill.policy().is_read_only(),
            pages: 1,
            published: Arc::clone(&self.by_origin),
            deferred: None,
            directory: Arc::clone(&self.directory),
        }
    }

    fn by_id(&self, id: &str) -> Option<&SkillDefinition> {
        self.directory.get(id)
    }
}

/// The inputs that are Duta's own, and no field of the skill.
#[derive(Default)]
struct CallOptions {
    pages: Option<u32>,
    fields: Option<Vec<String>>,
}

impl CallOptions {
    fn take(input: &mut ExactJson, schema: &Schema) -> Result<Self, String> {
        Ok(Self { pages: pages::take(input, schema)?, fields: fields::take(input, schema)? })
    }

    /// They go back into a checked input, so that rules see them and a waiting task remembers them.
    fn put_back(self, input: &mut ExactJson) {
        self.pages.into_iter().for_each(|pages| input.value[PAGES] = pages.into());
        self.fields.into_iter().for_each(|paths| input.value[FIELDS] = paths.into());
    }
}

/// Checks a caller's `input`, and returns what the caller can mend. If that is nothing, it adds the
/// fields that are set.
///
/// `caller` is `None` for a call that must wait for a sign-in. So a waiting task never remembers a
/// set value, and each is worked out for whoever the call runs as.
fn complete(
    skill: &SkillDefinition,
    input: &mut ExactJson,
    caller: Option<&Caller>,
) -> Result<Option<InputErrors>, Error> {
    let presets = skill.presets.as_deref();
    presets.map_or(Ok(()), |presets| presets.refuse_given(skill.id(), &input.value))?;
    let errors = skill.schema().and_then(|schema| schema.check(input).err());
    if let (Some(presets), Some(caller), None) = (presets, caller, &errors) {
        presets.fill(skill.id(), input, caller)?;
    }
    Ok(errors)
}

/// A plan that shows `input` to rules, or to a wrapper that prices it.
fn plan_with_input(skill: &SkillDefinition, input: &CallInput) -> Result<Plan, Error> {
    let plan = Plan::run(skill.policy().clone());
    let fields = match input {
        CallInput::Fields(fields) => fields,
        CallInput::Parts(parts) => return Ok(plan.with_input(Plan::input_of(parts))),
    };
    let json = fields.to_json().map_err(|error| Error::field("input", error.to_string()))?;
    let own = skill.presets.as_ref().and_then(|_| Json::parse(&skill.callers_input(fields)).ok());
    let plan = plan.with_input(json).with_callers_input(own);
    let Some(schema) = skill.full_schema() else { return Ok(plan) };
    schema.check_spelling(fields, skill.policy()).map(|()| plan.with_spelling_checked())
}

/// Starts from a profile, to set more of the card than a name and a description.
impl From<Profile> for Skills {
    fn from(profile: Profile) -> Self {
        let empty = Self {
            profile,
            directory: Arc::default(),
            published: Vec::new(),
            by_origin: Arc::default(),
            by_media_type: HashMap::new(),
            upstream: None,
            is_pending: false,
        };
        built_in::skills().iter().cloned().map(SkillDefinition::into_skill).fold(empty, Self::skill)
    }
}

impl Agent for Skills {
    fn profile(&self) -> Profile {
        let mut profile = self.profile.clone();
        profile.skills = self.directory.own().iter().map(|skill| skill.profile.clone()).collect();
        let built_in = self.directory.built_in().map(|skill| skill.profile.clone());
        profile.attach(BuiltInSkills(built_in.collect()));
        // A profile may outlive its agent, and must not keep that agent's sources running.
        profile.attach::<Weak<dyn Searchable>>(Arc::downgrade(&self.directory) as _);
        usage_hints::advertise(&mut profile, &self.directory, self.upstream.is_some());
        if let Some(agent) = &self.upstream {
            upstream::add_to_card(&mut profile, agent.profile());
        }
        profile
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        if let Some(upstream) = self.upstream_for(incoming) {
            return upstream.plan(incoming);
        }
        if let Some(asked) = incoming.memo().and_then(|memo| memo.to().ok()) {
            return self.plan_answer(incoming, asked);
        }
        if let Some(deferred) = incoming.memo().and_then(|memo| memo.to().ok()) {
            return self.plan_deferred(incoming, &deferred);
        }
        let pending = incoming.memo().and_then(|memo| memo.to::<PendingCall>().ok());
        if let Some(pending) = &pending
            && !self.by_id(&pending.skill).is_some_and(|skill| pending.is_for(skill))
        {
            return self.plan_without_skill(&pending.skill, false);
        }
        match self.choose(incoming, pending.as_ref()) {
            Ok(choice) => self.check(incoming, choice, |_, _| false),
            Err(error) => {
                let hint =
                    Part::text(usage_hints::for_route_error(&self.directory, &error, incoming));
                let asked = pending
                    .filter(|pending| !pending.sign_in)
                    .and_then(|pending| self.by_id(&pending.skill)?.schema().map(schema_part));
                Plan::reply([hint].into_iter().chain(asked))
                    .answering(mistakes::in_message(&self.directory, &error))
            }
        }
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let unplanned = || Failure::new("The turn was not planned by this agent.");
        let ChosenCall { skill: index, input, .. } = match turn.take_carried() {
            Some(PlannedWork::Call(choice)) => choice,
            Some(PlannedWork::Answer(accepted)) => return accepted.run(self, turn).await,
            Some(PlannedWork::Failure(failure)) => return Err(failure),
            None => return self.upstream.as_ref().ok_or_else(unplanned)?.run(turn).await,
        };
        let skill = &self.directory.skills[index];
        let link = skill.continue_url.as_ref().map(|link| match &input {
            CallInput::Fields(fields) => link.fill(fields),
            CallInput::Parts(parts) => {
                let data =
                    parts.iter().find_map(|part| ExactJson::parse(part.as_data()?.as_str()).ok());
                link.fill(&data.unwrap_or_default())
            }
        });
        let footer = link.map(|url| format!("\n\nContinue at {url}")).unwrap_or_default();
        match (&skill.handler, input) {
            (SkillHandler::Fields(schema, handler), CallInput::Fields(mut fields)) => {
                let deferred = DeferredInput::memo(skill, &fields);
                let options = CallOptions::take(&mut fields, schema)?;
                let context = self.call_context(index, turn, footer, options.fields);
                handler(
                    fields,
                    CallContext { pages: options.pages.unwrap_or(1), deferred, ..context },
                )
                .await
            }
            (
                SkillHandler::Content(handler) | SkillHandler::Message(handler),
                CallInput::Parts(parts),
            ) => handler(parts, self.call_context(index, turn, footer, None)).await,
            _ => Err(unplanned()),
        }
    }

    async fn release(&self, task: Released) {
        if let Some(upstream) = self.upstream.as_ref().filter(|_| task.bookmark().is_some()) {
            return upstream.release(task).await;
        }
        if let Some(Ok(OpenQuestion { skill, state, .. })) = task.memo().map(|memo| memo.to())
            && let Some(SkillDefinition { question_handler: Some(question_handler), .. }) =
                self.by_id(&skill)
        {
            question_handler.release(task.task_id(), &state).await;
        }
        if let Some(job) = task.job()
            && let Ok(JobOwner { skill }) = job.to()
            && let Some(SkillDefinition { job_canceler: Some(canceler), .. }) = self.by_id(&skill)
        {
            task.report_cancel(canceler.cancel_job(job, task.caller()).await);
        }
    }
}

/// Functions can be published beside the skills of other sources. Each keeps its own policy.
impl Source for Skills {
    fn kind(&self) -> &'static str {
        "functions"
    }

    fn load<'a>(&'a self, _: &'a LoadContext) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        let skills =
            self.directory.own().iter().cloned().map(SkillDefinition::into_skill).collect();
        let catalog =
            SkillCatalog { allows_writes: true, ..SkillCatalog::new(self.profile.clone(), skills) };
        Box::pin(async { Ok(catalog.into()) })
    }
}

impl fmt::Debug for Skills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skills").field("skills", &self.directory.own()).finish_non_exhaustive()
    }
}
