//! Says why an id or a selector matches nothing, and what was probably meant.

use std::collections::BTreeSet;

use super::selector::{Candidate, Glob, Selector, Term, Test};
use crate::wording::list;
use crate::{SkillCatalog, nearest};

/// How many right values a message lists when none is near.
const LISTED: usize = 10;

/// The reason that the source gives for not offering `id`, if it knows of that id.
pub(super) fn omission<'a>(id: &str, catalogs: &'a [SkillCatalog]) -> Option<&'a str> {
    let mut omitted = catalogs.iter().flat_map(|catalog| &catalog.omitted);
    omitted.find(|(omitted, _)| omitted == id).map(|(_, reason)| reason.as_str())
}

pub(super) fn unknown_id(id: &str, catalogs: &[SkillCatalog]) -> String {
    if let Some(reason) = omission(id, catalogs) {
        return format!("the skill `{id}` cannot be published: {reason}");
    }
    let skills = candidates(catalogs);
    let ids = || skills.iter().map(|skill| skill.id);
    let mut tags = skills.iter().flat_map(|skill| skill.tags);
    let right = match tags.find(|tag| tag.eq_ignore_ascii_case(id)) {
        Some(tag) => Some(Selector::for_tag(tag)),
        None if id.starts_with('/') => Some(format!("path:{id}")),
        // A source's prefix is easily forgotten, and would make the right id look far away.
        None => ids().find(|it| it.ends_with(id)).or_else(|| nearest(id, ids())).map(str::to_owned),
    };
    match right {
        Some(right) => format!("there is no skill `{id}`; did you mean `{right}`?"),
        None => {
            let some_ids = Vec::from_iter(ids().take(LISTED)).join(", ");
            format!("there is no skill `{id}`; the ids include {some_ids}")
        }
    }
}

pub(super) fn no_match(text: &str, selector: &Selector, catalogs: &[SkillCatalog]) -> String {
    let skills = candidates(catalogs);
    let fails = |term: &&Term| !skills.iter().any(|skill| term.matches(skill));
    let cause = match selector.terms.iter().find(fails) {
        Some(term) => format!("no skill has `{term}`{}", hint(term, &skills)),
        None => "each of its terms matches some skill, but all must hold for the same one".into(),
    };
    format!("the selector `{text}` matches nothing: {cause}")
}

fn hint(term: &Term, skills: &[Candidate<'_>]) -> String {
    let routes = || skills.iter().filter_map(|skill| skill.route);
    let value = term.value.as_str();
    if matches!(term.test, Test::Id(_)) && value.starts_with('/') {
        return format!("; did you mean `path:{value}`?");
    }
    let (kind, values): (_, BTreeSet<&str>) = match term.test {
        Test::Id(_) => ("id", skills.iter().map(|skill| skill.id).collect()),
        Test::Tag(_) => ("tag", skills.iter().flat_map(|it| it.tags).map(String::as_str).collect()),
        Test::Path(_) => ("path", routes().map(|route| route.path.as_str()).collect()),
        Test::Method => ("method", routes().map(|route| route.method.as_str()).collect()),
    };
    let all = || values.iter().copied();
    let right = match term.test {
        Test::Id(_) => {
            let looser = Glob::new(&format!("*{}", value.to_lowercase()));
            let found = all().find(|id| looser.matches(&id.to_lowercase()));
            found.or_else(|| nearest(&value.replace('*', ""), all())).map(str::to_owned)
        }
        Test::Tag(_) => nearest(value, all()).map(Selector::for_tag),
        Test::Path(_) => nearest_path(value, &values).map(|path| format!("path:{path}")),
        Test::Method => nearest(value, all()).map(|method| format!("method:{method}")),
    };
    match right {
        Some(right) => format!("; did you mean `{right}`?"),
        None if values.is_empty() => format!("; none has a {kind} at all, so select by id"),
        None => format!("; the {kind}s are {}", list(all(), LISTED)),
    }
}

/// For a glob that ends in `/**`, this compares only the segments before that.
fn nearest_path(glob: &str, paths: &BTreeSet<&str>) -> Option<String> {
    // A path may be written without its `/**`, or with the server's own path before it.
    let plain = glob.trim_end_matches("/**");
    let is_start = |start: &&str| {
        paths.iter().any(|path| path.strip_prefix(start).is_some_and(|it| it.starts_with('/')))
    };
    if let Some(start) = plain.match_indices('/').map(|(at, _)| &plain[at..]).find(is_start) {
        return Some(format!("{start}/**"));
    }
    let Some(start) = glob.strip_suffix("/**") else {
        return nearest(glob, paths.iter().copied()).map(str::to_owned);
    };
    let depth = start.matches('/').count();
    let starts = paths
        .iter()
        .map(|path| path.match_indices('/').nth(depth).map_or(*path, |(end, _)| &path[..end]));
    nearest(start, BTreeSet::from_iter(starts)).map(|start| format!("{start}/**"))
}

fn candidates(catalogs: &[SkillCatalog]) -> Vec<Candidate<'_>> {
    catalogs.iter().flat_map(|it| &it.skills).map(|skill| Candidate::of(&skill.0)).collect()
}
