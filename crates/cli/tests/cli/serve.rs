//! `duta serve`, `duta init` and `duta key`.

mod commands;
mod config;
mod crashes;
#[path = "../../../duta/tests/duta/http.rs"]
#[expect(dead_code, reason = "the library's own tests use the rest")]
mod http;
mod publishing;
mod starting;
