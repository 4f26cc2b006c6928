//! The variables that tell a child whose work it does. Programs make file names of them, so no
//! caller may choose what they hold.

use duta_engine::{ANONYMOUS, state_key};

/// The variables for the work of `caller` in `context`.
pub(crate) fn variables(caller: &str, context: &str) -> [(&'static str, String); 3] {
    let context_id = state_key(&[caller, context]);
    // Anonymous callers have one name, and only their contexts tell them apart.
    let caller_id = if caller == ANONYMOUS { context_id.clone() } else { state_key(&[caller]) };
    [
        ("DUTA_CALLER", without_dot_segments(caller)),
        ("DUTA_CALLER_ID", caller_id),
        ("DUTA_CONTEXT_ID", context_id),
    ]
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
            assert_eq!(variables(name, "context")[0].1, given);
        }
    }
}
