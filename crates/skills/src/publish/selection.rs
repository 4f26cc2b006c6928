//! Applies an agent's settings to its sources' catalogs. This is the publishing policy.

use std::collections::{BTreeMap, HashMap, HashSet};

use duta_engine::ext::*;
use duta_engine::{NewSkills, Policy, Profile};

use super::filter::SourceFilter;
use super::known::{KnownSkills, Restriction};
use super::patterns::{Matches, Readings};
use super::selector::Candidate;
use super::sources::SourceEntry;
use super::tables::Tables;
use super::{
    Access, AgentSettings, PublishError, PublishReport, SkillReport, SkillSettings, Verdict,
};
use crate::{FIELDS, PAGES, Skill, SkillCatalog, SourceError, did_you_mean};

/// The skills that an agent publishes under some settings.
pub struct Selection {
    pub(super) settings: AgentSettings,
    pub(super) history: History,
    pub(super) profile: Profile,
    pub(super) skills: Vec<Skill>,
    pub(super) problems: Problems,
    /// What was published and what was left out.
    pub report: PublishReport,
}

/// What one selection hands on to the next.
#[derive(Clone, Default)]
pub(super) struct History {
    /// For each published id, the position of its source and that source's own id for it. No other
    /// skill can take over an id later, and with it the settings or the callers of the first.
    owners: HashMap<String, (usize, String)>,
    table_readings: Readings,
    filter_readings: HashMap<usize, Readings>,
    pub(super) known: KnownSkills,
}

impl History {
    /// The history for a new list of sources. An id is free again once its source is gone, or once
    /// it has moved between two sources that were both loaded anew.
    pub(super) fn moved(mut self, entries: &[SourceEntry], catalogs: &[SkillCatalog]) -> Self {
        let index_of = |old: usize| entries.iter().position(|entry| entry.earlier == Some(old));
        let mut loaded_anew = HashMap::new();
        for (index, catalog) in
            catalogs.iter().enumerate().rev().filter(|it| entries[it.0].is_new())
        {
            loaded_anew.extend(catalog_ids(catalog).map(|id| (id, index)));
        }
        self.owners.retain(|_, (index, id)| {
            let Some(new) = index_of(*index) else { return false };
            *index = new;
            !entries[new].is_new() || loaded_anew.get(id.as_str()).is_none_or(|first| *first == new)
        });
        let readings = self.filter_readings.into_iter();
        let filter_readings = readings.filter_map(|(old, it)| Some((index_of(old)?, it))).collect();
        Self { filter_readings, ..self }
    }
}

fn catalog_ids(catalog: &SkillCatalog) -> impl Iterator<Item = &str> {
    catalog.skills.iter().map(Skill::id)
}

/// What is wrong with the settings. Each is an error value, so that its place can be found.
#[derive(Default)]
pub(super) struct Problems {
    pub(super) errors: Vec<PublishError>,
    pub(super) warnings: Vec<PublishError>,
}

/// A selection that is being made.
struct Selecting<'a> {
    tables: Tables<'a>,
    /// The ids that the sources have.
    offered: HashSet<&'a str>,
    history: History,
    skills: Vec<Skill>,
    problems: Problems,
    report: PublishReport,
    /// For each field that a rule names in vain: the warning for the first skill, and how many follow.
    unknown_fields: BTreeMap<String, (String, usize)>,
}

impl Selection {
    /// Selects the skills, and fails on the first error. It is for settings that are not yet in force.
    pub(super) fn strict(
        settings: AgentSettings,
        mut history: History,
        catalogs: &[SkillCatalog],
    ) -> Result<Self, PublishError> {
        // New settings may rename other skills, so ids that were given or freed by a rename are open.
        let renamed = settings.skills.iter().filter(|(_, table)| table.renaming().is_some());
        let renamed: HashSet<_> = renamed.map(|(id, _)| id).collect();
        history.owners.retain(|id, (_, own_id)| id == own_id && !renamed.contains(id));
        let mut selection = Self::lenient(settings, history, catalogs);
        if let Some(error) = selection.problems.errors.drain(..).next() {
            return Err(error);
        }
        let report = &selection.report;
        let has_upstream = catalogs.iter().any(|catalog| catalog.upstream.is_some());
        let has_skills = !report.published.is_empty() || report.new_skills().next().is_some();
        let first = report.withheld().next().map(str::to_owned);
        match first {
            _ if report.is_pending || has_upstream || has_skills => Ok(selection),
            Some(first) => Err(PublishError::AllWithheld { first }),
            None => Err(PublishError::NoSkills),
        }
    }

    /// Selects the skills, leaving out each one that has an error. It is for an agent that is being
    /// served, where one bad skill must not take the others down.
    pub(super) fn lenient(
        settings: AgentSettings,
        mut history: History,
        catalogs: &[SkillCatalog],
    ) -> Self {
        let tables = Tables::new(&settings, catalogs, &mut history.table_readings);
        let offered: HashSet<_> = catalogs.iter().flat_map(catalog_ids).collect();
        history
            .owners
            .retain(|_, (_, id)| offered.contains(id.as_str()) || tables.of_id(id).is_some());
        let errors = tables.check().into_iter().chain(check_upstreams(&settings, catalogs));
        let mut selecting = Selecting {
            problems: Problems { errors: errors.collect(), warnings: Vec::new() },
            tables,
            offered,
            history,
            skills: Vec::new(),
            report: PublishReport::default(),
            unknown_fields: BTreeMap::new(),
        };
        let names = KnownSkills::names(catalogs);
        for (index, catalog) in catalogs.iter().enumerate() {
            selecting.add_source(index, catalog, &names);
        }
        let Selecting { tables, history, skills, mut problems, mut report, unknown_fields, .. } =
            selecting;
        tables.finish(&mut problems);
        report.warnings.extend(unknown_fields.into_values().map(|(warning, more)| match more {
            0 => warning,
            more => format!("{warning} (the same holds for {more} more)"),
        }));
        let mut policies = report.published.iter().map(|(_, policy)| policy);
        if settings.access.is_public() && !report.is_pending && !policies.any(Policy::is_public) {
            let why = "an agent's `public = true` opens only read-only skills that need no scope, \
                       and this one has none; say it in the table of each skill that it is meant for";
            problems.warnings.push(PublishError::Access(why.to_owned()));
        }
        let mut profile = agent_profile(&settings, catalogs);
        profile.attach(NewSkills(report.new_skills().map(str::to_owned).collect()));
        Self { settings, history, profile, skills, problems, report }
    }
}

impl Selecting<'_> {
    fn add_source(&mut self, index: usize, catalog: &SkillCatalog, names: &[Option<String>]) {
        let readings = self.history.filter_readings.entry(index).or_default();
        let mut filter = SourceFilter::new(index, catalog, readings);
        let candidates = Vec::from_iter(catalog.skills.iter().map(|it| Candidate::of(&it.0)));
        let restriction = self.restriction(catalog, &filter);
        let mut known = std::mem::take(&mut self.history.known);
        let name = names[index].as_ref().filter(|_| !catalog.is_pending);
        let baseline = name.map(|name| known.baseline(name, names, &candidates, restriction));
        let mut baseline = baseline.filter(|_| restriction != Restriction::None);
        self.report.withholds_new_skills |= baseline.is_some();

        for (skill, candidate) in catalog.skills.iter().zip(&candidates) {
            let tables = self.tables.matching(candidate);
            let verdict = filter.admit(candidate).and_then(|included| {
                let withheld = self.tables.withhold(skill, &tables, catalog.allows_writes);
                if let Some(baseline) = baseline.as_mut().filter(|it| !it.contains(candidate)) {
                    let covers = |matches: &Matches| match restriction {
                        Restriction::MissingId => matches.exact.is_some(),
                        _ => !matches.is_empty(),
                    };
                    if covers(&included) || covers(&tables) {
                        baseline.insert(candidate);
                    } else if !matches!(withheld, Some(Verdict::Unpublished(_))) {
                        return Err(Verdict::New);
                    }
                }
                withheld.map_or(Ok(()), Err)
            });
            let verdict = verdict.err().unwrap_or_else(|| {
                self.publish(index, catalog, skill, &tables).unwrap_or_else(|error| {
                    self.problems.errors.push(error);
                    Verdict::Failed
                })
            });
            self.tables.record(&tables, &verdict);
            let (tags, route) = (candidate.tags.to_vec(), candidate.route.cloned());
            self.report.skills.push(SkillReport { id: skill.id().into(), tags, route, verdict });
        }
        self.history.known = known;
        filter.finish(&mut self.problems);
        self.report.is_pending |= catalog.is_pending;
        self.report.omitted.extend_from_slice(&catalog.omitted);
        self.report.warnings.extend_from_slice(&catalog.warnings);
        self.report.stated_addresses.extend(catalog.stated_address.clone());
    }

    fn restriction(&self, catalog: &SkillCatalog, filter: &SourceFilter<'_>) -> Restriction {
        let omitted = catalog.omitted.iter().map(|(id, _)| id.as_str());
        let ids = catalog.skills.iter().map(Skill::id).chain(omitted);
        let mut tables = ids.filter_map(|id| self.tables.of_id(id));
        if filter.excludes_a_missing_id() || self.tables.restrict_a_missing_id() {
            Restriction::MissingId
        } else if filter.excludes_an_id() || tables.any(SkillSettings::restricts) {
            Restriction::OneByOne
        } else {
            Restriction::None
        }
    }

    fn publish(
        &mut self,
        index: usize,
        catalog: &SkillCatalog,
        own: &Skill,
        tables: &Matches,
    ) -> Result<Verdict, PublishError> {
        let skill = match self.tables.configure(own, tables, catalog.has_credentials)? {
            Ok(skill) => skill,
            Err(verdict) => return Ok(verdict),
        };
        let (id, policy) = (skill.id().to_owned(), skill.policy().clone());
        if id != own.id() {
            self.check_rename(catalog, own.id(), &skill)?;
        }
        let owner = self.history.owners.entry(id.clone()).or_insert((index, own.id().to_owned()));
        if owner.1 != own.id() {
            let renamed = if id == own.id() { owner.1.clone() } else { own.id().to_owned() };
            let reason =
                format!("`{renamed}` cannot be renamed to `{id}`, which another skill has");
            return Err(PublishError::Skill { id: renamed, setting: Some("id"), reason });
        }
        if owner.0 != index {
            return Err(PublishError::DuplicateSkill { index, id });
        }
        self.note_unknown_field(own, &policy);
        self.report.published.push((id.clone(), policy.clone()));
        self.skills.push(skill);
        Ok(Verdict::Published { id, policy: Box::new(policy), tables: self.tables.keys(tables) })
    }

    /// Refuses a restriction that would miss the skill, since it has the wrong one of its two ids.
    fn check_rename(
        &self,
        catalog: &SkillCatalog,
        old: &str,
        renamed: &Skill,
    ) -> Result<(), PublishError> {
        let new = renamed.id();
        let is_named =
            self.tables.of_id(new).is_some() || catalog.filter.exclude.iter().any(|it| it == new);
        let policy = renamed.policy();
        let reason = if is_named && !self.offered.contains(new) {
            format!("`{new}` is the new id of `{old}`, but tables and `exclude` must say `{old}`")
        } else if policy.rules_name_skill(old) && !policy.rules_name_skill(new) {
            format!("a rule names the skill `{old}`, but rules see its new id, `{new}`")
        } else {
            return Ok(());
        };
        Err(PublishError::Skill { id: old.to_owned(), setting: Some("id"), reason })
    }

    /// Warns if a rule names a field that the source's schema does not list. That schema counts,
    /// since rules also see the fields which a transform fills in.
    fn note_unknown_field(&mut self, Skill(skill): &Skill, policy: &Policy) -> Option<()> {
        let schema = skill.schema()?;
        let field = policy
            .ruled_fields()
            .find(|it| *it != PAGES && *it != FIELDS && schema.field(it).is_none())?;
        // A schema that lists no field at all may take any.
        schema.field_names().next()?;
        let warning = || {
            let (id, hint) = (skill.id(), did_you_mean(field, schema.field_names()));
            (format!("a rule of `{id}` names `input.{field}`, which it does not take{hint}"), 0)
        };
        self.unknown_fields.entry(field.clone()).and_modify(|it| it.1 += 1).or_insert_with(warning);
        Some(())
    }
}

fn check_upstreams(settings: &AgentSettings, catalogs: &[SkillCatalog]) -> Option<PublishError> {
    let mut upstreams = catalogs.iter().enumerate().filter(|(_, it)| it.upstream.is_some());
    let (index, why) = match (upstreams.next()?, upstreams.next()) {
        (_, Some((index, _))) => (index, "an agent can have only one upstream"),
        ((index, _), None) if settings.access != Access::new() => (
            index,
            "an agent's access would not hold for its upstream; use `Upstream::access` for that, \
             and `configure(\"*\", ...)` for the other skills",
        ),
        _ => return None,
    };
    Some(PublishError::Source { index, error: SourceError::Setting(why.to_owned()) })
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
    let all = settings.skills.iter().map(|(_, skill)| &skill.access).chain([&settings.access]);
    profile.set_configured_scopes(all.flat_map(|access| access.scopes.clone()).collect());
    if profile.name.is_empty() {
        profile.name.clone_from(&settings.name);
    }
    profile
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::publish::Transform;

    fn select(tables: &[(&str, &'static str)]) -> Result<Selection, PublishError> {
        let skill = |id| Skill::new(id, "", Policy::read_only(), async |(): (), _| Ok(1));
        let catalog = SkillCatalog::new(Profile::new("", ""), vec![skill("a"), skill("b")]);
        let skills = tables.iter().map(|&(key, id)| {
            let rename = Transform::new("id", move |mut skill| {
                skill.0.profile.card.id = id.to_owned();
                Ok(skill)
            });
            (key.to_owned(), rename.renaming().add_to(SkillSettings::new()))
        });
        let settings = AgentSettings { skills: skills.collect(), ..AgentSettings::default() };
        Selection::strict(settings, History::default(), &[catalog])
    }

    #[test]
    fn a_renamed_skill_is_reported_under_both_ids_and_needs_a_free_one() {
        let report = select(&[("a", "b"), ("b", "c")]).unwrap().report;
        let ids = report.skills.iter().map(|it| (it.id.as_str(), it.published_id()));
        assert_eq!(Vec::from_iter(ids), [("a", Some("b")), ("b", Some("c"))]);
        for (table, why) in [(("a", "b"), "`a` cannot be renamed"), (("a*", "c"), "for one skill")]
        {
            let error = select(&[table]).err().unwrap().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
