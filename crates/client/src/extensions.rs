//! The extensions that a client asks for, and those of them that the agent has activated.

use std::collections::BTreeSet;
use std::sync::Arc;

use duta_types::{Version, is_extension_uri};
use http::header::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;

use crate::{ClientError, invalid_option};

pub(crate) const HEADER: HeaderName = HeaderName::from_static("a2a-extensions");
const OLD_HEADER: &str = "x-a2a-extensions";

pub(crate) fn request(
    headers: &mut HeaderMap,
    uris: &[String],
    version: Version,
) -> Result<(), ClientError> {
    if let Some(bad) = uris.iter().find(|uri| !is_extension_uri(uri)) {
        return Err(invalid_option(format!("{bad:?} is not the URI of an extension")));
    }
    if uris.is_empty() {
        return Ok(());
    }
    let list = HeaderValue::try_from(uris.join(",")).expect("graphic ASCII is valid in a header");
    if version == Version::V0_3 {
        headers.insert(OLD_HEADER, list.clone());
    }
    headers.insert(HEADER, list);
    Ok(())
}

/// Clones share what they have seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct ActivatedExtensions(Arc<Mutex<BTreeSet<String>>>);

impl ActivatedExtensions {
    /// Keeps those that were both `asked` for and `answered`, so an agent cannot make the set grow.
    pub(crate) fn note(&self, asked: &HeaderMap, answered: &HeaderMap) {
        let both = listed(asked).filter(|uri| listed(answered).any(|echo| echo == *uri));
        self.0.lock().extend(both.map(str::to_owned));
    }

    pub(crate) fn list(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }
}

fn listed(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(HEADER).into_iter().chain(headers.get_all(OLD_HEADER));
    lists.filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(',')).map(str::trim)
}
