//! Shares one agent between its own skills and an upstream, which gets every other message.
//!
//! Nothing more is stored to say whose a task is. A task that has reached the upstream has a bookmark,
//! and a task that waits in one of the skills has a memo. A task with neither has started nothing, so
//! its message decides.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{AnyAgent, Incoming, Listing, Profile};
use duta_types::Part;

use super::choose::{stated_skill, users_parts};
use super::{Skills, scan};
use crate::built_in;

impl Skills {
    /// Gives `upstream` each message that calls none of the skills. That includes the calls of a
    /// built-in skill, if the upstream has one with that id or the agent has no skill of its own.
    pub(crate) fn set_upstream(&mut self, upstream: AnyAgent) {
        let (theirs, directory) = (upstream.profile().skills, Arc::make_mut(&mut self.directory));
        for skill in built_in::skills() {
            let is_theirs = theirs.iter().any(|it| it.card.id == skill.id());
            if directory.is_built_in(skill.id()) && (is_theirs || directory.own().is_empty()) {
                directory.by_id.remove(skill.id());
                self.by_media_type.remove(&skill.profile.media_type());
            }
        }
        // A search does not know the upstream's skills, so only a full listing shows them.
        self.profile.listing = Listing::Full;
        self.upstream = Some(upstream);
    }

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
        let name = part.as_text().and_then(scan::leading_name);
        name.is_some_and(|id| self.by_id(id).is_some() && !self.directory.is_built_in(id))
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
