//! Other ways to stand in front of the mock API.

use std::path::{Path, absolute};
use std::process::Command;

use anyhow::ensure;
use tempfile::TempDir;

use super::FASTMCP_PYTHON;
use crate::Bench;
use crate::server::{Server, free_address};

impl Bench {
    /// nginx as a plain proxy: one process, no log, and connections that are kept on both sides.
    pub(crate) fn nginx(&self) -> anyhow::Result<Server> {
        self.nginx_with(self.directory()?, "")
    }

    /// The same behind TLS, with a certificate that is its own CA, in the file `certificate.pem`.
    pub(crate) fn nginx_with_tls(&self) -> anyhow::Result<Server> {
        let directory = self.directory()?;
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api \
            -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1 \
            -keyout key.pem -out certificate.pem";
        let mut openssl = Command::new("openssl");
        let made = openssl.args(arguments.split(' ')).current_dir(&directory).output()?;
        ensure!(made.status.success(), "openssl: {}", String::from_utf8_lossy(&made.stderr));
        let tls = "ssl; ssl_protocols TLSv1.3; ssl_certificate certificate.pem; \
            ssl_certificate_key key.pem";
        self.nginx_with(directory, tls)
    }

    fn nginx_with(&self, directory: TempDir, tls: &str) -> anyhow::Result<Server> {
        let (address, api) = (free_address()?, self.mocks.address);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path .;")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 8192; }}
             http {{
                 access_log off; keepalive_requests 100000000; {temporary}
                 upstream api {{ server {api}; keepalive 1024; keepalive_requests 100000000; }}
                 server {{
                     listen {address} {tls};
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
        let arguments = [&*bridge, &self.mocks.depot_document(), &address.port().to_string()];
        self.start_at(address, self.directory()?, &python, &arguments)
    }
}
