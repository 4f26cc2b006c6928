//! A set of scopes, in the form in which a task's scopes are stored. A change here is a change of
//! the stored format.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The scopes that a task needs, or that a credential grants.
///
/// Its text is their names in order, with a space between. Equal sets therefore have equal texts, and
/// a store can group tasks by the text alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scopes(Arc<str>);

impl Scopes {
    /// Marks a task of format 1, which recorded no scopes, until its skill is found among its agent's.
    /// No scope is written like this, since `%` is escaped.
    pub const UNLISTED: &str = "%unlisted";
    /// Marks a task of format 1 whose skill is not recorded anywhere.
    pub const UNKNOWN: &str = "%unknown";

    /// The set of these scopes.
    pub fn of(scopes: &[String]) -> Self {
        let escaped = Vec::from_iter(scopes.iter().map(|scope| escape(scope)));
        Self::joined(escaped.iter().map(|name| &**name))
    }

    /// The set that was stored as `text`.
    pub fn from_stored(text: &str) -> Self {
        if text.is_empty() { Self::default() } else { Self(text.into()) }
    }

    /// The text to store.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it has no scope.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this set has all of `needed`.
    pub fn covers(&self, needed: &Self) -> bool {
        needed.names().all(|name| self.names().any(|own| own == name))
    }

    /// Adds all of `more`.
    pub(crate) fn extend(&mut self, more: &Self) {
        if self.is_empty() {
            self.clone_from(more);
        } else if !self.covers(more) {
            *self = Self::joined(self.names().chain(more.names()));
        }
    }

    /// The same set without the marks of format 1.
    pub(crate) fn unmarked(&self) -> Self {
        Self::joined(self.names().filter(|name| ![Self::UNLISTED, Self::UNKNOWN].contains(name)))
    }

    /// The scopes as they were given, without the marks of format 1.
    pub(crate) fn to_vec(&self) -> Vec<String> {
        self.unmarked().names().map(unescape).collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split(' ').filter(|name| !name.is_empty())
    }

    fn joined<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self::from_stored(&Vec::from_iter(BTreeSet::from_iter(names)).join(" "))
    }
}

/// OAuth allows no space in a scope, but an API key's or a Rust agent's may be any text.
fn escape(scope: &str) -> Cow<'_, str> {
    match scope {
        "" => "%".into(),
        _ if scope.contains(['%', ' ', '\0']) => {
            scope.replace('%', "%25").replace(' ', "%20").replace('\0', "%00").into()
        }
        _ => scope.into(),
    }
}

fn unescape(name: &str) -> String {
    match name {
        "%" => String::new(),
        _ => name.replace("%00", "\0").replace("%20", " ").replace("%25", "%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(scopes: &[&str]) -> Scopes {
        Scopes::of(&Vec::from_iter(scopes.iter().map(|scope| (*scope).to_owned())))
    }

    #[test]
    fn equal_sets_have_one_text_and_no_scope_passes_for_another_or_for_a_mark() {
        assert_eq!(of(&["b", "a", "b"]).as_str(), "a b");
        assert!(of(&["a", "b"]).covers(&of(&["b"])) && of(&[]).covers(&of(&[])));
        assert!(!of(&["a b"]).covers(&of(&["a"])) && !of(&["a%20b"]).covers(&of(&["a b"])));
        assert!(!of(&["a"]).covers(&of(&[""])));
        assert_eq!(of(&["", "%20", "a b"]).to_vec(), ["", "%20", "a b"]);
        assert!(!of(&[Scopes::UNLISTED]).covers(&Scopes::from_stored(Scopes::UNLISTED)));
    }
}
