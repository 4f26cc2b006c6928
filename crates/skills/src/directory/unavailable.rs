//! Says why a name calls nothing for this caller, as far as the caller may know.

use duta_engine::Caller;

use super::{Directory, entry};
use crate::definition::SkillDefinition;

/// Why an id that a source has calls nothing. A skill that the operator has excluded has no such
/// record, and so is as unknown as one that never existed.
#[derive(Clone)]
pub(crate) enum Absence {
    /// It has effects, and nothing publishes it.
    Write,
    /// It is new in a source that is restricted one by one.
    New,
    /// It is published under this id.
    Renamed(String),
}

impl Directory {
    /// The reply to a call of `name`, which is no skill's id, if there is more to say than that.
    pub(crate) fn explain(&self, name: &str, caller: &Caller) -> Option<String> {
        let is_same = |id: &str| id.eq_ignore_ascii_case(name);
        let instead = |skill: &SkillDefinition, why: &str| {
            let (id, usage) =
                (skill.id(), refusal(skill, caller).is_none().then(|| entry::usage(skill))?);
            Some(format!("There is no skill `{name}`. {why} `{id}`. Nothing was run.\n\n{usage}"))
        };
        let mut skills = self.built_in().chain(self.own()).filter(|skill| is_same(skill.id()));
        if let Some(reply) = skills.find_map(|it| instead(it, "Ids keep their case, so write")) {
            return Some(reply);
        }
        let (id, absence) = self.absent.iter().find(|(id, _)| is_same(id))?;
        let why = match absence {
            Absence::Renamed(id) => return instead(self.get(id)?, "It is published as"),
            Absence::Write => "it has effects, and the operator has not published it",
            Absence::New => "it is new, and the operator has not published it yet",
        };
        // A caller who may use nothing of the agent learns nothing of its sources.
        self.open_to(caller).next()?;
        Some(format!("`{id}` is withheld: {why}. Nothing was run, and trying again will not help."))
    }
}

/// Why `caller` may not use `skill`, as a clause, if it may not.
pub(crate) fn refusal(skill: &SkillDefinition, caller: &Caller) -> Option<String> {
    let policy = skill.policy();
    if caller.is_anonymous() && !policy.is_public() {
        return Some("it needs a caller who has signed in".to_owned());
    }
    match policy.required_scopes().iter().find(|scope| !caller.has_scope(scope)) {
        Some(scope) => Some(format!("it needs the scope {scope:?}, which your credential lacks")),
        None => skill.caller_check.as_ref()?.check(caller).err(),
    }
}
