//! The admin listener: its guards, its metrics, and the console.

pub(crate) mod browser;
mod causes;
mod guards;
mod health;
mod metrics;
mod operators;
mod views;

use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::Value;

use super::http::{Http, until};
use crate::call::shell::Shell;
use crate::harness::Served;

const TOKEN: &str = "the-operators-own-token";
const ADMIN: &str = "admin = '127.0.0.1:0'\nadmin_token = '${ADMIN_TOKEN}'\n";

/// A server, with a way in for its callers and one for its operator.
pub(super) struct Watched {
    pub(super) callers: Http,
    pub(super) admin: Http,
    admin_url: String,
    pub(super) served: Served,
    pub(super) shell: Shell,
}

impl Watched {
    pub(super) async fn start(config: &str) -> Self {
        Self::start_in(Shell::new(), config).await
    }

    pub(super) async fn start_in(shell: Shell, config: &str) -> Self {
        let shell = shell.with("ADMIN_TOKEN", TOKEN);
        let served = Served::config(&shell, &format!("{ADMIN}{config}")).await;
        let admin_url = console_address(&served).await;
        let admin = bearing(&Http::new(&admin_url), TOKEN);
        Self { callers: Http::new(&served.url), admin, admin_url, served, shell }
    }

    pub(super) async fn restart(self, config: &str) -> Self {
        self.served.stop().await;
        Self::start_in(self.shell, config).await
    }

    pub(super) async fn status(&self) -> Value {
        self.admin.get("/status").await.json
    }

    /// Makes `config` the file, and returns why that is not wholly in force, or null if it is.
    pub(super) async fn reload(&self, config: &str) -> Value {
        let before = self.status().await["reloaded"].take();
        let next = self.shell.write("work/next.toml", format!("{ADMIN}{config}"));
        std::fs::rename(next, self.shell.path("work/duta.toml")).unwrap();
        self.served.signal(Signal::HUP);
        until(async || self.status().await["reloaded"] != before).await;
        self.status().await["reloadFailure"].take()
    }

    /// Waits until the first source of `agent` is in `state`, and returns what is said of it.
    pub(super) async fn until_source(&self, agent: &str, state: &str) -> Value {
        let source = async || {
            let sources = self.status().await["sources"].take();
            sources.as_array().unwrap().iter().find(|it| it["agent"] == agent).unwrap().clone()
        };
        until(async || source().await["state"] == state).await;
        source().await
    }
}

pub(super) async fn console_address(served: &Served) -> String {
    let banner = served.said("Console: ").await;
    banner.lines().find_map(|line| line.strip_prefix("Console: ")).unwrap().to_owned()
}

fn bearing(http: &Http, token: &str) -> Http {
    http.with("authorization", &format!("Bearer {token}"))
}

/// A file that `testing/interop/TOOL/setup` puts in place.
pub(crate) fn installed(tool: &str, file: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/interop").join(tool);
    assert!(path.join(file).exists(), "{file} is not installed: run testing/interop/{tool}/setup");
    path.join(file)
}
