//! What a dry run says of an agent: a summary by tag, or what became of the skills that were asked about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use duta::Policy;
use duta_engine::ext::*;
use duta_skills::did_you_mean;
use duta_skills::publish::{PublishReport, SkillReport, Verdict};
use duta_types::clip;

use super::callers::Callers;
use crate::terminal::one_line;

/// An API can have hundreds of tags. Those beyond this many share one row.
const ROWS: usize = 15;
/// How many kinds of caller a row names.
const AUDIENCES: usize = 3;

#[derive(Default)]
struct Row<'a> {
    published: usize,
    withheld: usize,
    excluded: usize,
    policies: Vec<&'a Policy>,
}

/// A table with a row for each tag. A skill counts under each of its tags.
pub(super) fn by_tag(report: &PublishReport, callers: &Callers) -> Vec<String> {
    let mut tagged: BTreeMap<&str, Vec<&SkillReport>> = BTreeMap::new();
    for skill in &report.skills {
        let untagged = skill.tags.is_empty().then_some("(no tag)");
        for tag in skill.tags.iter().map(String::as_str).chain(untagged) {
            tagged.entry(tag).or_default().push(skill);
        }
    }
    let mut rows = Vec::from_iter(tagged.iter().map(|(tag, all)| (tag.to_string(), Row::of(all))));
    rows.sort_by_key(|(_, row)| Reverse((row.published, row.withheld)));
    if rows.len() > ROWS {
        let rest = rows.split_off(ROWS - 1);
        let skills = rest.iter().flat_map(|(tag, _)| &tagged[tag.as_str()]);
        let skills = BTreeMap::from_iter(skills.map(|skill| (&skill.id, *skill)));
        let row = Row::of(&Vec::from_iter(skills.into_values()));
        rows.push((format!("({} more tags)", rest.len()), row));
    }
    // An upstream has skills of its own, which no setting selects.
    if rows.is_empty() {
        let policies = Vec::from_iter(report.published.iter().map(|(_, policy)| policy));
        rows.push(("(all)".into(), Row { published: policies.len(), policies, ..Row::default() }));
    }
    rows.iter_mut().for_each(|(tag, _)| *tag = clip(&one_line(tag), 40));
    let width = rows.iter().map(|(tag, _)| tag.chars().count()).max().unwrap_or_default().max(3);
    let heading = format!("  {:width$}  published  withheld writes  excluded  who may call", "tag");
    let lines = rows.iter().map(|(tag, row @ Row { published, withheld, excluded, .. })| {
        let who = row.audiences(callers);
        format!("  {tag:width$}  {published:9}  {withheld:15}  {excluded:8}  {who}")
            .trim_end()
            .into()
    });
    [heading].into_iter().chain(lines).collect()
}

/// A line for each skill that the id or selector `text` names, in any agent.
pub(super) fn explain(
    text: &str,
    reports: &[(String, PublishReport)],
    callers: &Callers,
) -> Result<Vec<String>, String> {
    let mut lines = Vec::new();
    for (name, report) in reports {
        let omitted = report.omitted.iter().filter(|(id, _)| id == text || text == "*");
        lines.extend(omitted.map(|(id, why)| format!("{name}: `{id}` is left out: {why}")));
        let skills = report.find(text).map_err(|why| format!("--explain `{text}`: {why}"))?;
        lines.extend(skills.into_iter().map(|it| format!("{name}: {}", describe(it, callers))));
    }
    if lines.is_empty() {
        let ids = reports.iter().flat_map(|(_, it)| &it.skills).map(|skill| skill.id.as_str());
        return Err(format!("--explain `{text}` matches no skill{}", did_you_mean(text, ids)));
    }
    Ok(lines.iter().map(|line| one_line(line)).collect())
}

fn describe(SkillReport { id, route, verdict, .. }: &SkillReport, callers: &Callers) -> String {
    let route =
        route.as_ref().map(|it| format!(" ({} {})", it.method, it.path)).unwrap_or_default();
    let Verdict::Published { id: known_as, policy, tables } = verdict else {
        return format!("`{id}`{route} is left out: {verdict}");
    };
    let renamed = if known_as == id { String::new() } else { format!(" as `{known_as}`") };
    let line = format!("`{id}`{route} is published{renamed} to {}", audience(policy, callers));
    match tables.is_empty() {
        true => line,
        false => format!("{line}; its tables are `{}`", tables.join("`, `")),
    }
}

fn audience(policy: &Policy, callers: &Callers) -> String {
    callers.who(policy) + if policy.has_rules() { ", under rules" } else { "" }
}

impl<'a> Row<'a> {
    fn of(skills: &[&'a SkillReport]) -> Self {
        let mut row = Self::default();
        for skill in skills {
            match &skill.verdict {
                Verdict::Published { policy, .. } => {
                    row.published += 1;
                    row.policies.push(policy);
                }
                Verdict::Write => row.withheld += 1,
                _ => row.excluded += 1,
            }
        }
        row
    }

    /// The most open come first, so that those which are cut off are the least worrying.
    fn audiences(&self, callers: &Callers) -> String {
        let ranked =
            |it: &&Policy| (!it.is_public(), it.required_scopes().len(), audience(it, callers));
        let mut all = Vec::new();
        for (.., audience) in BTreeSet::from_iter(self.policies.iter().map(ranked)) {
            if !all.contains(&audience) {
                all.push(audience);
            }
        }
        if all.len() > AUDIENCES {
            all.truncate(AUDIENCES);
            all.push("and others".to_owned());
        }
        all.join("; ")
    }
}
