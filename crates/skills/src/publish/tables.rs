//! Applies an agent's access and its `skills` tables to each skill.
//!
//! The agent's access applies first, then the tables of selectors in their order, and last the
//! table of the exact id. Restrictions add up, and for any other setting the last one wins.

use std::collections::BTreeMap;

use duta_engine::Policy;

use super::patterns::{Matches, Patterns, Readings};
use super::selection::Problems;
use super::selector::Candidate;
use super::transform::{TableKind, TransformError};
use super::{AgentSettings, PublishError, SkillSettings, Verdict, policy_for};
use crate::wording::list;
use crate::{Schema, Skill, SkillCatalog};

pub(super) struct Tables<'a> {
    settings: &'a AgentSettings,
    keys: Patterns<'a>,
    uses: Vec<TableUse>,
    is_pending: bool,
}

/// What one table has come to, over the skills so far.
#[derive(Clone, Default)]
struct TableUse {
    has_published: bool,
    /// Why a skill that it matches is not published.
    left_out: Option<Verdict>,
    /// A published skill that its `public = true` did not open.
    unopened: Option<String>,
    /// The skills that are withheld since its `set` does not suit them.
    unset: Vec<String>,
    /// By a transform's position: why it did not apply, or `None` once it has applied to a skill.
    inapplicable: BTreeMap<usize, Option<String>>,
}

impl<'a> Tables<'a> {
    pub(super) fn new(
        settings: &'a AgentSettings,
        catalogs: &'a [SkillCatalog],
        readings: &mut Readings,
    ) -> Self {
        Self {
            settings,
            keys: Patterns::read(settings.skills.iter().map(|(key, _)| key), catalogs, readings),
            uses: vec![TableUse::default(); settings.skills.len()],
            is_pending: catalogs.iter().any(|catalog| catalog.is_pending),
        }
    }

    pub(super) fn matching(&mut self, skill: &Candidate<'_>) -> Matches {
        self.keys.matching(skill)
    }

    /// The settings for exactly this id.
    pub(super) fn of_id(&self, id: &str) -> Option<&'a SkillSettings> {
        self.keys.position_of(id).map(|position| self.table(position))
    }

    /// Whether an id that no source has is withheld or restricted. Its skill may have a new id.
    pub(super) fn restrict_a_missing_id(&self) -> bool {
        self.keys.missing_ids().any(|position| self.table(position).restricts())
    }

    /// The keys of the tables in `matches`, in the order in which they apply.
    pub(super) fn keys(&self, matches: &Matches) -> Vec<String> {
        matches.in_order().map(|position| self.keys.text(position).to_owned()).collect()
    }

    /// Why the tables, or their silence about a write, keep `skill` from being published.
    pub(super) fn withhold(
        &self,
        skill: &Skill,
        matches: &Matches,
        allows_writes: bool,
    ) -> Option<Verdict> {
        let said = matches.in_order().rev().find_map(|it| Some((it, self.table(it).publish?)));
        match said {
            Some((position, false)) => Some(Verdict::Unpublished(self.keys.text(position).into())),
            Some((_, true)) => None,
            None if allows_writes || matches.exact.is_some() => None,
            None if skill.policy().is_read_only() && self.is_read_only(skill, matches) => None,
            None => Some(Verdict::Write),
        }
    }

    /// Gives `skill` its policy, and then applies the transforms, which may withhold it.
    pub(super) fn configure(
        &mut self,
        skill: &Skill,
        matches: &Matches,
        has_credentials: bool,
    ) -> Result<Result<Skill, Verdict>, PublishError> {
        let mut unset = None;
        let policy = self.policy(skill, matches, has_credentials)?;
        let mut changed = skill.clone().with_policy(policy);
        for position in matches.in_order() {
            let (key, table) = (self.keys.text(position), self.table(position));
            let is_exact = matches.exact == Some(position);
            let kind = if is_exact { TableKind::Id } else { TableKind::Selector };
            let used = &mut self.uses[position];
            if table.access.is_public() && !changed.policy().is_public() {
                used.unopened.get_or_insert_with(|| skill.id().to_owned());
            }
            for (index, transform) in table.transforms.iter().enumerate() {
                let about =
                    |why| if is_exact { why } else { format!("for `{}`, {why}", skill.id()) };
                match transform.apply(changed.clone(), kind) {
                    Ok(skill) => {
                        changed = skill;
                        used.inapplicable.insert(index, None);
                    }
                    Err(TransformError::Inapplicable(why)) if !is_exact => {
                        used.inapplicable.entry(index).or_insert_with(|| Some(about(why)));
                    }
                    Err(TransformError::NoSuchField(missing)) if !is_exact => {
                        used.inapplicable.entry(index).or_insert_with(|| Some(missing.to_string()));
                        unset = unset.or(missing.unset_path().map(|it| (position, it.to_owned())));
                        changed = missing.into_skill();
                    }
                    Err(TransformError::NoSuchField(missing)) => {
                        return Err(transform.error(key, missing.to_string()));
                    }
                    Err(TransformError::Inapplicable(why) | TransformError::Invalid(why)) => {
                        return Err(transform.error(key, about(why)));
                    }
                }
            }
        }
        let is_wanted = matches.exact.is_some_and(|it| self.table(it).publish == Some(true));
        let takes_input = || !changed.0.schema().is_some_and(Schema::is_empty);
        let Some((position, path)) = unset.filter(|_| !is_wanted && takes_input()) else {
            return Ok(Ok(changed));
        };
        self.uses[position].unset.push(format!("`{}`", skill.id()));
        Ok(Err(Verdict::Unset { table: self.keys.text(position).to_owned(), path }))
    }

    /// Notes what became of a skill that the tables in `matches` are about.
    pub(super) fn record(&mut self, matches: &Matches, verdict: &Verdict) {
        for position in matches.in_order() {
            let used = &mut self.uses[position];
            match verdict {
                Verdict::Published { .. } => used.has_published = true,
                Verdict::Write => used.left_out = Some(Verdict::Write),
                Verdict::NotIncluded => _ = used.left_out.get_or_insert(Verdict::NotIncluded),
                _ => {}
            }
        }
    }

    /// The first mistake that shows without looking at any skill.
    pub(super) fn check(&self) -> Option<PublishError> {
        if let Err(why) = self.settings.access.check() {
            return Some(PublishError::Access(format!("an agent {why}")));
        }
        self.settings.skills.iter().enumerate().find_map(|(position, (key, table))| {
            if let Err(why) = table.access.check() {
                return Some(PublishError::skill(key, format!("a skill {why}")));
            }
            let transform = table.renaming().filter(|_| self.keys.is_selector(position))?;
            let why = format!("`{transform:?}` is for one skill, so it cannot go on a selector");
            Some(transform.error(key, why))
        })
    }

    /// Reports each table and each setting that came to nothing, once every skill has been seen.
    pub(super) fn finish(self, problems: &mut Problems) {
        for unmatched in self.keys.unmatched() {
            let table = self.table(unmatched.position);
            if table.publish == Some(false) && self.keys.is_omitted(unmatched.text) {
                continue;
            }
            let is_harmless = table.only_withholds() && !unmatched.is_invalid;
            let kind = if is_harmless { &mut problems.warnings } else { &mut problems.errors };
            kind.push(PublishError::skill(unmatched.text, unmatched.reason));
        }
        problems
            .warnings
            .extend(self.keys.ambiguous().map(|(key, why)| PublishError::skill(key, why)));
        if self.is_pending {
            return;
        }
        for ((key, table), used) in self.settings.skills.iter().zip(self.uses) {
            let warning = used.warning(key, table);
            problems.warnings.extend(warning.map(|why| PublishError::skill(key, why)));
            for (index, why) in used.inapplicable {
                let why = why.map(|why| format!("this suits no skill that `{key}` matches: {why}"));
                problems.errors.extend(why.map(|why| table.transforms[index].error(key, why)));
            }
        }
    }

    fn policy(
        &self,
        skill: &Skill,
        matches: &Matches,
        has_credentials: bool,
    ) -> Result<Policy, PublishError> {
        let (own, is_read_only) = (skill.policy(), self.is_read_only(skill, matches));
        let mut access = self.settings.access.for_one_of_many(own, is_read_only);
        for table in matches.selectors.iter().map(|position| self.table(*position)) {
            let may_open = is_read_only || table.publish == Some(true);
            access = access.then(table.access.for_one_of_many(own, may_open));
        }
        let invalid = |why| PublishError::skill(skill.id(), format!("a skill {why}"));
        if let Some(table) = matches.exact.map(|position| self.table(position)) {
            table.access.check_against(own).map_err(invalid)?;
            access = access.then(table.access.clone());
        }
        policy_for(own, &access.settled(), has_credentials).map_err(invalid)
    }

    fn is_read_only(&self, skill: &Skill, matches: &Matches) -> bool {
        let said = matches.in_order().rev().find_map(|it| self.table(it).access.read_only);
        said.unwrap_or(skill.policy().is_read_only())
    }

    fn table(&self, position: usize) -> &'a SkillSettings {
        &self.settings.skills[position].1
    }
}

impl TableUse {
    fn warning(&self, key: &str, table: &SkillSettings) -> Option<String> {
        if !self.unset.is_empty() {
            return Some(format!(
                "withheld, since they lack a field that `{key}` sets and may take its value under \
                 another name: {}. To publish one all the same, say `publish = true` in its own \
                 table; for all, end the field's name in `set` with `?`",
                list(self.unset.iter(), 8)
            ));
        }
        if let Some(id) = &self.unopened {
            return Some(format!(
                "`{id}` needs sign-in despite `public = true`, which lifts no scope, and on a \
                 selector opens a skill with effects only beside `publish = true`"
            ));
        }
        let cause = match self.left_out {
            _ if self.has_published || table.publish == Some(false) => return None,
            Some(Verdict::Write) => {
                "a selector publishes skills with effects only with `publish = true`"
            }
            Some(_) => "what it names is not in its source's `include`",
            None => return None,
        };
        Some(format!("the settings for `{key}` publish nothing, since {cause}"))
    }
}
