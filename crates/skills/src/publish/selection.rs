//! Applies an agent's settings to its sources' catalogs. This is the publishing policy.

use std::collections::{HashMap, HashSet};

use duta_engine::ext::*;
use duta_engine::{Policy, Profile};

use super::{AgentSettings, PublishError, SkillSettings, policy_for};
use crate::{PAGES, Skill, SkillCatalog, Skills, SourceError, did_you_mean, nearest};

/// The position of the source that each published id belongs to. No other source can take over an
/// id later, and with it the settings that were written for the first.
pub(super) type SkillOwners = HashMap<String, usize>;

/// The skills that an agent publishes under some settings.
pub struct Selection {
    pub(super) settings: AgentSettings,
    pub(super) owners: SkillOwners,
    pub(super) skills: Skills,
    /// What was published and what was left out.
    pub report: PublishReport,
}

/// What the operator is told about an agent.
#[derive(Clone, Debug, Default)]
pub struct PublishReport {
    /// The id and policy of each skill that is published.
    pub published: Vec<(String, Policy)>,
    /// The ids of the skills with effects that were not allowed.
    pub withheld: Vec<String>,
    /// The ids of the other skills that were left out, each with the reason.
    pub omitted: Vec<(String, String)>,
    /// What may be a mistake, but does not stop the agent.
    pub warnings: Vec<String>,
    /// The addresses that came from a document and not from the operator.
    pub stated_addresses: Vec<String>,
    /// Whether a source has yet to answer, so that more skills may come.
    pub is_pending: bool,
}

impl PublishReport {
    /// Writes the warnings, and what was left out, to the log.
    pub fn log(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning:?}"));
        for address in &self.stated_addresses {
            tracing::info!("calls go to {address}, as the document says; `base_url` changes that");
        }
        self.omitted.iter().for_each(|(id, why)| tracing::info!("left out {id:?}: {why:?}"));
        self.withheld.iter().for_each(|id| tracing::info!("left out {id:?}: it has effects"));
    }
}

impl Selection {
    /// Selects the skills, and fails on the first error. It is for settings that are not yet in force.
    pub(super) fn strict(
        settings: AgentSettings,
        owners: SkillOwners,
        catalogs: &[SkillCatalog],
    ) -> Result<Self, PublishError> {
        for (id, skill) in &settings.skills {
            let invalid = |why| PublishError::skill(id, format!("a skill {why}"));
            skill.access.check().map_err(invalid)?;
        }
        let (selection, errors) = Self::lenient(settings, owners, catalogs);
        if let Some(error) = errors.into_iter().next() {
            return Err(error);
        }
        let report = &selection.report;
        let has_upstream = selection.skills.upstream.is_some();
        match report.withheld.first() {
            _ if report.is_pending || has_upstream || !report.published.is_empty() => Ok(selection),
            Some(first) => Err(PublishError::AllWithheld { first: first.clone() }),
            None => Err(PublishError::NoSkills),
        }
    }

    /// Selects the skills, leaving out each one that has an error. It is for an agent that is being
    /// served, where one bad skill must not take the others down.
    pub(super) fn lenient(
        settings: AgentSettings,
        mut owners: SkillOwners,
        catalogs: &[SkillCatalog],
    ) -> (Self, Vec<PublishError>) {
        let offered: HashSet<_> = offered_ids(catalogs).collect();
        owners.retain(|id, _| offered.contains(id.as_str()) || settings.skills.contains_key(id));
        let is_pending = catalogs.iter().any(|catalog| catalog.is_pending);
        let mut report = PublishReport { is_pending, ..PublishReport::default() };
        let mut errors = Vec::new();
        if !is_pending {
            let mut unknown =
                settings.skills.iter().filter(|(id, _)| !offered.contains(id.as_str()));
            errors.extend(unknown.find_map(|(id, skill)| unknown_skill(id, skill, catalogs)));
        }

        let mut skills = Skills::from(agent_profile(&settings, catalogs));
        for (index, catalog) in catalogs.iter().enumerate() {
            for skill in &catalog.skills {
                let id = skill.id().to_owned();
                let named = settings.skills.get(&id);
                if named.is_some_and(|named| named.is_excluded) {
                    report.omitted.push((id, "`publish = false`".to_owned()));
                } else if named.is_none()
                    && !catalog.allows_writes
                    && !skill.policy().is_read_only()
                {
                    report.withheld.push(id);
                } else if *owners.entry(id.clone()).or_insert(index) != index {
                    errors.push(PublishError::DuplicateSkill { index, id });
                } else {
                    match configure(skill.clone(), named, catalog) {
                        Ok(skill) => {
                            report.warnings.extend(unknown_rule_field(&skill));
                            report.published.push((id, skill.policy().clone()));
                            skills = skills.skill(skill);
                        }
                        Err(error) => errors.push(error),
                    }
                }
            }
            if let Some(upstream) = &catalog.upstream
                && skills.upstream.replace(upstream.clone()).is_some()
            {
                let error = SourceError::Setting("an agent can have only one upstream".to_owned());
                errors.push(PublishError::Source { index, error });
            }
            report.omitted.extend_from_slice(&catalog.omitted);
            report.warnings.extend_from_slice(&catalog.warnings);
            report.stated_addresses.extend(catalog.stated_address.clone());
        }
        (Self { settings, owners, skills, report }, errors)
    }
}

/// Gives `skill` its policy, and then applies its transforms.
fn configure(
    skill: Skill,
    settings: Option<&SkillSettings>,
    catalog: &SkillCatalog,
) -> Result<Skill, PublishError> {
    let defaults = SkillSettings::default();
    let SkillSettings { access, transforms, .. } = settings.unwrap_or(&defaults);
    let policy = policy_for(skill.policy(), access, catalog.has_credentials)
        .map_err(|why| PublishError::skill(skill.id(), format!("a skill {why}")))?;
    transforms.iter().try_fold(skill.with_policy(policy), |skill, it| it.apply(skill))
}

/// The error for settings whose id no source offers. Their rules would guard nothing, unnoticed.
fn unknown_skill(
    id: &str,
    settings: &SkillSettings,
    catalogs: &[SkillCatalog],
) -> Option<PublishError> {
    let omitted = catalogs.iter().flat_map(|it| &it.omitted).find(|(omitted, _)| omitted == id);
    let reason = match (omitted, nearest(id, offered_ids(catalogs))) {
        (Some(_), _) if settings.is_excluded => return None,
        (Some((_, reason)), _) => format!("the skill `{id}` cannot be published: {reason}"),
        (None, Some(right)) => format!("there is no skill `{id}`; did you mean `{right}`?"),
        (None, None) => {
            let some_ids = Vec::from_iter(offered_ids(catalogs).take(10)).join(", ");
            format!("there is no skill `{id}`; the ids include {some_ids}")
        }
    };
    Some(PublishError::skill(id, reason))
}

/// A warning, if a rule of the skill names a field that its schema does not list.
fn unknown_rule_field(Skill(skill): &Skill) -> Option<String> {
    let schema = skill.schema()?;
    let mut fields = skill.policy().ruled_fields();
    let field = fields.find(|field| *field != PAGES && schema.field(field).is_none())?;
    // A schema that lists no field at all may take any.
    schema.field_names().next()?;
    let (id, hint) = (skill.id(), did_you_mean(field, schema.field_names()));
    Some(format!("a rule of `{id}` names `input.{field}`, which it does not take{hint}"))
}

/// What the settings say of the agent, and otherwise what its source says, if it has just one.
fn agent_profile(settings: &AgentSettings, catalogs: &[SkillCatalog]) -> Profile {
    let mut profile = match catalogs {
        [lone] => lone.profile.clone(),
        _ => {
            let mut profile = Profile::new(&settings.name, "");
            catalogs.iter().for_each(|catalog| profile.attach_all_of(&catalog.profile));
            profile
        }
    };
    settings.card.apply(&mut profile);
    let skills = settings.skills.values();
    profile.set_configured_scopes(skills.flat_map(|skill| skill.access.scopes.clone()).collect());
    if profile.name.is_empty() {
        profile.name.clone_from(&settings.name);
    }
    profile
}

fn offered_ids(catalogs: &[SkillCatalog]) -> impl Iterator<Item = &str> {
    catalogs.iter().flat_map(|catalog| &catalog.skills).map(Skill::id)
}
