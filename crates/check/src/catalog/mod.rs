//! Every check: its id, its weight, its place in the specification, its rule and its remedy.

/// Declares checks. The sections are those of 1.0 and of 0.3, which is empty if 0.3 has no such rule.
macro_rules! checks {
    ($($name:ident $id:literal $level:ident $new:literal $old:literal $rule:literal $fix:literal)*) => {
        $(pub(crate) static $name: Check = Check {
            id: $id,
            level: Level::$level,
            sections: [$new, $old],
            rule: $rule,
            fix: $fix,
        };)*
        pub(super) static ALL: &[&Check] = &[$(&$name),*];
    };
}

pub(crate) mod card;
pub(crate) mod protocol;
pub(crate) mod reach;
pub(crate) mod safety;

use duta_types::Version;
use serde::Serialize;

/// One thing that is asked of an agent.
#[derive(Debug)]
pub struct Check {
    /// It never changes. What comes before its dot is its group.
    pub id: &'static str,
    /// How much a failure weighs.
    pub level: Level,
    sections: [&'static str; 2],
    /// What holds of an agent that passes.
    pub rule: &'static str,
    /// What to do about a failure.
    pub fix: &'static str,
}

/// How much a failure weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The specification requires it.
    Must,
    /// The specification recommends it, or real callers need it.
    Should,
    /// Without it, the agent or its callers are exposed.
    Security,
}

/// Every check, in the order of a report.
pub fn all() -> impl Iterator<Item = &'static Check> {
    [card::ALL, protocol::ALL, safety::ALL, reach::ALL].into_iter().flatten().copied()
}

impl Check {
    /// Its section in the specification of `version`, if that asks for it.
    pub fn section_in(&self, version: Version) -> Option<&'static str> {
        Some(self.sections[usize::from(version == Version::V0_3)]).filter(|it| !it.is_empty())
    }

    pub(crate) fn applies_to(&self, version: Version) -> bool {
        self.section_in(version).is_some()
    }

    /// That section with its version, or else the one of 1.0.
    pub(crate) fn section(&self, version: Version) -> String {
        match self.section_in(version) {
            Some(section) => format!("A2A {version} §{section}"),
            None => format!("A2A 1.0 §{}", self.sections[0]),
        }
    }
}

impl Level {
    /// As in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::Must => "must",
            Self::Should => "should",
            Self::Security => "security",
        }
    }
}
