//! The words in which APIs commonly say how a job is doing.

use serde_json::Value;

/// Any other word that ends in "ing" counts too.
const RUNNING: [&str; 19] = [
    "accepted",
    "deferred",
    "delayed",
    "enqueued",
    "inprogress",
    "inqueue",
    "notready",
    "notstarted",
    "paused",
    "planned",
    "progress",
    "queued",
    "received",
    "requested",
    "retry",
    "scheduled",
    "started",
    "submitted",
    "suspended",
];
const FAILED: [&str; 13] = [
    "aborted",
    "canceled",
    "cancelled",
    "error",
    "errored",
    "expired",
    "fail",
    "failed",
    "failure",
    "rejected",
    "revoked",
    "timedout",
    "timeout",
];
const DONE: [&str; 8] =
    ["available", "complete", "completed", "done", "finished", "ready", "succeeded", "successful"];
/// An envelope says these of the request, around the job's own status.
const ENVELOPE_OK: [&str; 2] = ["ok", "success"];

/// A field with a word is one of the first two, alone or after one of the third.
const FIELDS: [&str; 3] = ["status", "state", "phase"];
const FLAGS: [&str; 7] =
    ["done", "ready", "finished", "complete", "completed", "isdone", "iscomplete"];
const JOB_OBJECTS: [&str; 14] = [
    "job",
    "task",
    "operation",
    "run",
    "execution",
    "export",
    "import",
    "processing",
    "provisioning",
    "runtime",
    "data",
    "attributes",
    "properties",
    "metadata",
];
const MAX_DEPTH: usize = 3;

#[derive(Clone, PartialEq)]
pub(super) enum StatusWord {
    Running,
    Failed,
    Done,
    /// A word that may be a job's status, or that of its result.
    Unknown(String),
    Nothing,
}

/// What `body` says. Of several words, the outermost that is known counts.
pub(super) fn read(body: &Value) -> StatusWord {
    if let Some(text) = body.as_str() {
        let said = Some(text).filter(|it| it.len() < 20).map_or(StatusWord::Nothing, classify);
        return if matches!(said, StatusWord::Unknown(_)) { StatusWord::Nothing } else { said };
    }
    let (mut objects, mut weak) = (vec![body], StatusWord::Nothing);
    for _ in 0..MAX_DEPTH {
        let members = objects.iter().flat_map(|it| it.as_object()).flatten();
        let members = Vec::from_iter(members.map(|(name, value)| (folded(name), value)));
        let has_error = members.iter().any(|(name, value)| name == "error" && value.is_object());
        let words =
            members.iter().filter(|(name, _)| is_field(name)).filter_map(|it| it.1.as_str());
        let flags = members.iter().filter(|(name, _)| FLAGS.contains(&&**name));
        let flags = flags.filter_map(|(_, value)| value.as_bool()).map(|is_done| match is_done {
            true if has_error => StatusWord::Failed,
            true => StatusWord::Done,
            false => StatusWord::Running,
        });
        for word in words {
            match classify(word) {
                _ if ENVELOPE_OK.contains(&&*folded(word)) && weak == StatusWord::Nothing => {
                    weak = StatusWord::Done
                }
                _ if ENVELOPE_OK.contains(&&*folded(word)) => {}
                unknown @ StatusWord::Unknown(_) => weak = unknown,
                known => return known,
            }
        }
        if let Some(flagged) = { flags }.next() {
            return flagged;
        }
        let holders =
            members.iter().filter(|(name, _)| is_field(name) || JOB_OBJECTS.contains(&&**name));
        objects = holders.map(|(_, value)| *value).collect();
    }
    weak
}

fn is_field(name: &str) -> bool {
    let mut starts = FIELDS.iter().filter_map(|field| name.strip_suffix(field));
    starts.any(|start| start.is_empty() || JOB_OBJECTS.contains(&start))
}

fn classify(text: &str) -> StatusWord {
    // As in `JOB_STATE_RUNNING`.
    let (whole, last) = (folded(text), folded(text.rsplit('_').next().unwrap_or_default()));
    let is_among = |words: &[&str], word: &str| words.contains(&word);
    let known = [&whole, &last].into_iter().find_map(|word| match word {
        _ if is_among(&RUNNING, word) || word.ends_with("ing") => Some(StatusWord::Running),
        _ if is_among(&FAILED, word) => Some(StatusWord::Failed),
        _ if is_among(&DONE, word) => Some(StatusWord::Done),
        _ => None,
    });
    known.unwrap_or_else(|| StatusWord::Unknown(duta_types::clip(text, 60)))
}

/// In lower case, and as one word.
pub(super) fn folded(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_that_runs_or_has_failed_is_known_in_each_usual_spelling() {
        let running = [
            json!({ "task_status": "PENDING" }),
            json!({ "state": "PROGRESS" }),
            json!({ "Status": "In Progress" }),
            json!({ "status": "validating" }),
            json!({ "state": "JOB_STATE_QUEUED" }),
            json!({ "job": { "status": "running" } }),
            json!({ "status": "success", "data": { "attributes": { "status": "running" } } }),
            json!({ "status": { "state": "RUNNING" } }),
            json!({ "status": "ok", "state": "running" }),
            json!({ "ready": false }),
            json!("RUNNING\n"),
        ];
        let failed = [
            json!({ "status": "expired" }),
            json!({ "task_status": "FAILURE", "ready": true }),
            json!({ "done": true, "error": { "code": 3 } }),
        ];
        let done = [
            json!({ "status": "SUCCESS" }),
            json!({ "status": "completed", "data": { "status": "pending" } }),
            json!({ "done": true, "response": {} }),
        ];
        let nothing = [json!({ "payment_status": "pending" }), json!([1]), json!("a,b\n1,2")];
        for (bodies, said) in [
            (&running[..], StatusWord::Running),
            (&failed, StatusWord::Failed),
            (&done, StatusWord::Done),
            (&nothing, StatusWord::Nothing),
        ] {
            bodies.iter().for_each(|body| assert!(read(body) == said, "{body}"));
        }
        assert!(read(&json!({ "status": "active" })) == StatusWord::Unknown("active".to_owned()));
    }
}
