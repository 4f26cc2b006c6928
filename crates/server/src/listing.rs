//! What cards and lists of tools share: when they are compact, and how they then name the skills.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use duta_engine::ext::*;
use duta_engine::{BuiltInSkills, Listing, Profile, SkillProfile};
use duta_types::listing::MAX_FULL;
use duta_types::{AgentSkill, clip};

/// The largest card that every registry accepts.
pub(crate) const COMPACT_BYTES: usize = 10_000;
const GROUP_CHARS: usize = 40;

/// The skills that Duta has added to the agent of `profile`.
pub(crate) fn built_ins(profile: &Profile) -> Vec<SkillProfile> {
    let attached =
        profile.attached::<BuiltInSkills>().next().filter(|_| !profile.skills.is_empty());
    let is_free = |id: &str| profile.skills.iter().all(|own| own.card.id != id);
    attached.into_iter().flat_map(|all| &all.0).filter(|it| is_free(&it.card.id)).cloned().collect()
}

/// Whether a listing is compact that would have `entries` in full. It must be able to lead to search.
pub(crate) fn is_compact(listing: Listing, entries: usize, has_search: bool) -> bool {
    has_search
        && match listing {
            Listing::Full => false,
            Listing::Compact => true,
            _ => entries > MAX_FULL,
        }
}

/// Says how many `skills` there are and names their largest groups, in about `bytes` bytes.
pub(crate) fn overview<'a>(skills: impl Iterator<Item = &'a AgentSkill>, bytes: usize) -> String {
    let (mut total, mut counts) = (0, BTreeMap::<&str, usize>::new());
    for skill in skills {
        total += 1;
        group(skill).into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    }
    let mut groups = Vec::from_iter(counts);
    groups.sort_by_key(|(_, count)| Reverse(*count));
    let mut used = 0;
    let named = groups.iter().map(|(name, count)| format!("{} ({count})", clip(name, GROUP_CHARS)));
    let named: Vec<_> = named
        .take_while(|text| {
            used += text.len() + ", ".len();
            used <= bytes
        })
        .collect();
    let (noun, list) = (if total == 1 { "skill" } else { "skills" }, named.join(", "));
    match groups.len() - named.len() {
        _ if named.is_empty() => format!("{total} {noun}."),
        0 => format!("{total} {noun}, in these groups: {list}."),
        more => format!("{total} {noun}, in these groups: {list}, and {more} more."),
    }
}

/// A skill's first tag, or else the first word of its id that is not a method of HTTP or a common verb.
fn group(skill: &AgentSkill) -> Option<&str> {
    const VERBS: [&str; 8] = ["get", "post", "put", "patch", "delete", "list", "create", "update"];
    let is_group = |tag: &&String| {
        !["", AgentSkill::READ_ONLY, AgentSkill::EFFECTS].contains(&tag.as_str())
            && !tag.contains(char::is_control)
    };
    let is_noun = |word: &&str| VERBS.iter().all(|verb| !verb.eq_ignore_ascii_case(word));
    let tag = skill.tags.iter().find(is_group).map(String::as_str);
    tag.or_else(|| words(&skill.id).find(is_noun))
}

fn words(id: &str) -> impl Iterator<Item = &str> {
    id.split(|c: char| !c.is_alphanumeric()).flat_map(|run| {
        let is_one_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
        run.as_bytes().chunk_by(is_one_word).filter_map(|word| str::from_utf8(word).ok())
    })
}
