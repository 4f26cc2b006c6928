//! A child's stderr: it goes to the log, and its end is kept to show why the child failed.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_trust::secrets::Redactor;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

const MAX_LOG_LINE: u64 = 4 << 10;
const LOG_LINES_A_SECOND: u32 = 1000;
/// More is kept than is shown, since the first bytes may be the second half of a secret.
const KEPT_BYTES: usize = 8 << 10;
const SHOWN_BYTES: usize = 2 << 10;

/// The end of what one child has written to stderr. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct StderrTail(Arc<Mutex<VecDeque<u8>>>);

impl fmt::Debug for StderrTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StderrTail").finish_non_exhaustive()
    }
}

impl StderrTail {
    /// Reads `stderr` to its end. Each line is quoted in the log, so that a command which repeats its
    /// input cannot forge lines there.
    pub(crate) async fn follow(self, stderr: ChildStderr) {
        let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
        let (mut since, mut lines) = (Instant::now(), 0);
        while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE).read_until(b'\n', &mut line).await {
            if since.elapsed() >= Duration::from_secs(1) {
                (since, lines) = (Instant::now(), 0);
            }
            lines += 1;
            if lines <= LOG_LINES_A_SECOND {
                tracing::info!("stderr: {:?}", String::from_utf8_lossy(line.trim_ascii_end()));
            } else if lines == LOG_LINES_A_SECOND + 1 {
                tracing::warn!(
                    "stderr has over {LOG_LINES_A_SECOND} lines a second; the rest are dropped"
                );
            }
            self.push(&line);
            line.clear();
            // One read can hold thousands of lines, so reads alone would seldom let other tasks run.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// The last lines without the secrets of `redactor`, under a heading. It is empty if there are none.
    pub(crate) fn show(&self, redactor: &Redactor) -> String {
        let bytes = Vec::from(self.0.lock().clone());
        let text = String::from_utf8_lossy(&bytes);
        let text = redactor.text(text.trim_end());
        // Hiding a secret shortens the text, which must not bring the cut into view.
        let cut = if bytes.len() == KEPT_BYTES { text.len() / 2 } else { 0 };
        let start = text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES).max(cut));
        match (start, &text[start..]) {
            (_, "") => String::new(),
            (0, all) => format!("Its stderr:\n{all}"),
            (_, end) => format!("The end of its stderr:\n…{end}"),
        }
    }

    fn push(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }
}

#[cfg(test)]
mod tests {
    use duta_trust::secrets::Secrets;

    use super::*;

    #[test]
    fn only_the_end_is_shown_and_no_piece_of_a_secret_wherever_that_is_cut() {
        let secret = format!("sk-live-{}", "Zq7".repeat(30));
        let mut secrets = Secrets::default();
        secrets.add(&secret);
        let (redactor, tail) = (secrets.redactor(), StderrTail::default());
        assert_eq!(tail.show(&redactor), "");
        for count in 0..200 {
            tail.push(format!("{secret} {count}\n").as_bytes());
            let shown = tail.show(&redactor);
            assert!(
                shown.ends_with(&format!("[hidden] {count}")) && !shown.contains("q7"),
                "{shown}"
            );
        }
    }
}
