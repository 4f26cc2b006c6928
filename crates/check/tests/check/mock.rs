//! An agent for A2A 1.0 on JSON-RPC and HTTP+JSON, which is sound but for one fault. Each fault has
//! the id of the check that should find it.

mod bindings;
mod calls;
mod cards;
mod generations;

use std::sync::Arc;

use duta_check::CheckOptions;
use duta_client::Client;
use duta_trust::Keyring;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

pub(crate) use cards::card;

#[derive(Clone)]
pub(crate) struct Mock {
    pub(crate) url: String,
    pub(crate) state: Arc<Mutex<State>>,
    fault: &'static str,
    keys: Keyring,
}

#[derive(Default)]
pub(crate) struct State {
    /// Where its card says that it is.
    pub(crate) advertised: String,
    /// The method of each call.
    pub(crate) calls: Vec<String>,
    pub(crate) tasks: Vec<StoredTask>,
    pub(crate) webhooks: Vec<Value>,
}

pub(crate) struct StoredTask {
    pub(crate) json: Value,
    owner: String,
}

impl Mock {
    pub(crate) async fn start(fault: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(State { advertised: url.clone(), ..State::default() }.into());
        let mock = Self { url, state, fault, keys: Keyring::generate() };
        let served = mock.clone();
        let routes = axum::Router::new().fallback(async move |request| served.serve(request).await);
        tokio::spawn(axum::serve(listener, routes).into_future());
        mock
    }

    /// Options for this mock, which knows the bearer tokens `a` and `b`.
    pub(crate) fn options(&self) -> CheckOptions {
        let agent = Client::builder(&self.url);
        if self.is_open() {
            return CheckOptions::new(agent);
        }
        let second_caller = Some(agent.clone().bearer("b"));
        CheckOptions { is_signed_in: true, second_caller, ..CheckOptions::new(agent.bearer("a")) }
    }

    fn is(&self, fault: &str) -> bool {
        self.fault == fault
    }

    /// Whether it speaks A2A 1.1 in place of 1.0.
    fn is_draft(&self) -> bool {
        self.fault.starts_with("generation.")
    }

    /// Whether it has no sign-in.
    fn is_open(&self) -> bool {
        self.is("privacy.ids")
    }
}
