//! Turns an agent's tables into the settings that `duta-skills` publishes by.
//!
//! A new transform gets its key in [`SkillTable`], and its line in `skill_settings`.

use duta_engine::Listing;
use duta_skills::publish::{Access, AgentSettings, CardSettings, SkillSettings, Transform};
use duta_sources::openapi::follow_jobs;
use duta_trust::{Rule, RuleExt};
use duta_types::AgentProvider;
use toml::Spanned;

use crate::file::agent::{ListingForm, SkillTable};
use crate::file::set::SetValue;
use crate::file::{AgentTable, Amount, ApprovalRule, Parsed};

pub(super) fn agent_settings(name: &str, agent: &AgentTable) -> AgentSettings {
    let mut tables = Vec::from_iter(&agent.skills);
    tables.sort_by_key(|(key, _)| key.span().start);
    let skills = tables.into_iter().map(|(key, table)| {
        let place = format!("agents.{name}.skills.{}", toml_key(key.get_ref()));
        (key.get_ref().clone(), skill_settings(&place, table))
    });
    AgentSettings {
        name: name.to_owned(),
        card: card_settings(agent),
        access: agent_access(name, agent),
        skills: skills.collect(),
    }
}

pub(super) fn card_settings(agent: &AgentTable) -> CardSettings {
    let provider = agent.provider.as_ref().map(|table| {
        let mut provider = AgentProvider::default();
        provider.organization.clone_from(&table.organization);
        provider.url = table.url.0.0.to_string();
        provider
    });
    CardSettings {
        name: agent.name.clone(),
        description: agent.description.clone(),
        version: agent.version.clone(),
        documentation_url: agent.documentation_url.as_ref().map(|url| url.0.0.to_string()),
        provider,
        listing: agent.listing.as_ref().map(|form| match form.get_ref() {
            ListingForm::Auto => Listing::Auto,
            ListingForm::Full => Listing::Full,
            ListingForm::Compact => Listing::Compact,
        }),
    }
}

/// Who may call an agent whose one source is an upstream.
pub(super) fn upstream_access(name: &str, agent: &AgentTable) -> Access {
    let is_read_only = agent.sources.iter().any(|source| source.get_ref().read_only == Some(true));
    agent_access(name, agent).read_only(is_read_only)
}

/// `key` as it is written in the heading of a table.
fn toml_key(key: &str) -> String {
    match key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        true => key.to_owned(),
        false => format!("{key:?}"),
    }
}

fn agent_access(name: &str, agent: &AgentTable) -> Access {
    access(
        &format!("agents.{name}"),
        agent.public,
        &agent.scopes,
        &agent.allow,
        &agent.approval,
        &agent.cost,
    )
}

fn skill_settings(place: &str, table: &SkillTable) -> SkillSettings {
    let access =
        access(place, table.public, &table.scopes, &table.allow, &table.approval, &table.cost);
    let access = table.read_only.into_iter().fold(access, Access::read_only);
    let mut settings =
        table.publish.into_iter().fold(SkillSettings::from(access), SkillSettings::publish);
    if table.price.is_some() {
        // A wrapper charges the price, so the skill itself does not change.
        settings = Transform::new("price", Ok).restricting().add_to(settings);
    }
    // This one replaces the skill's handler, so it goes before any that could wrap the handler.
    settings =
        table.job.iter().fold(settings, |it, job| follow_jobs(job.get_ref().rules()).add_to(it));
    settings = table.timeout.iter().fold(settings, |it, time| it.timeout(time.get_ref().0));
    settings = table.name.iter().fold(settings, SkillSettings::name);
    settings = table.description.iter().fold(settings, SkillSettings::description);
    if !table.keywords.is_empty() {
        settings = settings.keywords(&table.keywords);
    }
    settings = table.example.iter().fold(settings, |it, input| it.example(input.get_ref().clone()));
    settings = table.continue_url.iter().fold(settings, |it, url| it.continue_url(url.get_ref()));
    for (path, value) in table.set.iter().flat_map(|fields| fields.get_ref().0.clone()) {
        settings = match value {
            SetValue::Expression(expression) => settings.set(path, expression),
            SetValue::Constant(constant) => settings.set_value(path, constant),
        };
    }
    settings = table.hide.iter().map(Spanned::get_ref).fold(settings, SkillSettings::hide);
    settings = table.fields.iter().map(Spanned::get_ref).fold(settings, SkillSettings::fields);
    table.id.iter().map(Spanned::get_ref).fold(settings, SkillSettings::id)
}

/// `place` is the table that the keys are in.
fn access(
    place: &str,
    public: Option<bool>,
    scopes: &[String],
    allow: &Option<Parsed<Rule>>,
    approval: &Option<ApprovalRule>,
    cost: &Option<Spanned<Amount>>,
) -> Access {
    let mut access = public.into_iter().fold(Access::new().scopes(scopes), Access::public);
    access = allow
        .iter()
        .map(|rule| rule.0.written_at(&format!("{place}.allow")))
        .fold(access, Access::allow);
    let approval = approval.iter().flat_map(|rule| &rule.0);
    access = approval
        .map(|rule| rule.written_at(&format!("{place}.approval")))
        .fold(access, Access::approval);
    cost.iter().map(|cost| cost.get_ref().0).fold(access, Access::cost)
}
