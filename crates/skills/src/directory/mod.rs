//! An agent's skills, and what a caller is told of them.
//!
//! `duta_search`, `duta_describe` and the reply to a wrong try all read this one directory, and each
//! shows only the skills that its caller may use.

mod documents;
mod entry;
mod page;
mod unavailable;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use duta_engine::Caller;
use duta_search::{Index, Searchable};

pub(crate) use entry::{brief_fields, example, usage, whole};
pub(crate) use page::Page;
pub(crate) use unavailable::{Absence, refusal};

use crate::built_in;
use crate::definition::SkillDefinition;
use crate::source::CallerCheck;

/// An index of up to this many skills is built in a few tens of milliseconds, and so by whichever
/// call needs it first.
const BUILT_IN_PLACE: usize = 1500;

/// The skills that an agent can run.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    /// The built-in skills, and then the agent's own.
    pub(crate) skills: Vec<SkillDefinition>,
    /// The agent's own skill hides a built-in one with the same id.
    pub(crate) by_id: HashMap<Arc<str>, usize>,
    /// The ids that call nothing, but that a caller may be told about.
    pub(crate) absent: Vec<(String, Absence)>,
    index: OnceLock<Arc<Index>>,
    /// It is set once a thread has been asked to build the index.
    indexing: OnceLock<()>,
}

impl Directory {
    pub(crate) fn add(&mut self, skill: SkillDefinition) {
        self.by_id.insert(skill.id().into(), self.skills.len());
        self.skills.push(skill);
        (self.index, self.indexing) = (OnceLock::new(), OnceLock::new());
    }

    pub(crate) fn get(&self, id: &str) -> Option<&SkillDefinition> {
        self.by_id.get(id).map(|position| &self.skills[*position])
    }

    /// The agent's own skills. A position in the index is a position here.
    pub(crate) fn own(&self) -> &[SkillDefinition] {
        &self.skills[built_in::COUNT..]
    }

    /// The built-in skills that nothing hides.
    pub(crate) fn built_in(&self) -> impl Iterator<Item = &SkillDefinition> {
        let is_hidden = |id: &str| self.by_id.get(id).is_none_or(|at| *at >= built_in::COUNT);
        self.skills[..built_in::COUNT].iter().filter(move |skill| !is_hidden(skill.id()))
    }

    /// Whether `id` calls a built-in skill.
    pub(crate) fn is_built_in(&self, id: &str) -> bool {
        self.built_in().any(|skill| skill.id() == id)
    }

    /// The agent's own skills that `caller` may use.
    fn open_to(&self, caller: &Caller) -> impl Iterator<Item = &SkillDefinition> {
        let is_open = self.openness(caller);
        self.own().iter().enumerate().filter(move |(at, _)| is_open(*at)).map(|(_, skill)| skill)
    }

    /// Tells whether `caller` has the sign-in, the scopes and the credential for the skill at a
    /// position. Rules are not evaluated, since they need an input.
    fn openness(&self, caller: &Caller) -> impl Fn(usize) -> bool {
        // The thousands of skills of one source share one check, which is then made once.
        let last = Cell::new(None::<(&Arc<dyn CallerCheck>, bool)>);
        move |position| {
            let skill = &self.own()[position];
            skill.policy().admits(caller)
                && skill.caller_check.as_ref().is_none_or(|check| {
                    let known = last.get().filter(|(known, _)| Arc::ptr_eq(known, check));
                    let passes = known.map_or_else(|| check.check(caller).is_ok(), |(_, it)| it);
                    last.set(Some((check, passes)));
                    passes
                })
        }
    }

    /// The index, for a caller that cannot wait. A large one that is not there yet is built on
    /// another thread, for the calls to come.
    fn ready_index(self: &Arc<Self>) -> Option<&Index> {
        if self.index.get().is_some() || self.own().len() <= BUILT_IN_PLACE {
            return Some(self.index());
        }
        self.indexing.get_or_init(|| drop(tokio::spawn(Arc::clone(self).indexed())));
        None
    }

    /// Waits until the index is built, without holding up the runtime.
    pub(crate) async fn indexed(self: Arc<Self>) -> Arc<Self> {
        if self.index.get().is_none() {
            let this = Arc::clone(&self);
            // If that thread fails, the index is built where it is next needed.
            _ = tokio::task::spawn_blocking(move || _ = this.index()).await;
        }
        self
    }
}

impl Searchable for Directory {
    fn index(&self) -> &Index {
        let documents = || Vec::from_iter(self.own().iter().map(documents::document));
        self.index.get_or_init(|| Arc::new(Index::new(&documents())))
    }
}
