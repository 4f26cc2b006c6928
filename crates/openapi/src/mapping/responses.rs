//! What the document says that an operation answers.

use http::HeaderValue;
use mime::Mime;

use super::Mapper;
use crate::document::DocNode;
use crate::reply::{ACCEPT_ANY, DeclaredResponses, is_json};

impl<'a> Mapper<'a> {
    pub(super) fn responses(&self, operation: DocNode<'a>) -> DeclaredResponses {
        let responses = |wanted: fn(&str) -> bool| {
            let chosen = operation.entries("responses").filter(move |(status, _)| wanted(status));
            chosen.filter_map(|(_, response)| response.follow().ok())
        };
        let contents =
            responses(|status| status.starts_with('2')).flat_map(|it| it.entries("content"));
        let offered = contents.map(|(name, _)| name).chain(self.inherited(operation, "produces"));
        let media_types: Vec<Mime> = offered.filter_map(|name| name.parse().ok()).collect();
        let headers = responses(|_| true).flat_map(|response| response.entries("headers"));
        let mut headers = Vec::from_iter(headers.map(|(name, _)| name.to_ascii_lowercase()));
        headers.sort_unstable();
        headers.dedup();
        let is_see_other = |status: &str| status == "303" || status.eq_ignore_ascii_case("3xx");
        DeclaredResponses {
            accept: accept(&media_types),
            media_types,
            headers,
            has_see_other: operation.entries("responses").any(|(status, _)| is_see_other(status)),
        }
    }
}

/// JSON if the operation offers it, and otherwise whatever it does offer.
fn accept(offered: &[Mime]) -> HeaderValue {
    let plain_json = offered.iter().find(|offer| offer.essence_str() == "application/json");
    let wanted = match plain_json.or_else(|| offered.iter().find(|offer| is_json(offer))) {
        Some(json) => json.to_string(),
        None => offered.iter().map(Mime::as_ref).collect::<Vec<_>>().join(", "),
    };
    let wanted = HeaderValue::try_from(wanted).ok().filter(|value| !value.is_empty());
    wanted.unwrap_or(ACCEPT_ANY)
}
