//! Declares every check: its id, level, section of the specification, rule and fix.

/// Declares checks. Each names its section in 1.0, then in 0.3, or "" if 0.3 has no such rule.
/// After `since V1_1`, the first section is that of 1.1, and no earlier version has the rule.
macro_rules! checks {
    ($($name:ident $id:literal $level:ident $new:literal $old:literal $(since $since:ident)? $rule:literal $fix:literal)*) => {
        $(pub(crate) static $name: CheckDefinition = CheckDefinition {
            id: $id,
            level: CheckLevel::$level,
            sections: [$new, $old],
            since: [$(duta_types::Version::$since,)? duta_types::Version::V1_0][0],
            rule: $rule,
            fix: $fix,
        };)*
        pub(super) static ALL: &[&CheckDefinition] = &[$(&$name),*];
    };
}

pub(crate) mod card;
pub(crate) mod protocol;
pub(crate) mod reach;
pub(crate) mod safety;

use duta_types::Version;
use serde::Serialize;

/// One requirement on an agent.
#[derive(Debug)]
pub struct CheckDefinition {
    /// The stable id. The part before its dot is the check's group.
    pub id: &'static str,
    /// How serious a failure is.
    pub level: CheckLevel,
    sections: [&'static str; 2],
    /// The version that the first section is of.
    since: Version,
    /// What holds of an agent that passes.
    pub rule: &'static str,
    /// What to do about a failure.
    pub fix: &'static str,
}

/// How serious a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckLevel {
    /// The specification requires the behaviour.
    Must,
    /// The specification recommends the behaviour, or real callers need it.
    Should,
    /// A failure exposes the agent or its callers to attack.
    Security,
}

/// Every check, in the order of a report.
pub fn all() -> impl Iterator<Item = &'static CheckDefinition> {
    [card::ALL, protocol::ALL, safety::ALL, reach::ALL].into_iter().flatten().copied()
}

impl CheckDefinition {
    /// The check's section in the specification of `version`, if that version has the rule.
    pub fn section_in(&self, version: Version) -> Option<&'static str> {
        match version {
            Version::V0_3 => Some(self.sections[1]).filter(|it| !it.is_empty()),
            _ => Some(self.sections[0]).filter(|_| version >= self.since),
        }
    }

    pub(crate) fn applies_to(&self, version: Version) -> bool {
        self.section_in(version).is_some()
    }

    /// A citation of the section in `version`, or in the version that brought it if `version` lacks the rule.
    pub(crate) fn section(&self, version: Version) -> String {
        match self.section_in(version) {
            Some(section) => format!("A2A {version} §{section}"),
            None => format!("A2A {} §{}", self.since, self.sections[0]),
        }
    }
}

impl CheckLevel {
    /// The level's name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::Must => "must",
            Self::Should => "should",
            Self::Security => "security",
        }
    }
}
