//! The `openapi` source: each operation of an HTTP API as a skill.

mod call;
mod deliver;
mod gather;
mod job;
mod pages;

use std::sync::Arc;
use std::time::Duration;

use duta_client::oauth::Tokens;
use duta_engine::{Policy, SkillProfile};
use duta_net::Connector;
use duta_openapi::{Api, ApiOperation};
use serde_json::Value;
use url::Url;

pub(crate) use job::Followed;
pub use job::JobRules;

use crate::Skill;
use crate::files::FileFields;
use crate::router::{Index, advertise_pages};
use crate::skill::Work;
use crate::wording::summary;

/// Documents hold whole guides in their descriptions, and a card is read in full by every caller.
const DESCRIPTION_CHARS: usize = 400;

/// What the operator says of an API, beyond what it takes to load its document.
pub struct Settings {
    /// For tokens, and for the files that a caller gives by URL.
    pub connector: Connector,
    /// Where the calls' tokens come from.
    pub tokens: Option<Arc<Tokens>>,
    /// The most bytes of the files of one call, and of the pages that one call gathers.
    pub max_reply: usize,
    /// How long a job is followed, unless its skill says otherwise.
    pub job_timeout: Duration,
}

/// What the skills of one API share.
struct Source {
    settings: Settings,
    operations: Vec<ApiOperation>,
}

/// What one skill calls.
#[derive(Clone)]
pub(crate) struct Target {
    source: Arc<Source>,
    /// The operation's place in the source.
    index: usize,
    files: Option<FileFields>,
    rules: Arc<JobRules>,
}

/// The start of what `api` says it is for.
pub fn description(api: &Api) -> String {
    summary(&api.description, DESCRIPTION_CHARS)
}

/// A skill for each of `operations`. It is read-only if the method is.
pub fn skills(mut operations: Vec<ApiOperation>, settings: Settings) -> Vec<Skill> {
    // As a tree a schema is many times the size of its text, which is all that a skill keeps.
    let described = Vec::from_iter(
        operations.iter_mut().map(|operation| (profile(operation), operation.input_schema.take())),
    );
    let source = Arc::new(Source { settings, operations });
    let rules = Arc::<JobRules>::default();
    let skills = described.into_iter().enumerate().map(|(index, (mut profile, schema))| {
        let Settings { connector, max_reply, .. } = &source.settings;
        let files = FileFields::of(&schema, connector, *max_reply);
        if files.is_some() {
            profile.card.input_modes =
                ["text/plain", "application/json", "*/*"].map(str::to_owned).into();
        }
        let operation = &source.operations[index];
        let is_paged = operation.read_only && operation.is_paged();
        let (source, rules) = (Arc::clone(&source), Arc::clone(&rules));
        let target = Arc::new(Target { source, index, files: files.clone(), rules });
        let mut skill = Skill::with_schema(profile, &schema, call::handler(&target));
        if is_paged {
            advertise_pages(&mut skill.profile, schema);
        }
        Skill { files, operation: Some(target), ..skill }
    });
    skills.collect()
}

/// Has `skill` follow its jobs by `rules`. The error says why it cannot.
pub fn with_job_rules(mut skill: Skill, rules: JobRules) -> Result<Skill, String> {
    let (Some(target), Work::Fields(_, handler)) = (&mut skill.operation, &mut skill.work) else {
        return Err("only a skill of an `openapi` source can have one".to_owned());
    };
    rules.check(&target.source)?;
    *target = Arc::new(Target { rules: rules.into(), ..Target::clone(target) });
    *handler = call::handler(target);
    Ok(skill)
}

fn profile(operation: &mut ApiOperation) -> SkillProfile {
    let policy = if operation.read_only { Policy::read_only() } else { Policy::effects() };
    let description = summary(&std::mem::take(&mut operation.description), DESCRIPTION_CHARS);
    let mut profile = SkillProfile::new(&operation.id, description, policy);
    profile.card.name = std::mem::take(&mut operation.name);
    profile.card.tags = std::mem::take(&mut operation.tags);
    profile.card.output_modes = operation.output_types();
    if !profile.card.output_modes.is_empty() {
        // Every result starts with a text part.
        profile.card.output_modes.retain(|mode| mode != "text/plain");
        profile.card.output_modes.insert(0, "text/plain".to_owned());
    }
    profile
}

impl Target {
    fn operation(&self) -> &ApiOperation {
        &self.source.operations[self.index]
    }
}

impl Source {
    /// The operation that reads `url`, and its input. Of several, the most specific route wins.
    fn reader_of(&self, url: &Url) -> Option<(usize, Value)> {
        let readers = self.operations.iter().enumerate();
        let readers = readers.filter_map(|(index, it)| Some((index, it.input_for(url)?)));
        readers.min_by_key(|(_, input)| input.len()).map(|(index, input)| (index, input.into()))
    }

    /// The same, if that operation is among the `published` skills. Its input has the header
    /// parameters of the `earlier` one too, such as a tenant.
    fn published_reader(
        &self,
        url: &Url,
        earlier: &Value,
        published: &Index,
    ) -> Option<(usize, Value)> {
        let (index, mut input) = self.reader_of(url)?;
        let operation =
            Some(&self.operations[index]).filter(|it| published.contains_key(&*it.id))?;
        for name in operation.header_fields() {
            earlier.get(name).into_iter().for_each(|value| input[name] = value.clone());
        }
        Some((index, input))
    }
}
