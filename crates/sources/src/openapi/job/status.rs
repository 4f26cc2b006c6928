//! What one reply says of a job: by the skill's rules, or else in the words that APIs commonly use.

use std::collections::BTreeMap;

use duta_openapi::{ApiReply, ReplyContent};
use duta_trust::{Expression, ReplyVariables};
use duta_types::{Json, JsonExt, clip};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use super::FollowedJob;
use super::status_words::{self, StatusWord};
use crate::openapi::call::ApiCall;

/// The fields of a 202 that say where to look, [folded](status_words::folded).
const STATUS_URLS: [&str; 10] = [
    "statusurl",
    "statusuri",
    "statuslink",
    "statusquerygeturi",
    "pollurl",
    "pollingurl",
    "monitorurl",
    "joburl",
    "taskurl",
    "operationurl",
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

pub(super) enum JobState {
    Running,
    Done,
    Failed,
    /// It has this status, which is none of the usual words.
    Unclear(String),
}

/// Where the result of a finished job is.
pub(super) enum JobResult {
    /// The reply itself.
    Reply,
    /// A part of it.
    Part(ReplyContent),
    /// What is at this address.
    At(Url),
}

pub(super) struct JobStatus<'a> {
    call: &'a ApiCall<'a>,
    reply: &'a ApiReply,
    /// Null unless it is JSON or text.
    pub(super) body: Value,
    /// Whether a poll was redirected to its result, which is then no status.
    is_result: bool,
    is_first: bool,
    said: StatusWord,
}

impl<'a> JobStatus<'a> {
    /// `job` is `None` for the reply to the call itself.
    pub(super) fn of(
        call: &'a ApiCall<'a>,
        reply: &'a ApiReply,
        job: Option<&FollowedJob>,
    ) -> Self {
        let body = match &reply.content {
            ReplyContent::Json(json) => json.to_tree().unwrap_or_default(),
            ReplyContent::Text(text) => text.as_str().into(),
            _ => Value::Null,
        };
        let said = match status_words::read(&body) {
            StatusWord::Unknown(word)
                if job.is_some_and(|job| job.first_status.as_ref() == Some(&word)) =>
            {
                StatusWord::Running
            }
            said => said,
        };
        // The other redirects may lead to the result too, or only say that the job has moved.
        let leads_to_result = |redirect: http::StatusCode| {
            let has_rule = body.is_object() && call.target.rules.done.is_some();
            matches!(redirect.as_u16(), 302 | 303) || (said == StatusWord::Nothing && !has_rule)
        };
        let is_result =
            job.is_some() && reply.status != 202 && reply.redirect.is_some_and(leads_to_result);
        Self { call, reply, body, said, is_result, is_first: job.is_none() }
    }

    pub(super) fn state(&self) -> JobState {
        let rules = &self.call.target.rules;
        let holds =
            |key, rule: &Option<Expression>| rule.as_ref().is_some_and(|it| self.holds(key, it));
        if self.is_result {
            return JobState::Done;
        } else if holds("failed", &rules.failed) {
            return JobState::Failed;
        } else if holds("done", &rules.done) {
            return JobState::Done;
        }
        match &self.said {
            StatusWord::Failed if !(self.is_first && self.reply.status == 202) => JobState::Failed,
            _ if self.reply.status == 202 || rules.done.is_some() => JobState::Running,
            StatusWord::Running | StatusWord::Failed => JobState::Running,
            StatusWord::Done => JobState::Done,
            // The operator has said where to look, so there is a job.
            _ if self.is_first && rules.url.is_some() => JobState::Running,
            StatusWord::Unknown(word) => JobState::Unclear(word.clone()),
            StatusWord::Nothing => JobState::Done,
        }
    }

    /// Its status, if that is none of the usual words.
    pub(super) fn custom_status(&self) -> Option<&str> {
        match &self.said {
            StatusWord::Unknown(word) => Some(word),
            _ => None,
        }
    }

    /// Where to look for the job, if the first reply says.
    pub(super) fn job_url(&self) -> Option<Url> {
        if let Some(rule) = &self.call.target.rules.url {
            return self.url("url", rule).ok();
        }
        let in_body = || {
            let mut fields = self.body.as_object()?.iter();
            let (_, url) =
                fields.find(|(name, _)| STATUS_URLS.contains(&&*status_words::folded(name)))?;
            // What the API only repeats of the input is the caller's choice, and is not read.
            let is_own = !self.call.input.value.to_string().contains(&url.to_string());
            self.reply.url.join(url.as_str().filter(|url| is_own && !url.is_empty())?).ok()
        };
        self.reply.headers.job_url().cloned().or_else(in_body)
    }

    /// The text of a status update, which is empty if the reply has nothing to tell.
    pub(super) fn progress(&self) -> String {
        let shown = self.call.filter.hides().then(|| {
            let quote = text_of(self.reply).and_then(|text| self.call.filter.quote(text));
            quote.and_then(|text| Json::parse(&text).ok()?.to_tree().ok()).unwrap_or_default()
        });
        let body = shown.as_ref().unwrap_or(&self.body);
        let text = match &self.call.target.rules.progress {
            Some(rule) => {
                self.value_in("progress", rule, body).map(|it| plain(&it)).unwrap_or_default()
            }
            None => {
                let is_plain = |value: &&Value| value.is_string() || value.is_number();
                let field =
                    |name| Some(format!("{name}: {}", plain(body.get(name).filter(is_plain)?)));
                Vec::from_iter(PROGRESS.into_iter().filter_map(field)).join(", ")
            }
        };
        clip(&self.call.filter.links(&text), 500)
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
                let located = self.reply.headers.url("location").filter(|url| {
                    !self.is_first
                        && self.said == StatusWord::Done
                        && url.path() != self.reply.url.path()
                });
                return Ok(url
                    .or(located.cloned())
                    .filter(|url| operation.may_fetch(url))
                    .map_or(JobResult::Reply, JobResult::At));
            }
        };
        Ok(JobResult::Part(
            json.to().map_or_else(|_| ReplyContent::Json(json.clone()), ReplyContent::Text),
        ))
    }

    /// A plain path into the body gives that JSON as it was written, with its numbers exact.
    ///
    /// The rule sees no hidden field, since it could move one to where no path leads.
    fn exact_value(&self, rule: &Expression) -> Result<Json, String> {
        let json = match &self.reply.content {
            ReplyContent::Json(json) => json.clone(),
            _ => Json::from(&self.body),
        };
        let shown = self.call.filter.hiding_only().json(json);
        let json = shown.map_err(|_| "it is not JSON, so fields cannot be hidden in it")?.content;
        let member =
            |json: Json, name: &&str| json.to::<BTreeMap<String, Json>>().ok()?.remove(*name);
        match rule.body_path().and_then(|path| path.iter().try_fold(json.clone(), member)) {
            Some(found) => Ok(found),
            None => {
                self.value_in("result", rule, &json.to_tree().unwrap_or_default()).map(Json::from)
            }
        }
    }

    /// A field that is not there yet is common, so a rule with no answer does not hold.
    fn holds(&self, key: &str, rule: &Expression) -> bool {
        let value = rule.value(&self.facts(self.call.input.value.clone(), &self.body));
        let value = value.inspect_err(|error| tracing::debug!("job.{key} has no answer: {error}"));
        value.is_ok_and(|value| value == true)
    }

    pub(super) fn value(&self, key: &str, rule: &Expression) -> Result<Value, String> {
        self.value_in(key, rule, &self.body)
    }

    fn value_in(&self, key: &str, rule: &Expression, body: &Value) -> Result<Value, String> {
        self.evaluate(key, rule, &self.facts(self.call.input.value.clone(), body))
    }

    /// The caller's text is escaped before the rule sees it, so that it stays one segment.
    fn url(&self, key: &str, rule: &Expression) -> Result<Url, String> {
        let text =
            self.evaluate(key, rule, &self.facts(escaped(&self.call.input.value), &self.body))?;
        let climbs = |text: &&str| {
            let path =
                percent_decode_str(text.split('?').next().unwrap_or_default()).decode_utf8_lossy();
            path.split(['/', '\\']).any(|segment| segment == "..")
        };
        let text = text.as_str().filter(|text| !text.is_empty() && !climbs(text));
        let url = text.and_then(|text| self.call.operation().url_under_base(text));
        url.ok_or_else(|| self.rule_error(key, "it gave no URL or path"))
    }

    fn evaluate(
        &self,
        key: &str,
        rule: &Expression,
        facts: &ReplyVariables,
    ) -> Result<Value, String> {
        rule.value(facts).map_err(|error| self.rule_error(key, &error.to_string()))
    }

    fn rule_error(&self, key: &str, why: &str) -> String {
        tracing::warn!(skill = ?self.call.operation().id, "job.{key} does not fit the API's reply");
        // The cause may quote a value of the reply.
        let why = self.call.filter.quote(why).map(|why| format!(" ({})", clip(&why, 200)));
        format!("the skill's `job.{key}` does not fit the API's reply{}", why.unwrap_or_default())
    }

    fn facts(&self, input: Value, body: &Value) -> ReplyVariables {
        let ApiReply { status, headers, .. } = self.reply;
        ReplyVariables::new(status.as_u16(), headers.to_value(), body.clone(), input)
    }
}

impl ApiCall<'_> {
    /// The start of what a caller may see of a reply's body.
    pub(super) fn excerpt(&self, reply: &ApiReply) -> String {
        match text_of(reply) {
            Some(text) => clip(&self.filter.quote_or_excuse(text), 4000),
            None => format!("the API answered {}", reply.status),
        }
    }
}

fn text_of(reply: &ApiReply) -> Option<&str> {
    match &reply.content {
        ReplyContent::Json(json) => Some(json.as_str()),
        ReplyContent::Text(text) => Some(text),
        _ => None,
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
