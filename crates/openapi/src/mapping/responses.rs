//! What the document says that an operation answers.

use http::HeaderValue;
use mime::Mime;

use super::Mapper;
use crate::call::{Responses, is_json};
use crate::document::Node;

impl<'a> Mapper<'a> {
    pub(super) fn responses(&self, operation: Node<'a>) -> Responses {
        Responses { accept: self.accept(operation) }
    }

    /// JSON if the operation offers it, and otherwise whatever it does offer.
    fn accept(&self, operation: Node<'a>) -> HeaderValue {
        let successes =
            operation.entries("responses").filter(|(status, _)| status.starts_with('2'));
        let successes = successes.filter_map(|(_, response)| response.follow().ok());
        let offered =
            successes.flat_map(|response| response.entries("content")).map(|(name, _)| name);
        let offered = offered.chain(self.inherited(operation, "produces"));
        let offered: Vec<Mime> = offered.filter_map(|name| name.parse().ok()).collect();
        let plain_json = offered.iter().find(|offer| offer.essence_str() == "application/json");
        let wanted = match plain_json.or_else(|| offered.iter().find(|offer| is_json(offer))) {
            Some(json) => json.to_string(),
            None => offered.iter().map(Mime::as_ref).collect::<Vec<_>>().join(", "),
        };
        let wanted = HeaderValue::try_from(wanted).ok().filter(|value| !value.is_empty());
        wanted.unwrap_or(HeaderValue::from_static("application/json, */*;q=0.8"))
    }
}
