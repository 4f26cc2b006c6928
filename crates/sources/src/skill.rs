//! One skill: what the card says of it, what it takes, and what it does.

use std::fmt;
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Failure, Outcome, Policy, SkillProfile, Turn};
use duta_trust::secrets::Redactor;
use duta_types::{Exact, Part};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::files::FileFields;
use crate::link::{Link, LinkError};
use crate::openapi::Target;
use crate::question::Asker;
use crate::router::{Index, PAGES, examples};
use crate::schema::{Schema, sample};

/// Something that [`Skills`](crate::Skills) can be asked to do.
#[derive(Clone)]
pub struct Skill {
    pub(crate) profile: SkillProfile,
    pub(crate) work: Work,
    pub(crate) link: Option<Link>,
    pub(crate) files: Option<FileFields>,
    /// For a skill that may ask questions as it works.
    pub(crate) asker: Option<Arc<dyn Asker>>,
    /// For a skill that calls an API, which may answer with a job.
    pub(crate) operation: Option<Arc<Target>>,
    /// Hides the secrets of its source.
    pub(crate) redactor: Option<Arc<Redactor>>,
}

pub(crate) type Handler<I> =
    Arc<dyn Fn(I, Job) -> BoxFuture<'static, Result<Outcome, Failure>> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Work {
    /// It takes an object, which is checked against a schema first.
    Fields(Arc<Schema>, Handler<Exact>),
    /// It takes any text or data: the input of a call that names it, or else the message.
    Content(Handler<Vec<Part>>),
    /// It takes the parts of the message, however it was named.
    Message(Handler<Vec<Part>>),
}

/// What a handler gets beside its input.
pub(crate) struct Job {
    pub(crate) turn: Turn,
    /// Goes at the end of the result's text.
    pub(crate) footer: String,
    /// What the skill's policy says, which may differ from what its source would.
    pub(crate) is_read_only: bool,
    /// How many pages the caller wants gathered.
    pub(crate) pages: u32,
    /// The agent's skills, which are all that a result may suggest.
    pub(crate) published: Arc<Index>,
}

impl Skill {
    pub(crate) fn with_schema(
        mut profile: SkillProfile,
        schema: &Value,
        handler: Handler<Exact>,
    ) -> Self {
        profile.card.examples = examples(&profile.card.id, &sample(schema));
        profile.set_reads_calls();
        let schema = Schema::new(schema);
        profile.input_schema = Some(schema.json().clone());
        Self::of(profile, Work::Fields(Arc::new(schema), handler))
    }

    pub(crate) fn without_schema(mut profile: SkillProfile, work: Work) -> Self {
        profile.card.examples = examples(&profile.card.id, &"hello".into());
        profile.set_reads_calls();
        Self::of(profile, work)
    }

    fn of(profile: SkillProfile, work: Work) -> Self {
        Self {
            profile,
            work,
            link: None,
            files: None,
            asker: None,
            operation: None,
            redactor: None,
        }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.profile.card.id
    }

    /// Whether it has effects, and who may call it.
    pub fn policy(&self) -> &Policy {
        &self.profile.policy
    }

    /// Replaces its policy.
    pub fn with_policy(mut self, policy: Policy) -> Self {
        self.profile.policy = policy;
        self
    }

    /// Replaces its name for people, which is its id at first.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.profile.card.name = name.into();
        self
    }

    /// Replaces its description.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.profile.card.description = description.into();
        self
    }

    /// Shows `input` in its examples, in place of one made from its schema. It must be valid.
    pub fn with_example(mut self, input: Value) -> Result<Self, Failure> {
        if let Some(schema) = self.schema() {
            schema.check(&mut Exact::from(input.clone())).map_err(|faults| faults.to_string())?;
        }
        self.profile.card.examples = examples(self.id(), &input);
        Ok(self)
    }

    /// Ends each result with a link at which a person can go on. `{name}` is that field of the input.
    pub fn with_continue_url(mut self, template: &str) -> Result<Self, LinkError> {
        self.link = Some(Link::new(template, self.schema())?);
        Ok(self)
    }

    /// Hides what `redactor` knows, in its card and in all that its work shows or stores.
    #[doc(hidden)]
    pub fn with_redactor(mut self, redactor: &Arc<Redactor>) -> Self {
        let SkillProfile { card, input_schema, output_schema, .. } = &mut self.profile;
        for text in [&mut card.name, &mut card.description].into_iter().chain(&mut card.examples) {
            *text = redactor.text(text).into_owned();
        }
        input_schema.iter_mut().chain(output_schema).for_each(|schema| redactor.json(schema));
        Self { redactor: Some(Arc::clone(redactor)), ..self }
    }

    /// A warning, if a rule names a field that the schema does not list.
    #[doc(hidden)]
    pub fn doubt_about_rules(&self) -> Option<String> {
        let schema = self.schema()?;
        let field = self
            .policy()
            .ruled_fields()
            .find(|field| *field != PAGES && schema.field(field).is_none())?;
        schema.field_names().next()?;
        let right = crate::nearest(field, schema.field_names());
        let hint = right.map(|right| format!("; did you mean `{right}`?")).unwrap_or_default();
        Some(format!(
            "a rule of `{}` names `input.{field}`, which it does not take{hint}",
            self.id()
        ))
    }

    pub(crate) fn schema(&self) -> Option<&Schema> {
        match &self.work {
            Work::Fields(schema, _) => Some(schema),
            Work::Content(_) | Work::Message(_) => None,
        }
    }
}

impl fmt::Debug for Skill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skill")
            .field("id", &self.id())
            .field("policy", self.policy())
            .finish_non_exhaustive()
    }
}
