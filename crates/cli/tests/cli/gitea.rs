//! A real Gitea, on loopback.

use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::call::shell::{Ran, Shell};
use crate::serve::admin::installed;
use crate::serve::http::{Http, until};

pub(crate) const PASSWORD: &str = "the-password";

/// It is stopped when this is dropped.
pub(crate) struct Gitea {
    pub(crate) url: String,
    /// A token with every scope for each user.
    pub(crate) tokens: Vec<String>,
    _server: Child,
}

impl Gitea {
    pub(crate) async fn start(shell: &Shell, users: &[&str]) -> Self {
        // Gitea takes seconds to listen. Until then this socket keeps its port from other tests.
        let reserved = tokio::net::TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let free = reserved.local_addr().unwrap();
        // Its links name it `localhost`, as those of a server behind a proxy name another host.
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {}\nOFFLINE_MODE = true\nDISABLE_SSH = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error\n",
            free.port()
        );
        shell.write("gitea/app.ini", settings);
        let home = shell.path("gitea");
        run(&home, "migrate").await;
        let mut tokens = Vec::new();
        for user in users {
            let name = format!("--username {user}");
            run(&home, &format!(
                "admin user create {name} --password {PASSWORD} --email {user}@example.com --admin=false --must-change-password=false"
            )).await;
            let printed =
                run(&home, &format!("admin user generate-access-token {name} --scopes all --raw"))
                    .await;
            tokens.push(printed.lines().find(|line| line.len() == 40).unwrap().to_owned());
        }
        let gitea = Self { url: format!("http://{free}"), tokens, _server: spawn(&home, "web") };
        until(async || gitea.api(0).try_call("GET /version", "").await.is_some()).await;
        gitea
    }

    /// Its API, as the user at this position.
    pub(crate) fn api(&self, user: usize) -> Http {
        let token = format!("token {}", self.tokens[user]);
        Http::new(&format!("{}/api/v1", self.url)).with("authorization", &token)
    }
}

fn spawn(home: &Path, line: &str) -> Child {
    let mut gitea = Command::new(installed("gitea", "bin/gitea"));
    gitea.arg("--work-path").arg(home).arg("--config").arg(home.join("app.ini")).env("HOME", home);
    gitea.args(line.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
    gitea.kill_on_drop(true).spawn().unwrap()
}

async fn run(home: &Path, line: &str) -> String {
    let ran = Ran::of(spawn(home, line)).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}
