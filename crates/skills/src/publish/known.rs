//! Which skills each source was known to have, so that a new one can be told from the rest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::selector::Candidate;
use crate::SkillCatalog;

/// The known skills of one agent, by the name of their source. This is the form that is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KnownSkills {
    sources: BTreeMap<String, Baseline>,
}

/// The id and route of each known skill of one source. An id that has moved has several routes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Baseline(BTreeSet<(String, String)>);

/// How an agent's settings treat the skills of one source.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Restriction {
    /// No exact id is withheld or restricted, so a new skill is treated like any other.
    None,
    /// A new skill needs an entry of `include` or a table that matches it.
    OneByOne,
    /// A restricted id names nothing. A new skill may be that one renamed, so only its exact id
    /// covers it.
    MissingId,
}

impl KnownSkills {
    /// The name of each catalog's baseline, or `None` if the operator lists its skills anyway.
    ///
    /// A name does not depend on the order of the sources. It is a digest, since an address may hold
    /// a secret.
    pub(super) fn names(catalogs: &[SkillCatalog]) -> Vec<Option<String>> {
        let name = |catalog: &SkillCatalog| {
            let mut name = Sha256::new_with_prefix(catalog.origin.as_ref()?);
            if catalogs.iter().filter(|it| it.origin == catalog.origin).count() > 1 {
                let include = catalog.filter.include.iter().flatten();
                include.for_each(|entry| name.update(format!("\0+{entry}")));
                catalog.filter.exclude.iter().for_each(|entry| name.update(format!("\0-{entry}")));
            }
            Some(hex::encode(&name.finalize()[..16]))
        };
        catalogs.iter().map(name).collect()
    }

    /// The baseline of the source `name`, which offers `skills` now. `names` are those of all sources.
    pub(super) fn baseline(
        &mut self,
        name: &str,
        names: &[Option<String>],
        skills: &[Candidate<'_>],
        restriction: Restriction,
    ) -> &mut Baseline {
        let current = || Baseline(skills.iter().map(entry).collect());
        let baseline = match self.sources.remove(name) {
            Some(baseline) => Some(baseline),
            None => self.take_predecessor(names, &current(), restriction),
        };
        let baseline = baseline.filter(|_| restriction != Restriction::None);
        self.sources.entry(name.to_owned()).or_insert(baseline.unwrap_or_else(current))
    }

    /// The baseline of a source that is no longer configured, if `current` is that source at a new
    /// address, as when a newer document has another file name.
    fn take_predecessor(
        &mut self,
        names: &[Option<String>],
        current: &Baseline,
        restriction: Restriction,
    ) -> Option<Baseline> {
        let gone =
            self.sources.iter().filter(|it| !names.iter().flatten().any(|name| name == it.0));
        let (shared, name) = gone.map(|(name, old)| (old.shared_with(current), name)).max()?;
        let name = name.clone();
        (shared > 0 || restriction == Restriction::MissingId).then(|| self.sources.remove(&name))?
    }

    /// Adds the baselines of `other` for the sources that have none here.
    pub(super) fn fill_from(&mut self, other: &Self) {
        for (name, baseline) in &other.sources {
            self.sources.entry(name.clone()).or_insert_with(|| baseline.clone());
        }
    }
}

impl Baseline {
    pub(super) fn contains(&self, skill: &Candidate<'_>) -> bool {
        self.0.contains(&entry(skill))
    }

    pub(super) fn insert(&mut self, skill: &Candidate<'_>) {
        self.0.insert(entry(skill));
    }

    /// How many skills of `other` have an id or a route that is known here.
    fn shared_with(&self, other: &Self) -> usize {
        let (ids, routes): (BTreeSet<_>, BTreeSet<_>) =
            self.0.iter().map(|it| (&it.0, &it.1)).unzip();
        let is_shared = |(id, route): &&(String, String)| {
            ids.contains(id) || (!route.is_empty() && routes.contains(route))
        };
        other.0.iter().filter(is_shared).count()
    }
}

fn entry(skill: &Candidate<'_>) -> (String, String) {
    (skill.id.to_owned(), skill.route_key())
}
