//! The `openapi` source: each operation of an HTTP API as a skill.

mod call;
mod deliver;
mod gather;
mod job;
mod pages;
mod request;
mod source;

use std::any::Any;
use std::sync::Arc;

use duta_engine::SkillProfile;
use duta_net::Connector;
use duta_openapi::ApiOperation;
use duta_skills::publish::{Transform, TransformError, plain_policy};
use duta_skills::{
    HttpRoute, InternalAddress, Skill, SkillDefinition, SkillHandler, SkillOrigin, SourceLimits,
    UploadFields, advertise_pages, summary,
};
use serde_json::Value;
use url::Url;

pub use job::JobRules;
pub use source::{OpenApi, OpenApiExt};

use crate::credentials::SourceCredentials;

/// Documents hold whole guides in their descriptions, and a card is read in full by every caller.
const DESCRIPTION_CHARS: usize = 400;

/// What the skills of one API share.
struct SharedApi {
    operations: Vec<ApiOperation>,
    /// Fetches the files that a caller gives by URL.
    connector: Connector,
    credentials: Arc<SourceCredentials>,
    /// Its `max_reply` also bounds the files of one call, and the pages that one call gathers.
    limits: SourceLimits,
}

/// What one skill calls.
#[derive(Clone)]
struct SkillTarget {
    source: Arc<SharedApi>,
    /// The operation's index in the source.
    index: usize,
    files: Option<UploadFields>,
    rules: Arc<JobRules>,
}

/// A skill for each operation of `api`. It is read-only if the method is.
fn skills(mut api: SharedApi) -> Vec<Skill> {
    // As a tree a schema is many times the size of its text, which is all that a skill keeps.
    let operations = api.operations.iter_mut();
    let described = Vec::from_iter(operations.map(|it| (profile(it), it.input_schema.take())));
    let source = Arc::new(api);
    let rules = Arc::<JobRules>::default();
    let mut server: Option<(Url, Option<Arc<InternalAddress>>)> = None;
    let skills = described.into_iter().enumerate().map(|(index, (mut profile, schema))| {
        let files = UploadFields::of(&schema, &source.connector, source.limits.max_reply);
        if files.is_some() {
            profile.card.input_modes =
                ["text/plain", "application/json", "*/*"].map(str::to_owned).into();
        }
        let operation = &source.operations[index];
        let is_paged = operation.read_only && operation.is_paged();
        let (method, path) = (operation.method.to_string(), operation.path.clone());
        let route = Some(HttpRoute { method, path });
        let (shared, rules) = (Arc::clone(&source), Arc::clone(&rules));
        let target = Arc::new(SkillTarget { source: shared, index, files: files.clone(), rules });
        let mut skill = SkillDefinition::with_schema(profile, &schema, call::handler(&target));
        if is_paged {
            advertise_pages(&mut skill.profile, schema);
        }
        // Nearly every operation has the server of the one before.
        let url = operation.server_url();
        server.take_if(|(earlier, _)| earlier != url);
        let (_, address) =
            server.get_or_insert_with(|| (url.clone(), InternalAddress::of(url).map(Arc::new)));
        skill.filter.address.clone_from(address);
        skill.is_deprecated = operation.is_deprecated;
        skill.origin = Some(SkillOrigin::of(operation));
        skill.result_fields.clone_from(&operation.result_fields);
        let renamed = operation.renamed_parameters();
        skill.renamed_fields = renamed.map(|(name, field)| (name.into(), field.into())).collect();
        SkillDefinition { route, files, job_canceler: Some(target), ..skill }.into_skill()
    });
    skills.collect()
}

/// The transform that has a skill follow its jobs by `rules`.
pub fn follow_jobs(rules: JobRules) -> Transform {
    let rules = Arc::new(rules);
    Transform::selective("job", move |skill, _| {
        let changed = with_job_rules(skill, &rules);
        changed.map_err(|why| TransformError::Inapplicable(format!("`job` cannot be used: {why}")))
    })
}

fn with_job_rules(skill: Skill, rules: &Arc<JobRules>) -> Result<Skill, String> {
    let mut skill = SkillDefinition::of(skill);
    let target =
        skill.job_canceler.as_deref().and_then(|it| (it as &dyn Any).downcast_ref::<SkillTarget>());
    let (Some(target), SkillHandler::Fields(_, handler)) = (target, &mut skill.handler) else {
        return Err("only a skill of an `openapi` source can have one".to_owned());
    };
    rules.check(&target.source)?;
    let target = Arc::new(SkillTarget { rules: Arc::clone(rules), ..target.clone() });
    *handler = call::handler(&target);
    // The document describes the reply that starts the job, and not the job's result.
    skill.result_fields = None;
    Ok(SkillDefinition { job_canceler: Some(target), ..skill }.into_skill())
}

fn profile(operation: &mut ApiOperation) -> SkillProfile {
    let policy = plain_policy(operation.read_only);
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

impl SkillTarget {
    fn operation(&self) -> &ApiOperation {
        &self.source.operations[self.index]
    }
}

impl SharedApi {
    /// The operation that reads `url`, and its input. Of several, the most specific route wins.
    fn reader_of(&self, url: &Url) -> Option<(usize, Value)> {
        let readers = self.operations.iter().enumerate();
        let readers = readers.filter_map(|(index, it)| Some((index, it.input_for(url)?)));
        readers.min_by_key(|(_, input)| input.len()).map(|(index, input)| (index, input.into()))
    }
}
