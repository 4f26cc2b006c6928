//! `duta serve`, `duta init` and `duta key`.

pub(crate) mod admin;
mod aip;
mod approvals;
mod audit;
mod choosing;
mod commands;
mod config;
mod crashes;
mod credentials;
mod data;
mod failover;
mod flags;
mod front;
mod gitignore;
#[path = "../../../duta/tests/duta/http.rs"]
#[expect(dead_code, reason = "the library's own tests use the rest")]
pub(crate) mod http;
mod identity;
#[path = "../../../duta/tests/duta/inbox.rs"]
#[expect(dead_code, reason = "the library's own tests use the rest")]
pub(crate) mod inbox;
mod local;
mod lost_store;
pub(crate) mod mcp_source;
mod network;
mod new_skills;
mod overload;
mod payments;
mod publishing;
mod reload;
mod retries;
mod revoking;
mod scopes;
#[path = "../../../store/tests/store/scratch.rs"]
#[expect(dead_code, reason = "the store's own tests use the rest")]
pub(crate) mod scratch;
mod shared_address;
mod sign_in;
mod signed;
mod starting;
mod stopping;
mod stored;
pub(crate) mod tls;
mod ucp;
mod upstream;
mod upstream_rules;
mod webhooks;
mod wimse;
