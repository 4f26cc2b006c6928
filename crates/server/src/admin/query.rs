//! The query string of a request to the admin listener.

use axum::extract::RawQuery;
use duta_types::Error;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The parameters that have a value.
pub(super) struct QueryParams(Map<String, Value>);

impl QueryParams {
    pub(super) fn of(RawQuery(query): RawQuery) -> Self {
        let query = query.unwrap_or_default();
        let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty());
        Self(pairs.map(|(name, value)| (name.into_owned(), value.into())).collect())
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)?.as_str().map(str::to_owned)
    }

    pub(super) fn number(&mut self, name: &'static str) -> Result<Option<u64>, Error> {
        let number = self.take(name).map(|text| text.parse()).transpose();
        number.map_err(|_| Error::field(name, "must be a whole number"))
    }

    pub(super) fn rest<T: DeserializeOwned>(self) -> Result<T, Error> {
        serde_json::from_value(self.0.into()).map_err(|why| Error::field("query", why.to_string()))
    }
}
