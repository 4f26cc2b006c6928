//! Which of its sources' skills an agent publishes, and to whom.

use std::collections::{HashMap, HashSet};

use duta::{Policy, Profile, Skill, Skills};
use duta_engine::ext::*;
use duta_sources::{nearest, openapi};
use toml::Spanned;
use url::Url;

use super::description::Description;
use super::publication::Publication;
use super::source::{Loader, Offer};
use super::trade::Trade;
use crate::config::{self, Origin};
use crate::problem::Problem;

/// What the operator is told about an agent.
#[derive(Default)]
pub(super) struct Report {
    /// The id and policy of each skill that is published.
    pub(super) published: Vec<(String, Policy)>,
    /// Skills with effects that were not asked for.
    pub(super) withheld: Vec<String>,
    /// The others that were left out, and why.
    pub(super) omitted: Vec<(String, String)>,
    pub(super) warnings: Vec<String>,
    /// The APIs whose addresses only their documents gave.
    pub(super) stated_apis: Vec<Url>,
}

pub(super) const HOW_TO_ALLOW: &str = "give each a table, [agents.NAME.skills.ID], or publish all with --allow-writes (`allow_writes = true`)";

pub(super) async fn agent(
    name: &Spanned<String>,
    agent: &config::Agent,
    loader: &Loader<'_>,
    trade: Trade,
) -> Result<(Publication, Report), Problem> {
    let origin = loader.origin;
    let mut offers = Vec::new();
    for source in &agent.sources {
        let servers = offers.iter().filter(|offer: &&Offer| offer.feed.is_some()).count();
        offers.push(loader.load(source, servers).await?);
    }
    let (agent, origin) = (agent.clone(), origin.clone());
    let mut rules =
        Rules { name: name.get_ref().clone(), agent, origin, owners: HashMap::new(), trade };
    let (skills, report) = rules.apply_strictly(name, &offers)?;
    Ok((Publication::start(skills, rules, offers), report))
}

/// What the file says of an agent, which holds for whatever its sources come to offer.
#[derive(Clone)]
pub(super) struct Rules {
    pub(super) name: String,
    pub(super) agent: config::Agent,
    pub(super) origin: Origin,
    /// The source of each published id. Another cannot take over that id, and the table with it.
    pub(super) owners: HashMap<String, usize>,
    pub(super) trade: Trade,
}

impl Rules {
    /// The agent, unless there is any problem with it.
    pub(super) fn apply_strictly(
        &mut self,
        name: &Spanned<String>,
        offers: &[Offer],
    ) -> Result<(Skills, Report), Problem> {
        let is_torn =
            |table: &config::Skill| table.public == Some(true) && !table.scopes.is_empty();
        if let Some((id, _)) = self.agent.skills.iter().find(|(_, table)| is_torn(table)) {
            let why = "a skill cannot be `public` and need `scopes`; remove one of the two";
            return Err(self.origin.at(id.span(), why));
        }
        self.check_tables(offers)?;
        let (skills, report, problems) = self.apply(offers);
        if let Some(problem) = problems.into_iter().next() {
            return Err(problem);
        }
        let published = Some(&*report.published).filter(|_| !offers.iter().any(Offer::is_pending));
        self.trade.revise(&self.agent, published, &self.origin)?;
        if published.is_some_and(<[_]>::is_empty) {
            let why = report.withheld.first().map_or("the agent publishes no skill".to_owned(), |first| {
                format!("nothing is published, since every operation has effects, as `{first}` does: {HOW_TO_ALLOW}")
            });
            return Err(self.origin.at(name.span(), why));
        }
        Ok((skills, report))
    }

    /// Nothing can be said while a source may have skills that are not known yet.
    pub(super) fn check_tables(&self, offers: &[Offer]) -> Result<(), Problem> {
        let is_pending = offers.iter().any(Offer::is_pending);
        if is_pending { Ok(()) } else { check_tables(&self.agent, offers, &self.origin) }
    }

    /// The agent, less each skill that there is a problem with.
    pub(super) fn apply(&mut self, offers: &[Offer]) -> (Skills, Report, Vec<Problem>) {
        let Self { name, agent, origin, owners, .. } = self;
        let mut skills = Skills::from(profile(name, agent, offers));
        let (mut report, mut problems) = (Report::default(), Vec::new());
        let offered: HashSet<_> =
            offers.iter().flat_map(|offer| &offer.skills).map(Skill::id).collect();
        owners.retain(|id, _| {
            offered.contains(id.as_str()) || agent.skills.contains_key(id.as_str())
        });
        for (index, (offer, source)) in offers.iter().zip(&agent.sources).enumerate() {
            for skill in &offer.skills {
                let id = skill.id().to_owned();
                let table = agent.skills.get(id.as_str());
                let wanted =
                    table.is_some() || offer.allows_writes || skill.policy().is_read_only();
                match table.and_then(|table| table.publish) {
                    Some(false) => report.omitted.push((id, "`publish = false`".to_owned())),
                    None if !wanted => report.withheld.push(id),
                    _ if *owners.entry(id.clone()).or_insert(index) != index => {
                        let why = format!(
                            "an earlier source also has a skill `{id}`; tell them apart with `skill` or `prefix`"
                        );
                        problems.push(origin.at(source.span(), why));
                    }
                    _ => match configure(skill.clone(), table, offer.has_credentials, origin) {
                        Ok(skill) => {
                            report.warnings.extend(skill.doubt_about_rules());
                            report.published.push((id, skill.policy().clone()));
                            skills = skills.skill(skill);
                        }
                        Err(problem) => problems.push(problem),
                    },
                }
            }
            report.omitted.extend_from_slice(&offer.omitted);
            report.warnings.extend_from_slice(&offer.warnings);
            report.stated_apis.extend(offer.stated_api.clone());
        }
        (skills, report, problems)
    }
}

/// Refuses a `skills` table that names no skill. Its rule would otherwise guard nothing, unseen.
fn check_tables(agent: &config::Agent, offers: &[Offer], origin: &Origin) -> Result<(), Problem> {
    let offered = || offers.iter().flat_map(|offer| &offer.skills).map(Skill::id);
    for (id, table) in
        agent.skills.iter().filter(|(id, _)| !offered().any(|known| known == id.get_ref()))
    {
        let omitted = offers
            .iter()
            .flat_map(|offer| &offer.omitted)
            .find(|(omitted, _)| omitted == id.get_ref());
        let why = match (omitted, nearest(id.get_ref(), offered())) {
            (Some(_), _) if table.publish == Some(false) => continue,
            (Some((_, reason)), _) => format!("the skill `{id}` cannot be published: {reason}"),
            (None, Some(right)) => format!("there is no skill `{id}`; did you mean `{right}`?"),
            (None, None) => format!(
                "there is no skill `{id}`; the ids include {}",
                offered().take(10).collect::<Vec<_>>().join(", ")
            ),
        };
        return Err(origin.at(id.span(), why));
    }
    Ok(())
}

/// What the file says of the agent, and else what its source does, if it has just one.
fn profile(name: &str, agent: &config::Agent, offers: &[Offer]) -> Profile {
    let mut profile = match offers {
        [lone] => lone.profile.clone(),
        _ => Profile::new(name, ""),
    };
    Description::of(agent).apply(&mut profile);
    profile.set_configured_scopes(agent.skills.values().flat_map(|it| it.scopes.clone()).collect());
    if profile.name.is_empty() {
        name.clone_into(&mut profile.name);
    }
    profile
}

fn configure(
    mut skill: Skill,
    table: Option<&config::Skill>,
    has_credentials: bool,
    origin: &Origin,
) -> Result<Skill, Problem> {
    let defaults = config::Skill::default();
    let table = table.unwrap_or(&defaults);
    let read_only = table.read_only.unwrap_or(skill.policy().is_read_only());
    let policy = if read_only { Policy::read_only() } else { Policy::effects() };
    let policy = config::with_terms(policy, &table.allow, &table.approval, &table.cost);
    skill = skill.with_policy(
        policy.public(table.public.unwrap_or(read_only && !has_credentials)).scopes(&table.scopes),
    );
    if let Some(name) = &table.name {
        skill = skill.with_name(name);
    }
    if let Some(description) = &table.description {
        skill = skill.with_description(description);
    }
    if let Some(example) = &table.example {
        let wrong = |why| origin.at(example.span(), format!("the example would not run: {why}"));
        skill = skill.with_example(example.get_ref().clone()).map_err(wrong)?;
    }
    if let Some(url) = &table.continue_url {
        let wrong = |why| origin.at(url.span(), format!("`continue_url` cannot be used: {why}"));
        skill = skill.with_continue_url(url.get_ref()).map_err(wrong)?;
    }
    if let Some(job) = &table.job {
        let wrong = |why| origin.at(job.span(), format!("`job` cannot be used: {why}"));
        skill = openapi::with_job_rules(skill, job.get_ref().rules()).map_err(wrong)?;
    }
    Ok(skill)
}
