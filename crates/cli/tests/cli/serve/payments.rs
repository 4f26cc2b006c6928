//! x402 on a local chain with the makers' facilitator, and AP2.

mod buying;
mod cancels;
pub(super) mod chain;
mod debts;
mod doubts;
mod erasing;
mod evidence;
mod jobs;
pub(super) mod mandates;
mod mishaps;
mod queues;
mod selling;

use serde_json::Value;

use crate::call::shell::Shell;
use crate::serve::http::until;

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

pub(super) async fn states(shell: &Shell) -> Vec<String> {
    book(shell, "").await.iter().map(|it| it["state"].as_str().unwrap().to_owned()).collect()
}

/// Has the work wait, once it has started.
fn hold(shell: &Shell) {
    shell.write("work/hold", "");
}

fn let_go(shell: &Shell) {
    std::fs::remove_file(shell.path("work/hold")).unwrap();
}

async fn until_run(shell: &Shell, times: usize) {
    until(async || runs(shell) == times).await;
}

/// Decides on the oldest payment that wants a look.
async fn resolve(shell: &Shell, decision: &str) {
    let id = book(shell, "--open").await[0]["id"].take();
    shell.text(&format!("payment resolve {id} {decision}")).await;
}
