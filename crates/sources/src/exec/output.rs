//! A command's stdout, as the chunks of one artifact. Output that is not UTF-8 becomes a file.

use std::io;
use std::time::Duration;

use duta_engine::ArtifactWriter;
use duta_net::Meter;
use duta_skills::{ResultFilter, UnreadableReply, result};
use duta_types::{Json, Part};
use encoding_rs::{DecoderResult, UTF_8};
use serde::de::IgnoredAny;
use tokio::time::{Instant, timeout_at};

use super::process::CommandProcess;

/// How long output is held back, so that a quick command's result is one part and not two.
const HOLD: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 64 << 10;
/// Longer output is not repeated as data, and cannot become a file.
const MAX_KEPT_BYTES: usize = 16 << 20;

pub(super) struct CommandOutput<'a> {
    artifact: ArtifactWriter<'a>,
    filter: &'a ResultFilter,
    /// The text that is yet to be emitted.
    held: String,
    /// All the output, which may yet turn out to be JSON or a file. `None` once it is too long.
    whole: Option<Vec<u8>>,
    is_text: bool,
    has_emitted: bool,
}

impl<'a> CommandOutput<'a> {
    pub(super) fn new(artifact: ArtifactWriter<'a>, filter: &'a ResultFilter) -> Self {
        let whole = Some(Vec::new());
        Self { artifact, filter, held: String::new(), whole, is_text: true, has_emitted: false }
    }

    /// Emits `stdout` as it comes, for as long as it is text, but for what came just before its end.
    pub(super) async fn read(&mut self, stdout: &mut CommandProcess) -> io::Result<()> {
        let (mut decoder, mut buffer) =
            (UTF_8.new_decoder_without_bom_handling(), vec![0; CHUNK_BYTES]);
        let (mut due, mut read, meter) = (None, 0, Meter::current());
        loop {
            let length = match due {
                None => stdout.read(&mut buffer).await?,
                Some(due_at) => match timeout_at(due_at, stdout.read(&mut buffer)).await {
                    Ok(length) => length?,
                    Err(_) => {
                        self.flush().await;
                        due = None;
                        continue;
                    }
                },
            };
            read += length;
            meter.note_bytes(read).await;
            let (bytes, is_end) = (&buffer[..length], length == 0);
            self.whole.take_if(|whole| whole.len() + length > MAX_KEPT_BYTES);
            self.whole.iter_mut().for_each(|whole| whole.extend_from_slice(bytes));
            if self.is_text {
                self.held.reserve(decoder.max_utf8_buffer_length(length).unwrap_or_default());
                let (result, _) =
                    decoder.decode_to_string_without_replacement(bytes, &mut self.held, is_end);
                self.is_text = result == DecoderResult::InputEmpty;
            }
            if !self.is_text && self.whole.is_none() {
                let limit = MAX_KEPT_BYTES >> 20;
                let why = format!("it is not UTF-8, and too large for a file of {limit} MiB");
                return Err(io::Error::other(why));
            }
            if self.filter.hides() && self.whole.is_none() {
                let limit = MAX_KEPT_BYTES >> 20;
                let why =
                    format!("it has more than {limit} MiB, which is too much to hide fields in");
                return Err(io::Error::other(why));
            }
            if is_end {
                return Ok(());
            }
            if self.held.len() >= CHUNK_BYTES {
                self.flush().await;
            }
            due = due.or_else(|| Some(Instant::now() + HOLD));
        }
    }

    /// Emits the rest of the output of a command that has failed.
    pub(super) async fn abandon(mut self) {
        if !self.is_text {
            return drop(self.finish("", "").await);
        }
        self.held = self.filter.quote(&self.held).unwrap_or_default();
        self.emit().await;
    }

    pub(super) async fn finish(mut self, task: &str, footer: &str) -> Result<(), UnreadableReply> {
        let (is_filtered, mut note) = (self.awaits_filter(), String::new());
        let mut whole = self.whole.unwrap_or_default();
        if is_filtered && self.is_text {
            let shown = self.filter.text(self.held)?;
            (whole, note) = (shown.content.clone().into_bytes(), shown.note);
            self.held = shown.content;
        } else if self.filter.hides() {
            return Err(UnreadableReply);
        }
        let parts = if self.is_text {
            let is_long = whole.len() > result::TEXT_BYTES;
            let is_json = whole.trim_ascii_start().first().is_some_and(|it| b"{[".contains(it));
            let json = is_json.then(|| Json::parse(str::from_utf8(&whole).ok()?).ok()).flatten();
            if let Some(json) = json.as_ref().filter(|_| is_long && !self.has_emitted) {
                self.held = result::readable(json, task);
            }
            let mut text = self.held + &note + footer;
            text.shrink_to_fit();
            let text = Some(text).filter(|text| !text.is_empty());
            [text.map(Part::text), json.map(result::data)]
        } else {
            let (gap, size) = (if self.has_emitted { "…\n\n" } else { "" }, whole.len());
            let text = format!(
                "{gap}The output is not UTF-8 text. The attached file has all {size} bytes.{footer}"
            );
            let file = Part::raw(whole).with_media_type("application/octet-stream");
            [Some(Part::text(text)), Some(file)]
        };
        self.artifact.finish(parts.into_iter().flatten()).await;
        Ok(())
    }

    /// Whether the output is held to its end, since fields can only be left out of whole JSON.
    fn awaits_filter(&self) -> bool {
        let may_be_json = |whole: &Vec<u8>| {
            whole.trim_ascii_start().first().is_none_or(|byte| b"{[".contains(byte))
        };
        self.filter.hides()
            || (self.filter.prunes() && self.whole.as_ref().is_some_and(may_be_json))
    }

    /// Whether the output is held since it may be one long JSON value, whose text is then shortened.
    /// A short value is emitted once it is complete, so that JSON Lines flow.
    fn may_be_long_json(&self) -> bool {
        self.whole.as_ref().filter(|_| !self.has_emitted).is_some_and(|whole| {
            let start = whole[..whole.len().min(result::TEXT_BYTES)].trim_ascii_start();
            start.first().is_some_and(|byte| b"{[".contains(byte))
                && serde_json::from_slice::<IgnoredAny>(start).is_err_and(|error| error.is_eof())
        })
    }

    async fn flush(&mut self) {
        if !self.awaits_filter() && !self.may_be_long_json() {
            self.emit().await;
        }
    }

    async fn emit(&mut self) {
        if self.is_text && !self.held.is_empty() {
            let mut text = std::mem::take(&mut self.held);
            text.shrink_to_fit();
            self.has_emitted = true;
            self.artifact.write(text).await;
        }
    }
}
