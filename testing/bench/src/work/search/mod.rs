//! How often search offers the right skill, beside FastMCP's search, and how long it takes.

mod duta;
mod fastmcp;
mod speed;
mod tally;

use std::collections::HashSet;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::Bench;
use crate::document::{Document, read_json};
use crate::figures::heading;
use crate::score::Target::{AtLeast, AtMost};
use tally::{Labelled, Tally};

/// The most that a model should have to read. The rest of a longer reply of Duta's is not scored.
const REPLY_BYTES: usize = 4096;

const SIDES: [&str; 4] =
    ["Duta, `duta_search`", "Duta, a wrong try", "FastMCP", "FastMCP, with ten results"];

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let columns = ["Document", "Search", "Offered", "First", "First five", "Largest reply"];
    heading("Finding a skill", &columns);
    let (documents, mut held_out) = (&bench.settings.documents, [Tally::default(); SIDES.len()]);
    for &document in documents {
        let tallies = score(bench, document)?;
        print(document.name(), &tallies);
        if let Some(side) = SIDES.get(tallies.len()) {
            println!("| {} | {side} | It cannot read Swagger 2.0 | | | |", document.name());
        }
        if Document::HELD_OUT.contains(&document) {
            held_out.iter_mut().zip(tallies).for_each(|(sum, tally)| *sum += tally);
        }
    }
    if Document::HELD_OUT.iter().all(|document| documents.contains(document)) {
        print("The three held out", &held_out);
        let [search, wrong_try, ..] = held_out;
        judge(bench, "Search", search);
        judge(bench, "A wrong try", wrong_try);
    }
    speed::measure(bench)
}

/// A tally for each of the [`SIDES`] that can read the document.
fn score(bench: &Bench, document: Document) -> anyhow::Result<Vec<Tally>> {
    let content = read_json(&document.path()?)?;
    let (operations, requests) = (operations(&content)?, Labelled::read(&document.requests())?);
    for label in requests.iter().flat_map(|request| &request.skills) {
        ensure!(operations.contains(&**label), "{} has no operation {label}", document.name());
    }
    let server = bench.duta(&bench.agent_of(document)?)?;
    let mut replies = Vec::from(duta::ask(server.address, &requests, &operations)?);
    if content.get("swagger").is_none() {
        replies.extend(fastmcp::ask(bench, document)?);
    }
    replies.iter().map(|replies| Tally::of(&requests, replies)).collect()
}

fn operations(document: &Value) -> anyhow::Result<HashSet<&str>> {
    let paths = document["paths"].as_object().context("a document has no paths")?;
    let operations = paths.values().filter_map(Value::as_object).flat_map(|path| path.values());
    Ok(operations.filter_map(|operation| operation["operationId"].as_str()).collect())
}

fn print(documents: &str, tallies: &[Tally]) {
    for (side, tally) in SIDES.iter().zip(tallies) {
        println!("| {documents} | {side} | {tally} |");
    }
}

fn judge(Bench { scores, .. }: &Bench, side: &str, tally: Tally) {
    let what = |figure| format!("{side}, on the held-out documents: {figure}");
    scores.judge(what("% offered"), tally.percent(tally.offered), AtLeast(90.0));
    scores.judge(what("% first"), tally.percent(tally.first), AtLeast(55.0));
    let most = AtMost(REPLY_BYTES as f64);
    scores.judge(what("bytes in the largest reply"), tally.largest as f64, most);
}
