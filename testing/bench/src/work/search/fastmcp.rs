//! FastMCP's replies to the labelled requests.

use std::process::{Command, Stdio};

use anyhow::ensure;
use serde_json::{Value, from_value};

use super::tally::Reply;
use crate::Bench;
use crate::document::Document;
use crate::peer::FASTMCP_PYTHON;

/// The replies of its default search, and those of one that gives ten results.
pub(super) fn ask(bench: &Bench, document: Document) -> anyhow::Result<[Vec<Reply>; 2]> {
    let mut command = Command::new(FASTMCP_PYTHON);
    command.arg("testing/interop/fastmcp/search.py").arg(document.path()?);
    command.arg(bench.base_url(document)).arg(document.requests());
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "FastMCP could not search {}", document.name());

    let read = |mut reply: Value| {
        let skills = from_value(reply["skills"].take())?;
        anyhow::Ok(Reply { skills, bytes: from_value(reply["bytes"].take())? })
    };
    let searches: [Vec<Value>; 2] = serde_json::from_slice(&output.stdout)?;
    let [default, ten] =
        searches.map(|replies| replies.into_iter().map(read).collect::<anyhow::Result<_>>());
    Ok([default?, ten?])
}
