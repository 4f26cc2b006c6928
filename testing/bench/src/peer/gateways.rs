//! Other ways to stand in front of the mock API.

use std::path::{Path, absolute};

use super::FASTMCP_PYTHON;
use crate::Bench;
use crate::server::{Server, free_address};

impl Bench {
    /// nginx as a plain proxy: one process, no log, and connections that are kept on both sides.
    pub(crate) fn nginx(&self) -> anyhow::Result<Server> {
        let (directory, address, api) = (self.directory()?, free_address()?, self.mocks.address);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path .;")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 8192; }}
             http {{
                 access_log off; keepalive_requests 100000000; {temporary}
                 upstream api {{ server {api}; keepalive 1024; keepalive_requests 100000000; }}
                 server {{
                     listen {address};
                     location / {{ proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ''; }}
                 }}
             }}"
        );
        std::fs::write(directory.path().join("nginx.conf"), config)?;
        let arguments = ["-p", ".", "-c", "nginx.conf", "-e", "stderr"];
        self.start_at(address, directory, Path::new("nginx"), &arguments)
    }

    /// FastMCP's OpenAPI bridge, as `testing/interop/fastmcp/install` has left it.
    pub(crate) fn fastmcp(&self) -> anyhow::Result<Server> {
        let (python, address) = (absolute(FASTMCP_PYTHON)?, free_address()?);
        let bridge = absolute("testing/interop/fastmcp/bridge.py")?.display().to_string();
        let arguments = [&*bridge, &self.mocks.document(1), &address.port().to_string()];
        self.start_at(address, self.directory()?, &python, &arguments)
    }
}
