//! One binary for all the parsers. `scripts/fuzz` picks one by `DUTA_FUZZ`.
//!
//! Those that are private to their crate are reached through its `fuzz` feature. None does any I/O.
#![no_main]

mod aip;
mod signatures;
mod ucp;
mod wimse;
mod wires;

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("DUTA_FUZZ").unwrap_or_default().as_str() {
        "wires" => wires::fuzz,
        "calls" => |bytes| duta_skills::fuzz(&String::from_utf8_lossy(bytes)),
        "openapi" => duta_openapi::fuzz,
        "signatures" => signatures::fuzz,
        "wimse" => wimse::fuzz,
        "mandates" => |bytes| duta_pay::ap2::fuzz(&String::from_utf8_lossy(bytes)),
        "dns" => duta_discovery::fuzz,
        "ucp" => ucp::fuzz,
        "aip" => aip::fuzz,
        other => panic!("there is no parser {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
