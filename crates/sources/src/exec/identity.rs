//! The variables that tell a child whose work it does. Programs make file names of them, so no
//! caller may choose what they hold.

use duta_engine::ext::CallerExt;
use duta_engine::{ANONYMOUS, Owner, Turn, state_key};

const SHARED_CONTEXT: &str = "This call has none of the state of earlier ones, since an anonymous \
    caller chose its context's id. To keep state, send no `contextId` at first, and then the one in \
    the reply.";
const OTHER_SCOPES: &str = "This call has none of the state that calls with other scopes left in \
    this context.";

/// The variables for the work of `caller` in `context` of `agent`.
pub(crate) fn variables(caller: &str, context: &str, agent: &str) -> [(&'static str, String); 3] {
    let context_id = state_key(&[caller, context, agent]);
    // Many people go by one shared name, and only their contexts tell them apart.
    let is_shared = caller == ANONYMOUS || Owner::from_stored(caller).is_shared();
    let caller_id = if is_shared { context_id.clone() } else { state_key(&[caller]) };
    [
        ("DUTA_CALLER", without_dot_segments(caller)),
        ("DUTA_CALLER_ID", caller_id),
        ("DUTA_CONTEXT_ID", context_id),
    ]
}

/// What to tell the caller if the turn's state is not kept under the context that it named.
pub(crate) fn state_notice(turn: &Turn) -> Option<&'static str> {
    let notice = if turn.caller().is_shared() { SHARED_CONTEXT } else { OTHER_SCOPES };
    (turn.context_id() != turn.message().context_id).then_some(notice)
}

/// Some issuers let users choose their subject, and `a/../../b` would lead out of a folder. Such a
/// segment gets a `%` before it, and so does one that could be taken for the result.
fn without_dot_segments(name: &str) -> String {
    let escaped = name.split('/').map(|segment| match segment.trim_start_matches('%') {
        "." | ".." => format!("%{segment}"),
        _ => segment.to_owned(),
    });
    Vec::from_iter(escaped).join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_s_name_leads_out_of_no_folder_and_stays_its_own() {
        for (name, given) in [
            ("https://id.example/realm#a.b", "https://id.example/realm#a.b"),
            ("https://id.example#/../../x/.", "https://id.example#/%../%../x/%."),
            ("https://id.example#/%../x", "https://id.example#/%%../x"),
        ] {
            assert_eq!(variables(name, "context", "agent")[0].1, given);
        }
    }
}
