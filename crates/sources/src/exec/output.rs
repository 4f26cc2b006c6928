//! A command's stdout, as the chunks of one artifact.

use std::io;
use std::time::Duration;

use duta_engine::ArtifactWriter;
use duta_types::{Json, Part};
use encoding_rs::UTF_8;
use tokio::time::{Instant, timeout_at};

use super::process::Process;
use crate::result;

/// How long output is held back, so that a quick command's result is one part and not two.
const HOLD: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 64 << 10;
/// Longer output is not repeated as data.
const MAX_JSON_BYTES: usize = 16 << 20;

pub(super) struct Output<'a> {
    artifact: ArtifactWriter<'a>,
    held: String,
    /// All that was emitted, for as long as it may yet turn out to be a JSON object or array.
    emitted: Option<String>,
}

impl<'a> Output<'a> {
    pub(super) fn new(artifact: ArtifactWriter<'a>) -> Self {
        Self { artifact, held: String::new(), emitted: Some(String::new()) }
    }

    /// Emits `stdout` as it comes, but for what came just before its end.
    pub(super) async fn read(&mut self, stdout: &mut Process) -> io::Result<()> {
        let (mut decoder, mut bytes) =
            (UTF_8.new_decoder_without_bom_handling(), vec![0; CHUNK_BYTES]);
        let mut due = None;
        loop {
            let length = match due {
                None => stdout.read(&mut bytes).await?,
                Some(due_at) => match timeout_at(due_at, stdout.read(&mut bytes)).await {
                    Ok(length) => length?,
                    Err(_) => {
                        self.flush().await;
                        due = None;
                        continue;
                    }
                },
            };
            self.held.reserve(decoder.max_utf8_buffer_length(length).unwrap_or_default());
            let _ = decoder.decode_to_string(&bytes[..length], &mut self.held, length == 0);
            if length == 0 {
                return Ok(());
            }
            if self.held.len() >= CHUNK_BYTES {
                self.flush().await;
            }
            due = due.or_else(|| Some(Instant::now() + HOLD));
        }
    }

    pub(super) async fn flush(&mut self) {
        if !self.held.is_empty() {
            let text = self.take();
            self.artifact.write(text).await;
        }
    }

    pub(super) async fn finish(mut self, footer: &str) {
        let text = self.take() + footer;
        let json = self.emitted.and_then(|whole| Json::parse(&whole).ok());
        let text = Some(text).filter(|text| !text.is_empty()).map(Part::text);
        self.artifact.finish(text.into_iter().chain(json.map(result::data))).await;
    }

    fn take(&mut self) -> String {
        let mut text = std::mem::take(&mut self.held);
        text.shrink_to_fit();
        self.emitted = self.emitted.take().map(|whole| whole + &text).filter(|whole| {
            whole.len() <= MAX_JSON_BYTES
                && matches!(whole.trim_start().bytes().next(), None | Some(b'{' | b'['))
        });
        text
    }
}
