//! Which of its sources' skills an agent publishes, and to whom.

use std::collections::HashSet;

use duta::{Policy, Profile, Skill, Skills};
use duta_sources::nearest;
use toml::Spanned;

use super::description::Description;
use super::source::{Loader, Offer};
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
}

pub(super) const HOW_TO_ALLOW: &str = "give each a table, [agents.NAME.skills.ID], or publish all with --allow-writes (`allow_writes = true`)";

pub(super) async fn agent(
    name: &Spanned<String>,
    agent: &config::Agent,
    loader: &Loader<'_>,
) -> Result<(Skills, Report), Problem> {
    let origin = loader.origin;
    let mut offers = Vec::new();
    for source in &agent.sources {
        offers.push(loader.load(source).await?);
    }
    if offers.is_empty() {
        return Err(origin
            .at(name.span(), format!("the agent has no source; add [[agents.{name}.sources]]")));
    }
    check_tables(agent, &offers, origin)?;

    let (mut skills, mut report) =
        (Skills::from(profile(name.get_ref(), agent, &offers)), Report::default());
    let mut ids = HashSet::new();
    for (offer, source) in offers.into_iter().zip(&agent.sources) {
        for skill in offer.skills {
            let id = skill.id().to_owned();
            let table = agent.skills.get_key_value(id.as_str());
            let wanted = table.is_some() || offer.allows_writes || skill.policy().is_read_only();
            match table.and_then(|(_, table)| table.publish) {
                Some(false) => report.omitted.push((id, "`publish = false`".to_owned())),
                None if !wanted => report.withheld.push(id),
                _ if !ids.insert(id.clone()) => {
                    let why = format!(
                        "an earlier source also has a skill `{id}`; tell them apart with `skill` or `prefix`"
                    );
                    return Err(origin.at(source.span(), why));
                }
                _ => {
                    let skill = configure(skill, table, offer.has_credentials, origin)?;
                    report.published.push((id, skill.policy().clone()));
                    skills = skills.skill(skill);
                }
            }
        }
        report.omitted.extend(offer.omitted);
        report.warnings.extend(offer.warnings);
    }
    match (report.published.is_empty(), report.withheld.first()) {
        (false, _) => Ok((skills, report)),
        (true, None) => Err(origin.at(name.span(), "the agent publishes no skill")),
        (true, Some(first)) => {
            Err(origin.at(name.span(), format!("nothing is published, since every operation has effects, as `{first}` does: {HOW_TO_ALLOW}")))
        }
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
    if profile.name.is_empty() {
        name.clone_into(&mut profile.name);
    }
    profile
}

fn configure(
    mut skill: Skill,
    table: Option<(&Spanned<String>, &config::Skill)>,
    has_credentials: bool,
    origin: &Origin,
) -> Result<Skill, Problem> {
    let defaults = config::Skill::default();
    let (span, table) = table.map_or((Origin::FLAG, &defaults), |(id, table)| (id.span(), table));
    if table.public == Some(true) && !table.scopes.is_empty() {
        return Err(
            origin.at(span, "a skill cannot be `public` and need `scopes`; remove one of the two")
        );
    }
    let read_only = table.read_only.unwrap_or(skill.policy().is_read_only());
    let policy = if read_only { Policy::read_only() } else { Policy::effects() };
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
    Ok(skill)
}
