//! What the document says that an operation answers.

use duta_schema::SchemaCursor;
use http::HeaderValue;
use mime::Mime;
use serde_json::Value;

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

    /// The nodes of the schemas of its result. There are none if the document does not say what
    /// every success holds, or if the operation starts a job, whose result comes from elsewhere.
    pub(super) fn result_nodes(&mut self, operation: DocNode<'a>) -> Vec<usize> {
        let mut nodes = Vec::new();
        for (status, response) in operation.entries("responses") {
            if !status.starts_with('2') || status == "204" {
                continue;
            }
            let Some(response) = response.follow().ok().filter(|_| status != "202") else {
                return Vec::new();
            };
            let json = response.entries("content").filter(|(name, _)| {
                name.starts_with("*/") || (name.contains("json") && !name.contains("ndjson"))
            });
            let schemas =
                json.map(|(_, it)| it).chain([response]).filter_map(|it| it.get("schema"));
            let count = nodes.len();
            nodes.extend(schemas.map(|schema| self.results.add(schema)));
            if nodes.len() == count {
                return Vec::new();
            }
        }
        nodes
    }
}

impl<'a> SchemaCursor<'a> for DocNode<'a> {
    fn value(self) -> &'a Value {
        self.value
    }

    fn inner(self, value: &'a Value) -> Self {
        self.beside(value)
    }

    fn referenced(self) -> Option<Self> {
        self.target().ok()?
    }

    fn file(self) -> usize {
        self.file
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
