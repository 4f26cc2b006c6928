//! Duta's replies to the labelled requests.

use std::collections::HashSet;
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::REPLY_BYTES;
use super::tally::{Labelled, Reply};
use crate::load::{Connection, Request};

/// The replies of `duta_search`, and those to the same requests as plain text.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn ask(
    server: SocketAddr,
    requests: &[Labelled],
    operations: &HashSet<&str>,
) -> anyhow::Result<[Vec<Reply>; 2]> {
    let mut connection = Connection::open(server).await?;
    let mut send = async |part: Value, form: fn(&str) -> Request| {
        // The load would put the call's number in place of a plain `@`.
        let part = part.to_string().replace('@', r"\u0040");
        let reply = connection.json(&form(&part)).await?;
        read(&reply, operations).with_context(|| format!("a wrong reply to {part}: {reply}"))
    };
    let (mut searches, mut wrong_tries) = (Vec::new(), Vec::new());
    for Labelled { request, .. } in requests {
        searches.push(send(search(request), |part| Request::send("/api", part)).await?);
        wrong_tries
            .push(send(json!({ "text": request }), |part| Request::tries("/api", [part])).await?);
    }
    Ok([searches, wrong_tries])
}

/// The part of a message that searches for `query`.
pub(super) fn search(query: &str) -> Value {
    json!({ "data": { "skill": "duta_search", "input": { "query": query } } })
}

/// The ranking is that of the data part, or else the order in which the text names operations.
fn read(reply: &Value, operations: &HashSet<&str>) -> anyhow::Result<Reply> {
    let (message, task) = (&reply["result"]["message"], &reply["result"]["task"]);
    let holders = list(&task["artifacts"]).iter().chain([&task["status"]["message"], message]);
    let parts = Vec::from_iter(holders.flat_map(|holder| list(&holder["parts"])));
    let text = Vec::from_iter(parts.iter().filter_map(|part| part["text"].as_str())).join("\n");
    ensure!(!text.is_empty(), "it has no text");

    let named = named_in(&text, operations);
    let ranked = match parts.iter().find_map(|part| part["data"]["skills"].as_array()) {
        Some(ids) => ids.iter().map(Value::as_str).collect::<Option<_>>().context("odd ids")?,
        None => named.clone(),
    };
    let skills = ranked.into_iter().map(|id| named.contains(&id).then(|| id.to_owned()));
    Ok(Reply { skills: skills.collect(), bytes: text.len() })
}

/// The operations whose whole ids are within the first [`REPLY_BYTES`] of `text`, in order.
fn named_in<'a>(text: &'a str, operations: &HashSet<&str>) -> Vec<&'a str> {
    let is_outside_id = |it: char| !it.is_alphanumeric() && !"_-./".contains(it);
    let (mut named, mut start) = (Vec::new(), 0);
    for piece in text.split_inclusive(is_outside_id) {
        let word = piece.trim_end_matches(is_outside_id).trim_end_matches('.');
        // An id such as Jira's `search` is also a word, which prose may have by chance.
        let is_prose = word.chars().all(char::is_lowercase)
            && text[..start].ends_with(' ')
            && !piece.ends_with(':');
        let is_read = start + word.len() <= REPLY_BYTES;
        if is_read && !is_prose && operations.contains(word) && !named.contains(&word) {
            named.push(word);
        }
        start += piece.len();
    }
    named
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
