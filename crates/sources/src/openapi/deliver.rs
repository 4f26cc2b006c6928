//! From an API's reply to a task's artifact: at once, or in chunks as a stream arrives.

use duta_engine::{Failure, Outcome};
use duta_openapi::{ApiReply, ReplyContent, ReplyEvent, ReplyEvents, ReplyFile};
use duta_skills::{Filtered, UnreadableReply, result};
use duta_types::{Json, Metadata, Part, clip};
use serde_json::{Value, json};

use super::call::ApiCall;
use super::request::logged;

/// A larger file is not repeated as text or data.
const REPEATED_BYTES: usize = 1 << 20;
/// The data with which many APIs end a stream.
const END_MARK: &str = "[DONE]";
const CUT: &str = "it was cut in the middle of a JSON object";

/// What a caller must know before it reads a result, such as that it is only a page.
#[derive(Default)]
pub(super) struct ResultNotice {
    pub(super) text: String,
    /// The same notice in a form that a program can read.
    pub(super) metadata: Metadata,
}

impl ApiCall<'_> {
    pub(super) async fn deliver(
        &self,
        reply: ApiReply,
        notice: ResultNotice,
    ) -> Result<Outcome, Failure> {
        let ApiReply { status, headers, content, .. } = reply;
        let ResultNotice { text: notice, mut metadata } = notice;
        let Filtered { content, note: mut lines, .. } =
            self.filtered(content).map_err(|unreadable| match status.as_u16() {
                202 => Failure::new(format!("{} {notice}", unreadable.reason(&self.skill.id))),
                _ => unreadable.failure(&self.skill.id, self.is_read_only),
            })?;
        if !headers.is_empty() {
            lines += &self.filter.links(&format!("\n\nHeaders:\n{headers}"));
            let shown = headers.iter().map(|(name, value)| (name, self.filter.links(value)));
            let http = json!({ "status": status.as_u16(), "headers": Value::from_iter(shown) });
            metadata.insert("http".to_owned(), http.into());
        }
        let is_text = matches!(content, ReplyContent::Text(_));
        let (text, others) = match content {
            ReplyContent::Events(events) => {
                return Box::pin(self.stream(events, &notice, lines + self.footer, metadata)).await;
            }
            ReplyContent::Empty if !notice.is_empty() => (String::new(), Vec::new()),
            ReplyContent::Empty => {
                let text = match (status.as_u16(), headers.get("location")) {
                    (304, _) => {
                        "Not modified: the version that you have is still current.".to_owned()
                    }
                    (_, Some(place)) => format!("Done. The result is at {place}"),
                    (_, None) => "Done. The API's reply was empty.".to_owned(),
                };
                (text, Vec::new())
            }
            content => parts(content, self.turn.task_id()),
        };
        let start = if notice.is_empty() || text.is_empty() { notice } else { notice + "\n\n" };
        // With no data or file part, a program has only the text, which must stay as it came.
        let texts = match is_text {
            true => vec![start, text + self.footer, lines],
            false if start.is_empty() => vec![text + &lines + self.footer],
            false => vec![[&*start, &text, &lines, self.footer].concat()],
        };
        let mut parts =
            Vec::from_iter(texts.into_iter().filter(|it| !it.is_empty()).map(Part::text));
        parts.extend(others);
        parts.first_mut().into_iter().for_each(|first| first.metadata.append(&mut metadata));
        Ok(Outcome::result(parts))
    }

    /// What a caller may see of `content`. Events are filtered later, as they arrive.
    fn filtered(&self, content: ReplyContent) -> Result<Filtered<ReplyContent>, UnreadableReply> {
        Ok(match content {
            ReplyContent::Json(json) => self.filter.json(json)?.map(ReplyContent::Json),
            ReplyContent::Text(text) => self.filter.text(text)?.map(ReplyContent::Text),
            ReplyContent::File(file) if self.filter.hides() && !file.bytes.is_empty() => {
                let text = str::from_utf8(&file.bytes).map_err(|_| UnreadableReply)?;
                let text = self.filter.hiding_only().text(text.to_owned())?.content;
                let shown = self.filter.links(&text);
                let readable = Json::parse(&shown)
                    .map_or_else(|_| ReplyContent::Text(shown.to_string()), ReplyContent::Json);
                let readable = Some(Box::new(readable));
                ReplyContent::File(ReplyFile { bytes: text.into(), readable, ..file }).into()
            }
            ReplyContent::File(mut file) => {
                if let Some(readable) = file.readable.take() {
                    let filter = self.filter.links_only();
                    file.readable = Some(Box::new(match *readable {
                        ReplyContent::Json(json) => ReplyContent::Json(filter.json(json)?.content),
                        ReplyContent::Text(text) => ReplyContent::Text(filter.text(text)?.content),
                        other => other,
                    }));
                }
                ReplyContent::File(file).into()
            }
            other => other.into(),
        })
    }

    /// What a caller may see of the `data` of an event. An error's data is no part of the result.
    fn filtered_event(&self, data: String, is_error: bool) -> Result<Filtered<String>, Failure> {
        if data.trim() == END_MARK {
            return Ok(data.into());
        } else if is_error && self.filter.prunes() {
            return Ok((self.filter.quote_or_excuse(data.trim_end()) + "\n").into());
        }
        self.filter.text(data).map_err(|unreadable| {
            let effect = match self.is_read_only {
                true => "",
                false => {
                    " The API had accepted the call, so check what it did before you send it again."
                }
            };
            Failure::new(unreadable.reason(&self.skill.id) + effect).in_doubt(true)
        })
    }

    /// Each event is a chunk. The engine keeps those that came before a failure or a timeout.
    async fn stream(
        &self,
        mut events: ReplyEvents,
        notice: &str,
        end: String,
        metadata: Metadata,
    ) -> Result<Outcome, Failure> {
        let (id, mut artifact) = (&self.skill.id, self.turn.stream("result"));
        if !notice.is_empty() {
            artifact.write(format!("{notice}\n\n")).await;
        }
        let (mut is_empty, mut last_error) = (true, None);
        let mut whole = Filtered::from(());
        while let Some(event) = events.next().await {
            let ReplyEvent { name, id: event_id, data } = event.map_err(|error| {
                let error = logged(self.operation(), error);
                Failure::new(format!("`{id}` is incomplete: {error}.")).in_doubt(true)
            })?;
            let is_error = error_in(name.as_deref(), data.trim(), None).is_some_and(|it| it != CUT);
            let data = whole.absorb(self.filtered_event(data, is_error)?);
            last_error = match is_error {
                true => error_in(name.as_deref(), data.trim(), None)
                    .or_else(|| Some(clip(data.trim(), 2000))),
                false => error_in(name.as_deref(), data.trim(), last_error),
            };
            let mut part =
                Part::text(name.iter().fold(data, |data, name| format!("{name}: {data}")));
            for (key, value) in [("event", name), ("id", event_id)] {
                part.metadata.extend(value.map(|value| (key.to_owned(), json!(value).into())));
            }
            artifact.write(part).await;
            is_empty = false;
        }
        if let Some(error) = last_error {
            let reason = format!("`{id}` failed: the API's stream ended with an error: {error}");
            return Err(Failure::new(reason).in_doubt(true));
        }
        let mut last = Part::text(if is_empty {
            format!("The API's stream had no events.{end}")
        } else {
            whole.note + &end
        });
        last.metadata = metadata;
        artifact.finish([last]).await;
        Ok(Outcome::completed())
    }
}

/// The error that a stream has ended with, if it ends with the event of this `name` and `data`.
fn error_in(name: Option<&str>, data: &str, before: Option<String>) -> Option<String> {
    let is_error = |data: &str| {
        let json = data.starts_with(r#"{"error""#).then(|| data.parse::<Value>().ok()).flatten();
        json.is_some_and(|json| {
            json["error"].is_object() || json["error"].as_str().is_some_and(|it| !it.is_empty())
        })
    };
    match (name, data) {
        (Some("error"), _) => Some(clip(data, 2000)),
        (Some("done" | "end" | "close"), _) | (_, "" | END_MARK) => before,
        _ => match data.lines().last()? {
            line if line.starts_with("{\"") && !line.ends_with('}') => Some(CUT.to_owned()),
            line => is_error(line).then(|| clip(line, 2000)),
        },
    }
}

/// The text that comes first, and the parts that follow it.
fn parts(content: ReplyContent, task: &str) -> (String, Vec<Part>) {
    match content {
        ReplyContent::Text(text) => (text, Vec::new()),
        ReplyContent::Json(json) => (result::readable(&json, task), vec![result::data(json)]),
        ReplyContent::File(ReplyFile { bytes, media_type, name, readable }) => {
            let readable = readable.filter(|_| (1..=REPEATED_BYTES).contains(&bytes.len()));
            let file = Part::raw(bytes)
                .with_media_type(media_type)
                .with_filename(name.unwrap_or_default());
            let (text, mut parts) = readable
                .map_or_else(|| (result::about_file(&file), Vec::new()), |it| parts(*it, task));
            parts.push(file);
            (text, parts)
        }
        ReplyContent::Empty | ReplyContent::Events(_) => (String::new(), Vec::new()),
    }
}
