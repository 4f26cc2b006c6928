//! What one reply says of a job: by the skill's rules, or else in the words that APIs commonly use.

use std::collections::BTreeMap;

use duta_openapi::{Content, Reply};
use duta_trust::{Expression, ReplyFacts};
use duta_types::{Json, clip};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::openapi::call::Call;

const RUNNING: [&str; 20] = [
    "accepted",
    "enqueued",
    "executing",
    "inprogress",
    "initializing",
    "inqueue",
    "notstarted",
    "pending",
    "processing",
    "provisioning",
    "queued",
    "received",
    "retry",
    "running",
    "scheduled",
    "started",
    "starting",
    "submitted",
    "waiting",
    "working",
];
const FAILED: [&str; 9] = [
    "aborted",
    "canceled",
    "cancelled",
    "error",
    "errored",
    "failed",
    "failure",
    "revoked",
    "timedout",
];
/// The fields that a status update shows.
const PROGRESS: [&str; 9] = [
    "status",
    "state",
    "stage",
    "step",
    "progress",
    "percent",
    "percentComplete",
    "percent_complete",
    "message",
];

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) enum State {
    Running,
    Done,
    Failed,
}

/// What a finished job has come to.
pub(super) enum JobResult {
    /// The reply itself.
    Reply,
    /// A part of it.
    Part(Content),
    /// What is at this address.
    At(Url),
}

pub(super) struct Status<'a> {
    call: &'a Call<'a>,
    reply: &'a Reply,
    /// Null unless it is JSON or text.
    pub(super) body: Value,
    /// Whether a look at the job was redirected to its result, which is then no status.
    is_result: bool,
    is_first: bool,
}

impl<'a> Status<'a> {
    /// `is_look` is false for the reply to the call itself.
    pub(super) fn of(call: &'a Call<'a>, reply: &'a Reply, is_look: bool) -> Self {
        let body = match &reply.content {
            Content::Json(json) => json.tree().unwrap_or_default(),
            Content::Text(text) => text.as_str().into(),
            _ => Value::Null,
        };
        let is_result = is_look && reply.is_from_elsewhere && reply.status != 202;
        Self { call, reply, body, is_result, is_first: !is_look }
    }

    pub(super) fn state(&self) -> State {
        let rules = &self.call.target.rules;
        let word = ["status", "state"].iter().find_map(|name| self.body[name].as_str());
        let word = word.unwrap_or_default().to_lowercase().replace(['_', '-', ' '], "");
        let has_failed = match &rules.failed {
            Some(rule) => self.holds("failed", rule),
            None if self.is_first && self.reply.status == 202 => false,
            None => {
                FAILED.contains(&&*word)
                    || (self.body["done"] == true && self.body["error"].is_object())
            }
        };
        let is_done = || match &rules.done {
            Some(rule) => self.holds("done", rule),
            // A first reply with no status is a job's if the operator has said where to look.
            None if self.is_first && word.is_empty() && rules.url.is_some() => {
                self.body["done"] == true
            }
            None => {
                self.reply.status != 202 && !RUNNING.contains(&&*word) && self.body["done"] != false
            }
        };
        match () {
            () if self.is_result => State::Done,
            () if has_failed => State::Failed,
            () if is_done() => State::Done,
            () => State::Running,
        }
    }

    /// Where to look for the job, if the first reply says.
    pub(super) fn job_url(&self) -> Option<Url> {
        match &self.call.target.rules.url {
            Some(rule) => self.url("url", rule).ok(),
            None => self.reply.headers.job_url().cloned(),
        }
    }

    /// The text of a status update, which is empty if the reply has nothing to tell.
    pub(super) fn progress(&self) -> String {
        let text = match &self.call.target.rules.progress {
            Some(rule) => self.value("progress", rule).map(|it| plain(&it)).unwrap_or_default(),
            None => {
                let is_plain = |value: &&Value| value.is_string() || value.is_number();
                let field = |name| {
                    Some(format!("{name}: {}", plain(self.body.get(name).filter(is_plain)?)))
                };
                Vec::from_iter(PROGRESS.into_iter().filter_map(field)).join(", ")
            }
        };
        clip(&text, 500)
    }

    /// The result of a job that is done. `announced` is where its first reply said that would be.
    pub(super) fn result(&self, announced: Option<&str>) -> Result<JobResult, String> {
        let (rules, operation) = (&self.call.target.rules, self.call.operation());
        let json = match (&rules.result, &rules.result_url) {
            _ if self.is_result => return Ok(JobResult::Reply),
            (Some(rule), _) => self.exact_value(rule)?,
            (None, Some(rule)) => return self.url("result_url", rule).map(JobResult::At),
            (None, None) => {
                let named = self.body["resourceLocation"].as_str().filter(|_| !self.is_first);
                let url = named.or(announced).and_then(|url| operation.absolute_url(url));
                return Ok(url
                    .filter(|url| operation.may_fetch(url))
                    .map_or(JobResult::Reply, JobResult::At));
            }
        };
        Ok(JobResult::Part(json.to().map_or_else(|_| Content::Json(json.clone()), Content::Text)))
    }

    /// A plain path into the body gives that JSON as it was written, with its numbers exact.
    fn exact_value(&self, rule: &Expression) -> Result<Json, String> {
        let member =
            |json: Json, name: &&str| json.to::<BTreeMap<String, Json>>().ok()?.remove(*name);
        if let (Content::Json(json), Some(path)) = (&self.reply.content, rule.body_path())
            && let Some(found) = path.iter().try_fold(json.clone(), member)
        {
            return Ok(found);
        }
        self.value("result", rule).map(Json::from)
    }

    /// A field that is not there yet is common, so a rule with no answer does not hold.
    fn holds(&self, key: &str, rule: &Expression) -> bool {
        let value = rule.value(&self.facts(self.call.input.value.clone()));
        let value = value.inspect_err(|error| tracing::debug!("job.{key} has no answer: {error}"));
        value.is_ok_and(|value| value == true)
    }

    pub(super) fn value(&self, key: &str, rule: &Expression) -> Result<Value, String> {
        self.evaluate(key, rule, self.call.input.value.clone())
    }

    /// The caller's text is escaped before the rule sees it, so that it stays one segment.
    fn url(&self, key: &str, rule: &Expression) -> Result<Url, String> {
        let text = self.evaluate(key, rule, escaped(&self.call.input.value))?;
        let climbs = |text: &&str| {
            let path =
                percent_decode_str(text.split('?').next().unwrap_or_default()).decode_utf8_lossy();
            path.split(['/', '\\']).any(|segment| segment == "..")
        };
        let text = text.as_str().filter(|text| !text.is_empty() && !climbs(text));
        let url = text.and_then(|text| self.call.operation().url_under_base(text));
        url.ok_or_else(|| self.fault(key, "it gave no URL or path"))
    }

    fn evaluate(&self, key: &str, rule: &Expression, input: Value) -> Result<Value, String> {
        rule.value(&self.facts(input)).map_err(|error| self.fault(key, &error.to_string()))
    }

    fn fault(&self, key: &str, why: &str) -> String {
        tracing::warn!(skill = ?self.call.operation().id, "job.{key} does not fit the API's reply");
        format!("the skill's `job.{key}` does not fit the API's reply ({})", clip(why, 200))
    }

    fn facts(&self, input: Value) -> ReplyFacts {
        let Reply { status, headers, .. } = self.reply;
        ReplyFacts::new(status.as_u16(), headers.to_value(), self.body.clone(), input)
    }
}

/// The start of a reply's body.
pub(super) fn excerpt(reply: &Reply) -> String {
    match &reply.content {
        Content::Json(json) => clip(json.as_str(), 4000),
        Content::Text(text) => clip(text, 4000),
        _ => format!("the API answered {}", reply.status),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn escaped(value: &Value) -> Value {
    match value {
        Value::String(text) => utf8_percent_encode(text, ESCAPED).to_string().into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), escaped(it))).collect()
        }
        other => other.clone(),
    }
}
