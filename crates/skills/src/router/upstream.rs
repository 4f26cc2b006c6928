//! Shares one agent between its own skills and an upstream, which gets every other message.
//!
//! Nothing more is stored to say whose a task is. A task that has reached the upstream has a bookmark,
//! and a task that waits in one of the skills has a memo. A task with neither has started nothing, so
//! its message decides.

use duta_engine::ext::*;
use duta_engine::{AnyAgent, Incoming, Profile};
use duta_types::Part;

use super::choose::{stated_skill, users_parts};
use super::{Skills, scan};
use crate::key_value;

impl Skills {
    /// The upstream, if there is one and the message is for it.
    pub(super) fn upstream_for(&self, incoming: &Incoming<'_>) -> Option<&AnyAgent> {
        let is_own = || incoming.memo().is_some() || self.is_called_by(incoming);
        self.upstream.as_ref().filter(|_| incoming.bookmark().is_some() || !is_own())
    }

    fn is_called_by(&self, incoming: &Incoming<'_>) -> bool {
        match stated_skill(incoming) {
            Some(id) => self.by_id(&id).is_some(),
            None => users_parts(incoming.message()).into_iter().any(|part| self.is_call(part)),
        }
    }

    /// A call in the middle of a text does not count, because the upstream may well read prose.
    fn is_call(&self, part: &Part) -> bool {
        let text = scan::unfenced(part.as_text().unwrap_or_default());
        let (id, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let has_only_fields = rest.is_empty() || key_value::starts(rest.trim_start());
        (has_only_fields && self.by_id(id).is_some())
            || self.typed_skill(part).is_some()
            || self.envelope(part).is_some()
    }
}

/// Adds to `profile` what the `upstream` offers. The agent's own skill hides one with the same id.
pub(super) fn add_to_card(profile: &mut Profile, upstream: Profile) {
    profile.checks_modes = upstream.checks_modes;
    add_new(&mut profile.skills, upstream.skills, |skill| &skill.card.id);
    add_new(&mut profile.extensions, upstream.extensions, |extension| &extension.uri);
    add_new(&mut profile.input_modes, upstream.input_modes, |mode| mode);
    add_new(&mut profile.output_modes, upstream.output_modes, |mode| mode);
}

fn add_new<T>(own: &mut Vec<T>, mut more: Vec<T>, name: fn(&T) -> &String) {
    more.retain(|new| own.iter().all(|known| name(known) != name(new)));
    own.append(&mut more);
}
