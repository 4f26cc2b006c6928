//! What the operator is told about the skills of an agent.

use std::fmt;

use duta_engine::Policy;

use super::selector::Candidate;
use super::{Selector, SelectorError};
use crate::HttpRoute;
use crate::directory::Absence;
use crate::wording::list;

/// What the operator is told about an agent.
#[derive(Clone, Debug, Default)]
pub struct PublishReport {
    /// The id that callers use, and the policy, of each skill that is published.
    pub published: Vec<(String, Policy)>,
    /// What became of each skill that a source offers.
    pub skills: Vec<SkillReport>,
    /// The ids that a source has but cannot offer, each with the reason.
    pub omitted: Vec<(String, String)>,
    /// What may be a mistake, but does not stop the agent.
    pub warnings: Vec<String>,
    /// The addresses that came from a document and not from the operator.
    pub stated_addresses: Vec<String>,
    /// Whether a source has yet to answer, so that more skills may come.
    pub is_pending: bool,
    /// Whether a source is restricted one by one, so that its new skills are withheld.
    pub withholds_new_skills: bool,
}

/// One skill of a source, and what became of it.
#[derive(Clone, Debug)]
pub struct SkillReport {
    /// The source's own id for it, which is the one that settings name.
    pub id: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Its method and path, if it is an operation of an API.
    pub route: Option<HttpRoute>,
    /// Whether it is published.
    pub verdict: Verdict,
}

/// Whether a skill is published, or why not. It is displayed as a clause, such as "it has effects".
#[derive(Clone, Debug)]
pub enum Verdict {
    /// It is published.
    Published {
        /// The id that callers use.
        id: String,
        /// Who may call it.
        policy: Box<Policy>,
        /// The keys of the settings that match it, in the order in which they apply.
        tables: Vec<String>,
    },
    /// It has effects, and nothing allows it.
    Write,
    /// It has appeared in a source that is restricted one by one, and nothing covers it.
    New,
    /// Its source has an `include` that does not match it.
    NotIncluded,
    /// This entry of `exclude` matches it.
    Excluded(String),
    /// The settings with this key say `publish = false`.
    Unpublished(String),
    /// The settings of a selector set a field that it does not have.
    Unset {
        /// The selector.
        table: String,
        /// The field.
        path: String,
    },
    /// Its settings cannot be applied, or its id is taken.
    Failed,
}

impl PublishReport {
    /// The ids of the skills with effects that were not allowed.
    pub fn withheld(&self) -> impl Iterator<Item = &str> {
        self.ids(|verdict| matches!(verdict, Verdict::Write))
    }

    /// The ids of the skills that are withheld because they are new.
    pub fn new_skills(&self) -> impl Iterator<Item = &str> {
        self.ids(|verdict| matches!(verdict, Verdict::New))
    }

    /// The ids that call nothing, and of which a caller may be told why.
    pub(super) fn absent(&self) -> Vec<(String, Absence)> {
        let absent = self.skills.iter().filter_map(|skill| {
            let absence = match &skill.verdict {
                Verdict::Write => Absence::Write,
                Verdict::New => Absence::New,
                Verdict::Published { id, .. } if *id != skill.id => Absence::Renamed(id.clone()),
                _ => return None,
            };
            Some((skill.id.clone(), absence))
        });
        absent.collect()
    }

    /// How many skills are not published, for whatever reason.
    pub fn left_out(&self) -> usize {
        self.omitted.len() + self.ids(|it| !matches!(it, Verdict::Published { .. })).count()
    }

    /// Says which skills are withheld as new, and how to cover them.
    pub fn new_skills_notice(&self) -> Option<String> {
        let ids = Vec::from_iter(self.new_skills());
        let listed = list(ids.iter().map(|id| format!("`{id}`")), 20);
        (!ids.is_empty()).then(|| {
            format!(
                "withheld as new, since their source restricts skills one by one: {listed}. To \
                 publish one, give it a table, [agents.NAME.skills.ID], or match it in `include`; \
                 to keep it out, say `publish = false` in its table. While an id that is excluded \
                 or restricted names no skill, only an exact id publishes a new one"
            )
        })
    }

    /// The skills that an id or a selector names, whether they are published or not.
    pub fn find(&self, text: &str) -> Result<Vec<&SkillReport>, SelectorError> {
        let named =
            self.skills.iter().filter(|it| it.id == text || it.published_id() == Some(text));
        let named = Vec::from_iter(named);
        if !named.is_empty() || Selector::is_plain_id(text) {
            return Ok(named);
        }
        let selector: Selector = text.parse()?;
        let matches = |it: &&SkillReport| {
            selector.matches(&Candidate::new(&it.id, &it.tags, it.route.as_ref()))
        };
        Ok(self.skills.iter().filter(matches).collect())
    }

    /// Writes the warnings, and what was left out unasked, to the log.
    pub fn log(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning:?}"));
        for address in &self.stated_addresses {
            tracing::info!("calls go to {address}, as the document says; `base_url` changes that");
        }
        self.omitted.iter().for_each(|(id, why)| tracing::info!("left out {id:?}: {why:?}"));
        self.withheld().for_each(|id| tracing::info!("left out {id:?}: it has effects"));
    }

    fn ids(&self, wanted: fn(&Verdict) -> bool) -> impl Iterator<Item = &str> {
        self.skills.iter().filter(move |it| wanted(&it.verdict)).map(|it| it.id.as_str())
    }
}

impl SkillReport {
    /// Who may call the skill, if it is published.
    pub fn policy(&self) -> Option<&Policy> {
        match &self.verdict {
            Verdict::Published { policy, .. } => Some(policy),
            _ => None,
        }
    }

    /// The id that callers use, if the skill is published.
    pub fn published_id(&self) -> Option<&str> {
        match &self.verdict {
            Verdict::Published { id, .. } => Some(id),
            _ => None,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Published { id, .. } => write!(f, "it is published as `{id}`"),
            Self::Write => f.write_str("it has effects"),
            Self::New => f.write_str("it is new, and no setting covers it"),
            Self::NotIncluded => f.write_str("nothing in `include` matches it"),
            Self::Excluded(entry) => write!(f, "`exclude` has `{entry}`"),
            Self::Unpublished(key) => write!(f, "the table of `{key}` has `publish = false`"),
            Self::Unset { table, path } => {
                write!(f, "the table of `{table}` sets `{path}`, which it does not take")
            }
            Self::Failed => f.write_str("its settings cannot be applied, or its id is taken"),
        }
    }
}
