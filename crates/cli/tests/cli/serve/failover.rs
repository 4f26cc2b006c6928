//! PostgreSQL's own failover, to a real standby that is promoted.

mod gaps;
mod old_primary;

use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::http::{Http, until};
use super::scratch::{Scratch, run};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::relay::Relay;

const LOST: &str = "the database has lost commits in a failover";
/// Each run of a skill leaves its input in the file `runs`.
const AGENTS: &str = r#"
    agents.a.sources = [{ exec = ["/bin/sh", "-c", "tee -a runs; echo >>runs"] }]
    agents.guarded.sources = [{ exec = ["/bin/sh", "-c", "tee -a runs; echo >>runs"] }]
    agents.guarded.skills.run.approval = true
    agents.slow.sources = [{ exec = ["/bin/sh", "-c", "until [ -e go ]; do sleep 0.05; done"] }]
"#;

/// A PostgreSQL of a test's own, which is stopped when this is dropped.
struct Server {
    directory: TempDir,
    /// Its superuser's.
    url: String,
}

/// A primary and its standby, behind one address.
struct Pair {
    primary: Server,
    standby: Server,
    relay: Relay,
    /// A user with no special rights.
    user: Scratch,
}

impl Server {
    fn new(action: &str, rest: &[&str]) -> Self {
        let mut server = Self { directory: TempDir::new().unwrap(), url: String::new() };
        server.url = server.script(action, rest);
        server
    }

    fn command(&self, action: &str, rest: &[&str]) -> Command {
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/postgres"));
        script.arg(action).arg(self.directory.path()).args(rest);
        script
    }

    fn script(&self, action: &str, rest: &[&str]) -> String {
        let ran = self.command(action, rest).stderr(Stdio::inherit()).output().unwrap();
        assert!(ran.status.success(), "scripts/postgres {action}");
        String::from_utf8(ran.stdout).unwrap().trim().to_owned()
    }

    fn address(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("stop", &["immediate"]).output();
    }
}

impl Pair {
    async fn start() -> Self {
        let primary = Server::new("start", &["fsync=off"]);
        let user = Scratch::on(&primary.url).await;
        let from = primary.directory.path().to_str().unwrap();
        let (standby, relay) = (Server::new("standby", &[from, "fsync=off"]), Relay::start().await);
        relay.lead_to(primary.address());
        Self { primary, standby, relay, user }
    }

    fn url(&self) -> String {
        self.user.url_at(self.relay.url.trim_start_matches("http://"))
    }

    /// A shell whose configuration has this database, and these lines.
    fn shell(&self, settings: &str) -> Shell {
        let shell = Shell::new();
        shell.write("work/duta.toml", format!("database = '{}'\n{settings}\n{AGENTS}", self.url()));
        shell
    }

    /// The standby gets all that has been committed so far, and nothing later.
    async fn cut_replication(&self) {
        let written = run(&self.primary.url, "SELECT pg_current_wal_lsn()").await.remove(0);
        let has_it = format!("SELECT pg_last_wal_replay_lsn() >= '{written}'");
        until(async || run(&self.standby.url, &has_it).await == ["t"]).await;
        self.standby.script("stop", &[]);
    }

    /// The primary crashes, and the standby takes over.
    fn fail_over(&self) {
        self.primary.script("stop", &["immediate"]);
        if !self.standby.directory.path().join("data/postmaster.pid").exists() {
            self.standby.script("start", &["fsync=off"]);
        }
        self.standby.script("promote", &[]);
        self.relay.lead_to(self.standby.address());
    }

    /// Runs `statements` on the standby, as Duta's user.
    async fn sql(&self, statements: &str) -> Vec<String> {
        run(&self.user.url_at(self.standby.address()), statements).await
    }
}

fn at(served: &Served, agent: &str) -> Http {
    Http::new(&format!("{}/{agent}", served.url))
}

async fn until_ping_is(served: &Served, status: u16) {
    until(async || Http::new(&served.url).get("/ping").await.status == status).await;
}

fn runs(shell: &Shell) -> Vec<String> {
    let runs = std::fs::read_to_string(shell.path("work/runs")).unwrap();
    runs.split_whitespace().map(str::to_owned).collect()
}

/// What `audit verify` says of gaps. It must pass.
async fn gaps(shell: &Shell, flags: &str) -> Vec<String> {
    let said = shell.text(&format!("audit verify {flags}")).await;
    said.lines().filter(|line| line.starts_with("Gap: ")).map(str::to_owned).collect()
}
