//! The fuzz target for mapping documents and building requests. It does no I/O.

use std::sync::LazyLock;

use duta_net::{Connector, Egress};
use duta_types::ExactJson;

use super::CALLER;
use crate::document::ApiDocument;
use crate::{ApiOptions, mapping};

static CONNECTOR: LazyLock<Connector> =
    LazyLock::new(|| Connector::new(Egress::default()).expect("it needs no certificates"));

/// Reads the first line as an input and the rest as a document. It asserts that no input sends a
/// call to another server, or sets the caller's header.
pub fn fuzz(bytes: &[u8]) {
    let mut lines = bytes.splitn(2, |byte| *byte == b'\n');
    let input = ExactJson::parse(&String::from_utf8_lossy(lines.next().unwrap_or_default()));
    let document = ApiDocument::of_bytes(lines.next().unwrap_or_default());
    let api = document.and_then(|it| mapping::map(&it, ApiOptions::default(), &CONNECTOR));
    let (Ok(api), Ok(input)) = (api, input) else { return };
    for template in api.operations.iter().map(|operation| &operation.template) {
        if let Ok(request) = template.request(&input, Default::default()) {
            assert_eq!(request.url.origin(), template.server.url.origin());
            assert!(!request.headers.contains_key(CALLER));
        }
    }
}
