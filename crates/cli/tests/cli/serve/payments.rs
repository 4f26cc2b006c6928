//! x402 on a local chain with the makers' facilitator, and AP2.

mod buying;
pub(super) mod chain;
mod evidence;
mod jobs;
pub(super) mod mandates;
mod mishaps;
mod selling;

use serde_json::Value;

use crate::call::shell::Shell;

/// How often the work has started.
fn runs(shell: &Shell) -> usize {
    std::fs::read_to_string(shell.path("work/runs")).unwrap_or_default().lines().count()
}

/// A command that counts its runs, waits while there is a file `hold`, fails on the word `fail`, dies on
/// `die`, and
/// otherwise gives its input back.
fn work(shell: &Shell) -> String {
    let script = format!(
        "cd '{}'; echo >>runs; while [ -e hold ]; do sleep 0.05; done; input=$(cat); \
         case $input in *fail*) echo secret; exit 1;; *die*) kill -9 $$;; esac; printf %s \"$input\"",
        shell.path("work").display()
    );
    format!("exec = ['/bin/sh', '{}']", shell.write("work/work.sh", script).display())
}

/// The book of payments, the oldest first.
async fn book(shell: &Shell, flags: &str) -> Vec<Value> {
    let lines = shell.text(&format!("payment list -o json {flags}")).await;
    lines.lines().rev().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn states(shell: &Shell) -> Vec<String> {
    book(shell, "").await.iter().map(|it| it["state"].as_str().unwrap().to_owned()).collect()
}
