//! An agent made of skills. It finds the call in a message, checks it, and runs it.

mod answer;
mod call;
mod choose;
mod find;
mod foreign;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod pages;
mod pairs;
mod pending;
mod scan;
mod teach;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Agent, Failure, Incoming, Outcome, Plan, Policy, Profile, Released, Turn};
use duta_types::mcp::TOOL_CALL;
use duta_types::{Error, Exact, Part};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use call::examples;
pub(crate) use foreign::{Reading, read_foreign};
pub(crate) use pages::{MAX_PAGES, PAGES, advertise_pages};
pub(crate) use teach::schema_part;

use crate::openapi::Followed;
use crate::question::Asked;
use crate::skill::{Job, Work};
use crate::{Skill, files};
use answer::Resumption;
use choose::{Choice, Input};
use pending::Pending;

/// An [`Agent`] that routes each message to one of its skills, with no model.
#[derive(Debug)]
pub struct Skills {
    profile: Profile,
    skills: Vec<Skill>,
    by_id: Arc<Index>,
    by_media_type: HashMap<String, usize>,
}

/// The place of each skill, by its id.
pub(crate) type Index = HashMap<Arc<str>, usize>;

/// What a plan hands to its turn.
enum Carried {
    Call(Choice),
    Answer(Resumption),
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
        Arc::make_mut(&mut self.by_id).insert(skill.id().into(), self.skills.len());
        self.by_media_type.insert(skill.profile.media_type(), self.skills.len());
        self.skills.push(skill);
        self
    }

    /// Plans the turn for a skill that has been chosen, if its input will do.
    fn check(&self, incoming: &Incoming<'_>, mut choice: Choice) -> Plan {
        let skill = &self.skills[choice.skill];
        let policy = skill.policy().clone();
        let sign_in = incoming.caller().is_anonymous() && !policy.is_public();
        let mut fields = match &mut choice.input {
            Input::Fields(fields) => Some(fields),
            Input::Parts(_) => None,
        };
        let pages = fields.as_mut().zip(skill.schema()).map(|(it, schema)| pages::take(it, schema));
        let pages = match pages.transpose() {
            Ok(pages) => pages.flatten(),
            Err(why) => return Plan::reply([why]),
        };
        let faults = match files::attach(skill, fields, std::mem::take(&mut choice.files)) {
            Ok(fields) => {
                fields.zip(skill.schema()).and_then(|(fields, schema)| schema.check(fields).err())
            }
            Err(error) => return Plan::refuse(error),
        };
        // Rules see it, and a waiting task remembers it.
        if let (Some(pages), Input::Fields(fields)) = (pages, &mut choice.input) {
            fields.value[PAGES] = pages.into();
        }
        let plan = match faults {
            None if sign_in => {
                Plan::run(policy).remembering(Pending::memo(skill, choice.input, true))
            }
            None if policy.has_rules() || incoming.wants_input() => {
                match plan_with_input(skill, &choice.input) {
                    Ok(plan) => plan.carrying(Carried::Call(choice)),
                    Err(error) => Plan::refuse(error),
                }
            }
            None => Plan::run(policy).carrying(Carried::Call(choice)),
            Some(faults) if incoming.message().metadata.contains_key(TOOL_CALL) => {
                return Plan::reply([teach::arguments(skill, &faults)]);
            }
            // A caller that sends text may never send the task's id back, so it is left no task.
            Some(faults) if !choice.can_follow_up => {
                return Plan::reply([teach::faults(skill, &faults)]);
            }
            Some(faults) => {
                let question = teach::question(skill, &faults);
                Plan::ask(policy, question).remembering(Pending::memo(
                    skill,
                    choice.input.without(&faults.unknown),
                    sign_in,
                ))
            }
        };
        plan.for_skill(skill.id()).following_jobs(skill.operation.is_some())
    }

    /// What the work of `skill` gets for `turn`, which from here on hides its source's secrets.
    fn job(&self, skill: &Skill, turn: Turn, footer: String) -> Job {
        skill.redactor.iter().for_each(|redactor| turn.redact(Arc::clone(redactor)));
        let (is_read_only, published) = (skill.policy().is_read_only(), Arc::clone(&self.by_id));
        Job { turn, footer, is_read_only, pages: 1, published }
    }

    fn by_id(&self, id: &str) -> Option<&Skill> {
        self.by_id.get(id).map(|index| &self.skills[*index])
    }
}

/// A plan that shows `input` to rules, or to a wrapper that prices it.
fn plan_with_input(skill: &Skill, input: &Input) -> Result<Plan, Error> {
    let plan = Plan::run(skill.policy().clone());
    let fields = match input {
        Input::Fields(fields) => fields,
        Input::Parts(parts) => return Ok(plan.with_input(Plan::input_of(parts))),
    };
    let json = fields.to_json().map_err(|error| Error::field("input", error.to_string()))?;
    let plan = plan.with_input(json);
    let Some(schema) = skill.schema() else { return Ok(plan) };
    schema.check_spelling(fields, skill.policy()).map(|()| plan.with_spelling_checked())
}

/// Starts from a profile, to set more of the card than a name and a description.
impl From<Profile> for Skills {
    fn from(profile: Profile) -> Self {
        Self { profile, skills: Vec::new(), by_id: Arc::default(), by_media_type: HashMap::new() }
    }
}

impl Agent for Skills {
    fn profile(&self) -> Profile {
        let mut profile = self.profile.clone();
        profile.skills = self.skills.iter().map(|skill| skill.profile.clone()).collect();
        teach::advertise(&mut profile, &self.skills);
        profile
    }

    fn plan(&self, incoming: &Incoming<'_>) -> Plan {
        if let Some(asked) = incoming.memo().and_then(|memo| memo.to().ok()) {
            return self.plan_answer(incoming, asked);
        }
        let pending = incoming.memo().and_then(|memo| memo.to::<Pending>().ok());
        match self.choose(incoming, pending.as_ref()) {
            Ok(choice) => self.check(incoming, choice),
            Err(doubt) => {
                let lesson = Part::text(teach::doubt(&self.skills, &doubt, incoming));
                let asked = pending
                    .filter(|pending| !pending.sign_in)
                    .and_then(|pending| self.by_id(&pending.skill)?.schema().map(schema_part));
                Plan::reply([lesson].into_iter().chain(asked))
            }
        }
    }

    async fn run(&self, mut turn: Turn) -> Result<Outcome, Failure> {
        let unplanned = || Failure::new("The turn was not planned by this agent.");
        let Choice { skill, input, .. } = match turn.take_carried().ok_or_else(unplanned)? {
            Carried::Call(choice) => choice,
            Carried::Answer(resumption) => return resumption.run(self, turn).await,
        };
        let skill = &self.skills[skill];
        let link = skill.link.as_ref().map(|link| match &input {
            Input::Fields(fields) => link.fill(fields),
            Input::Parts(parts) => {
                let data =
                    parts.iter().find_map(|part| Exact::parse(part.as_data()?.as_str()).ok());
                link.fill(&data.unwrap_or_default())
            }
        });
        let footer = link.map(|url| format!("\n\nContinue at {url}")).unwrap_or_default();
        let job = self.job(skill, turn, footer);
        match (&skill.work, input) {
            (Work::Fields(schema, handler), Input::Fields(mut fields)) => {
                let pages = pages::take(&mut fields, schema)?.unwrap_or(1);
                handler(fields, Job { pages, ..job }).await
            }
            (Work::Content(handler) | Work::Message(handler), Input::Parts(parts)) => {
                handler(parts, job).await
            }
            _ => Err(unplanned()),
        }
    }

    async fn release(&self, task: Released) {
        if let Some(Ok(Asked { skill, state, .. })) = task.memo().map(|memo| memo.to())
            && let Some(Skill { asker: Some(asker), .. }) = self.by_id(&skill)
        {
            asker.release(task.task_id(), &state).await;
        }
        if let Some(Ok(job)) = task.job().map(|job| job.to::<Followed>())
            && let Some(Skill { operation: Some(operation), .. }) = self.by_id(&job.skill)
        {
            task.report_cancel(operation.cancel(job.cancel_input.as_deref(), task.caller()).await);
        }
    }
}
