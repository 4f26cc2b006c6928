//! `duta check`, on real agents. Each check's broken mock is with the checker's own crate.

mod others;
mod output;
mod own;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::call::shell::Shell;

struct Checked {
    code: i32,
    report: Value,
}

impl Checked {
    async fn of(shell: &Shell, line: &str) -> Self {
        let ran = shell.run(&format!("check {line} -o json")).await;
        let report = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        Self { code: ran.code, report }
    }

    fn with(&self, status: &str) -> impl Iterator<Item = &Value> {
        self.report["checks"].as_array().unwrap().iter().filter(move |it| it["status"] == status)
    }

    fn ids(&self, status: &str) -> BTreeSet<String> {
        self.with(status).map(|it| it["id"].as_str().unwrap().to_owned()).collect()
    }
}
