//! Knot DNS, on a loopback port.

use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

use crate::call::shell::{Ran, Shell};
use crate::interop::sdk::Running;

/// Its name, whether it is signed, and its records.
pub(super) struct Zone<'a>(pub(super) &'a str, pub(super) bool, pub(super) &'a str);

pub(super) struct Knot {
    port: u16,
    process: Running,
}

impl Knot {
    /// A zone keeps its keys for as long as the shell lasts.
    pub(super) async fn start(shell: &Shell, zones: &[Zone<'_>]) -> Self {
        // It needs one port for both UDP and TCP, and cannot be told to find one.
        for _ in 0..10 {
            let port =
                std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut command = Command::new(installed("knot/run"));
            let mut process =
                Running::start(command.arg("--config").arg(configure(shell, port, zones)));
            let (mut loaded, mut has_started) = (0, false);
            while let Some(line) = process.line().await {
                eprintln!("{line}");
                assert!(!line.contains("failed to parse"), "{line}");
                loaded += usize::from(line.contains("loaded, serial"));
                has_started |= line.contains("server started");
                if has_started && loaded == zones.len() {
                    return Self { port, process };
                }
            }
        }
        panic!("Knot did not start");
    }

    pub(super) async fn stop(mut self) {
        self.process.child.kill().await.unwrap();
    }

    pub(super) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Those that take a command to this server, and to the agent behind it.
    pub(super) fn flags(&self) -> String {
        format!("--dns {} --ca-cert ca.pem", self.address())
    }

    /// What `testing/interop/dns/reader.py` prints.
    pub(super) async fn ask(&self, shell: &Shell, question: &str, name: &str) -> String {
        let mut reader = Command::new(installed("dns/bin/python"));
        reader.arg(root().join("testing/interop/dns/reader.py")).args([
            &self.port.to_string(),
            question,
            name,
        ]);
        reader.env_clear().env("SSL_CERT_FILE", shell.path("work/ca.pem"));
        reader.env("DNS_AID_FETCH_ALLOWLIST", "agents.signed.test").env("HOME", shell.path(""));
        let ran =
            Ran::of(reader.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        eprintln!("{}", ran.stderr);
        ran.stdout
    }
}

fn configure(shell: &Shell, port: u16, zones: &[Zone<'_>]) -> PathBuf {
    let run = shell.write(&format!("knot/{port}/.keep"), "").with_file_name("");
    let (run, keys) = (run.display(), shell.path("knot/keys"));
    let mut config = format!(
        "server:\n  rundir: {run}\n  listen: 127.0.0.1@{port}\n  udp-workers: 1\n  tcp-workers: 1\n  background-workers: 1\n\
         log:\n  - target: stdout\n    any: info\n\
         database:\n  storage: {run}\n  kasp-db: {}\n\
         zone:\n",
        keys.display()
    );
    for (index, Zone(name, is_signed, records)) in zones.iter().enumerate() {
        let head = "@ SOA ns.invalid. admin.invalid. 1 3600 600 86400 300\n@ NS ns.invalid.";
        let records = Vec::from_iter(records.lines().map(str::trim)).join("\n");
        let file = shell
            .write(&format!("knot/{port}/{index}.zone"), format!("$TTL 300\n{head}\n{records}\n"));
        config += &format!(
            "  - domain: {name}\n    file: {}\n    dnssec-signing: {is_signed}\n",
            file.display()
        );
    }
    shell.write(&format!("knot/{port}/knot.conf"), config)
}

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn installed(path: &str) -> PathBuf {
    let path = root().join("target/interop").join(path);
    assert!(
        path.exists(),
        "Knot and the DNS packages are not installed: run testing/interop/dns/setup"
    );
    path
}
