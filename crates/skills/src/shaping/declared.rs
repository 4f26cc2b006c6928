//! The paths that a skill declares, against which the paths of its settings are checked.

use std::collections::VecDeque;

use duta_schema::FieldNames;

use super::path::{ANYWHERE, inside, is_wrapper};
use crate::SkillDefinition;

/// Schemas refer to themselves, so a list of paths ends at this depth or this length.
const MAX_LISTED_DEPTH: usize = 4;
const MAX_LISTED: usize = 2000;
/// How many envelopes may lie around a result.
const MAX_ENVELOPES: usize = 3;

/// What a schema says of a path. Of several ways to read the path, the greatest answer counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Absent,
    /// The schema leaves it open.
    Possible,
    /// The schema leaves it open, but declares a name that is nearly the same.
    Misspelt,
    Declared,
}

impl SkillDefinition {
    /// The paths of the declared fields of its result that are not hidden, the outer ones first.
    pub fn result_paths(&self) -> Vec<String> {
        let hidden = self.filter.hidden.as_deref().unwrap_or_default();
        // A path also starts inside an envelope, so a field is left out wherever one may end at it.
        let is_hidden = |path: &str| {
            let mut hidden = hidden.iter().map(|it| it.trim_start_matches(ANYWHERE));
            hidden.any(|hidden| format!(".{path}.").contains(&format!(".{hidden}.")))
        };
        self.declared_result_paths().into_iter().filter(|path| !is_hidden(path)).collect()
    }

    /// Those of [`result_paths`](Self::result_paths) that are at the top of the result.
    pub(crate) fn outer_result_paths(&self) -> Vec<String> {
        match (&self.result_fields, &self.filter.hidden) {
            // A large result has thousands of paths, so they are made only to find the hidden ones.
            (Some(fields), None) => {
                fields.fields().iter().map(|(name, _)| (*name).into()).collect()
            }
            _ => self.result_paths().into_iter().filter(|path| !path.contains('.')).collect(),
        }
    }

    pub(super) fn declared_result_paths(&self) -> Vec<String> {
        self.result_fields.as_ref().map(paths).unwrap_or_default()
    }

    pub(super) fn input_paths(&self) -> Vec<String> {
        self.full_schema().map(|it| paths(&FieldNames::of(it.tree()))).unwrap_or_default()
    }

    /// Whether its result may have a field at `path`, for all that is declared.
    pub(super) fn may_return(&self, path: &str) -> bool {
        self.result_fields.as_ref().is_none_or(|fields| {
            matches!(
                in_result(fields, path, MAX_ENVELOPES),
                Presence::Possible | Presence::Declared
            )
        })
    }
}

fn paths(fields: &FieldNames) -> Vec<String> {
    let (mut paths, mut unseen) =
        (Vec::new(), VecDeque::from([(String::new(), fields.clone(), 1)]));
    while let Some((prefix, place, depth)) = unseen.pop_front().filter(|_| paths.len() < MAX_LISTED)
    {
        for (name, inner) in place.fields() {
            paths.push(format!("{prefix}{name}"));
            if depth < MAX_LISTED_DEPTH {
                unseen.push_back((format!("{prefix}{name}."), inner, depth + 1));
            }
        }
    }
    paths
}

/// Looks for `path` at the top of a result, and in the members that may be its envelope's.
fn in_result(place: &FieldNames, path: &str, envelopes: usize) -> Presence {
    let (own, fields) = (presence(place, path), place.fields());
    if own == Presence::Declared || envelopes == 0 || place.is_list() {
        return own;
    }
    let is_own = fields.iter().any(|(name, _)| inside(path, name).is_some());
    let wrapped = fields.iter().filter_map(|(name, inner)| {
        let is_wrapper = is_wrapper(name, fields.len());
        let found = (is_wrapper || (!is_own && inner.is_list()))
            .then(|| in_result(inner, path, envelopes - 1))?;
        // A record's own list of anything must not excuse every wrong path.
        (is_wrapper || found == Presence::Declared).then_some(found)
    });
    wrapped.fold(own, Presence::max)
}

fn presence(place: &FieldNames, path: &str) -> Presence {
    let fields = place.fields();
    let found = fields.iter().filter_map(|(name, inner)| match inside(path, name)? {
        "" => Some(Presence::Declared),
        rest => Some(presence(inner, rest)),
    });
    let first = path.split('.').next().unwrap_or(path).to_lowercase();
    let is_near = |name: &str| {
        strsim::osa_distance(&name.to_lowercase(), &first) <= usize::from(first.len() > 3)
    };
    found.max().unwrap_or_else(|| match place.is_open() {
        true if fields.iter().any(|(name, _)| is_near(name)) => Presence::Misspelt,
        true => Presence::Possible,
        false => Presence::Absent,
    })
}
