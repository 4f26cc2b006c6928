//! Real OpenAPI documents, where `scripts/bench` has had them installed.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::Bench;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Document {
    Gitea,
    Github,
    Stripe,
    Jira,
    Slack,
    /// Microsoft Graph, which has 11,422 operations and no labelled requests.
    #[value(skip)]
    Graph,
}

impl Document {
    /// Search was never tuned on these.
    pub(crate) const HELD_OUT: [Self; 3] = [Self::Stripe, Self::Jira, Self::Slack];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Gitea => "gitea",
            Self::Github => "github",
            Self::Stripe => "stripe",
            Self::Jira => "jira",
            Self::Slack => "slack",
            Self::Graph => "graph",
        }
    }

    pub(crate) fn path(self) -> anyhow::Result<PathBuf> {
        let directory = if self == Self::Gitea { "bench" } else { "interop/documents" };
        let path = format!("target/{directory}/{}.json", self.name());
        std::fs::canonicalize(&path).with_context(|| format!("{path} is not installed"))
    }

    /// The file of its labelled requests.
    pub(crate) fn requests(self) -> PathBuf {
        format!("testing/bench/requests/{}.json", self.name()).into()
    }
}

impl Bench {
    /// Where the mock API stands in for the document's own server.
    pub(crate) fn base_url(&self, document: Document) -> String {
        format!("http://{}/{}", self.mocks.address, document.name())
    }

    /// The configuration of an agent `api` with every operation. It ends in the source's table.
    pub(crate) fn agent_of(&self, document: Document) -> anyhow::Result<String> {
        let (path, url) = (json!(document.path()?), self.base_url(document));
        Ok(format!(
            "[[agents.api.sources]]\nopenapi = {path}\nbase_url = '{url}'\nallow_writes = true\n"
        ))
    }
}

pub(crate) fn read_json(path: &Path) -> anyhow::Result<Value> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
