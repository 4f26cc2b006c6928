//! The admin listener: its guards, its metrics, and the console.

pub(crate) mod browser;
mod guards;
mod metrics;
mod operators;
mod views;

use std::path::{Path, PathBuf};

use super::http::Http;
use crate::call::shell::Shell;
use crate::harness::Served;

const TOKEN: &str = "the-operators-own-token";

/// A server, with a way in for its callers and one for its operator.
struct Watched {
    callers: Http,
    admin: Http,
    admin_url: String,
    served: Served,
    shell: Shell,
}

impl Watched {
    async fn start(config: &str) -> Self {
        let shell = Shell::new().with("ADMIN_TOKEN", TOKEN);
        let config =
            format!("admin = \"127.0.0.1:0\"\nadmin_token = \"${{ADMIN_TOKEN}}\"\n{config}");
        let served = Served::config(&shell, &config).await;
        let admin_url = console_address(&served).await;
        let admin = bearing(&Http::new(&admin_url), TOKEN);
        Self { callers: Http::new(&served.url), admin, admin_url, served, shell }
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
