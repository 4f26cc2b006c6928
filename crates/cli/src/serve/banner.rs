//! What `duta serve` says when it starts: where it is, what it offers, to whom, and what to try.

use duta::BoundServer;
use duta::types::{AgentCard, Version};
use duta_config::HOW_TO_ALLOW_WRITES;
use duta_config::file::Config;
use duta_skills::publish::{PublishReport, Verdict};

use super::callers::Callers;
use crate::output::note;
use crate::terminal::one_line;

/// A large API has too many skills to list at each start. The card lists them all.
const LISTED: usize = 20;
/// The same for the skills that were left out. `--explain` lists them all.
const LISTED_OMISSIONS: usize = 5;

pub(super) fn warnings(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// Says on stderr what was left out of an agent unasked, and why.
pub(super) fn omissions(report: &PublishReport) {
    for api in &report.stated_addresses {
        note(format_args!("Calls go to {api}, as the document says; `base_url` changes that."));
    }
    let withheld = report.withheld().map(|id| (id, Verdict::Write.to_string()));
    let omitted = report.omitted.iter().map(|(id, why)| (id.as_str(), why.clone()));
    let mut all = omitted.chain(withheld);
    let listed = all.by_ref().take(LISTED_OMISSIONS);
    listed.for_each(|(id, why)| note(format_args!("left out `{id}`: {why}")));
    if let more @ 1.. = all.count() {
        note(format_args!("left out {more} more, which --dry-run --explain '*' lists"));
    }
    if report.withheld().next().is_some() {
        note(format_args!("To publish operations that have effects, {HOW_TO_ALLOW_WRITES}."));
    }
}

pub(super) fn banner(
    config: &Config,
    server: &BoundServer,
    reports: &[(String, PublishReport)],
) -> String {
    let mut lines = vec![format!("Duta is serving at {}", server.url())];
    lines.extend(config.public_url.iter().map(|url| format!("Its cards advertise {url}")));
    if server.local_addr().ip().is_unspecified() {
        lines.push(format!("It listens on every interface ({}).", server.local_addr()));
    }
    lines.extend(config.database.iter().map(|url| format!("Its tasks are in {}", url.0)));
    let callers = Callers::of(config);
    lines.push(callers.summary());
    for (name, card) in server.cards() {
        let Some((_, report)) = reports.iter().find(|(reported, _)| *reported == name) else {
            continue;
        };
        let is_root =
            config.root.as_ref().map_or(reports.len() == 1, |root| *root.get_ref() == name);
        let url = if is_root { server.url() } else { format!("{}/{name}", server.url()) };
        lines.push(format!("\n{}: {url}/.well-known/agent-card.json", one_line(&card.name)));
        let listed = || report.published.iter().take(LISTED);
        let width = listed().map(|(id, _)| id.chars().count()).max().unwrap_or_default();
        lines.extend(listed().map(|(id, policy)| {
            let kind = if policy.is_read_only() { "read-only" } else { "with effects" };
            format!("  {:width$}  {kind:12}  {}", one_line(id), callers.who(policy))
        }));
        if let Some(more @ 1..) = report.published.len().checked_sub(LISTED) {
            lines.push(format!("  and {more} more"));
        }
        let notice = report.new_skills_notice();
        lines.extend(notice.map(|notice| format!("  Some skills are {}.", one_line(&notice))));
        let advertised = config.public_url.as_ref().and(card.supported_interfaces.first());
        let command = to_try(advertised.map_or(&url, |at| &at.url), &card, report, &callers);
        lines.extend(command.map(|command| format!("\nTry:\n  {command}")));
    }
    lines.join("\n")
}

/// Where an operator finds the console's token, which is kept out of what may become a log.
pub(super) fn console_sign_in(config: &Config) -> String {
    let file = config.data_dir().join("admin.json");
    let fixed = if config.admin_token.is_some() { "`admin_token`, or with " } else { "" };
    format!("Sign in with {fixed}the token in {}", file.display())
}

/// A command that calls the most harmless and most open skill.
fn to_try(
    url: &str,
    card: &AgentCard,
    report: &PublishReport,
    callers: &Callers,
) -> Option<String> {
    let skills = card.skills.iter().zip(&report.published);
    let (skill, (_, policy)) = skills.min_by_key(|(skill, (_, policy))| {
        // An example's input may be made up, and name nothing that the API has.
        let needs_no_input = skill.examples.last() == Some(&skill.id);
        (!policy.is_read_only(), callers.sign_in.is_needed_for(policy), !needs_no_input)
    })?;
    let takes_any_text = card.skills.len() == 1 && card.capabilities.extensions.is_empty();
    let text = if takes_any_text { "hello" } else { skill.examples.last()? };
    let key = if callers.sign_in.is_needed_for(policy) { callers.flag()? } else { "" };
    let version = match card.supported_interfaces.first()?.wire()?.1 {
        Version::V1_0 => String::new(),
        version => format!(" --a2a-version {version}"),
    };
    Some(format!("duta send -a {}{version}{key} {}", quoted(url), quoted(&one_line(text))))
}

/// `text` as one word of a shell's. Single quotes keep JSON legible.
fn quoted(text: &str) -> String {
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "/:._-".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
