//! How long a caller waits for a search of Microsoft Graph's operations.

use super::duta;
use crate::Bench;
use crate::document::Document;
use crate::figures::{Figures, heading};
use crate::load::{Length, Load, Request};
use crate::score::Target::AtMost;

const SEARCHES: usize = 1000;

/// Most have words that thousands of operations share. With its number, no query comes twice.
const QUERIES: [&str; 10] = [
    "list the unread messages of user @",
    "send mail @ to my manager",
    "add user @ to a group",
    "create a calendar event for room @",
    "get the files in drive @",
    "delete task @ from the plan",
    "post a reply in channel @ of the team",
    "update the name of device @",
    "who are the owners of application @",
    "get the number of items in list @ of a site that is shared with a group of users",
];

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let server = bench.duta(&bench.agent_of(Document::Graph)?)?;
    let searches = QUERIES.map(|query| duta::search(query).to_string());
    let call = &Request::sends("/api", searches).expecting(r#""skills":[""#, 1).into();
    let load = Load { call, connections: 1, length: Length::Calls(1 + SEARCHES) };
    let times = load.run(server.address)?;
    let [first, rest] = [&times[..1], &times[1..]].map(Figures::millis);

    heading("A search of Microsoft Graph", &["The first", "Median", "99th percentile"]);
    println!("| {:.1} ms | {:.2} ms | {:.2} ms |", first.median(), rest.median(), rest.p99());
    bench.scores.judge("A search of 11,000 skills: median ms", rest.median(), AtMost(5.0));
    Ok(())
}
