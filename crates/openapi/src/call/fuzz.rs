//! The fuzzer's way to the mapping. It reads no other file, and sends nothing.

use std::sync::LazyLock;

use duta_net::{Connector, Egress};
use duta_types::ExactJson;

use super::CALLER;
use crate::document::Document;
use crate::{Options, mapping};

static CONNECTOR: LazyLock<Connector> =
    LazyLock::new(|| Connector::new(Egress::default()).expect("it needs no certificates"));

/// The first line is an input, and the rest a document. No input leads a call off its server, or
/// names its caller.
pub fn fuzz(bytes: &[u8]) {
    let mut lines = bytes.splitn(2, |byte| *byte == b'\n');
    let input = ExactJson::parse(&String::from_utf8_lossy(lines.next().unwrap_or_default()));
    let document = Document::of_bytes(lines.next().unwrap_or_default());
    let api = document.and_then(|it| mapping::map(&it, Options::default(), &CONNECTOR));
    let (Ok(api), Ok(input)) = (api, input) else { return };
    for plan in api.operations.iter().map(|operation| &operation.plan) {
        if let Ok(request) = plan.request(&input, None) {
            assert_eq!(request.url.origin(), plan.server.url.origin());
            assert!(!request.headers.contains_key(CALLER));
        }
    }
}
