//! Runs the real binary as a server.

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::call::shell::{Ran, Shell, in_time};

/// A running server, which is killed when this is dropped.
pub(crate) struct Served {
    pub(crate) url: String,
    child: Child,
    stdout: watch::Receiver<String>,
    stderr: watch::Receiver<String>,
}

impl Served {
    /// Runs `duta LINE` in `shell`, on a free port.
    pub(crate) async fn start(shell: &Shell, line: &str) -> Self {
        Self::spawn(shell.command(&format!("{line} --listen 127.0.0.1:0"))).await
    }

    /// Serves `config` as the `duta.toml` of `shell`.
    pub(crate) async fn config(shell: &Shell, config: &str) -> Self {
        shell.write("work/duta.toml", config);
        Self::start(shell, "serve").await
    }

    pub(crate) async fn spawn(mut command: Command) -> Self {
        let mut child = command.env("PATH", std::env::var_os("PATH").unwrap()).spawn().unwrap();
        let (stdout, stderr) =
            (collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap()));
        let mut served = Self { url: String::new(), child, stdout, stderr };
        let banner = served.said("\n").await;
        served.url =
            banner.split_whitespace().find(|word| word.starts_with("http")).unwrap().to_owned();
        served
    }

    /// Its stdout so far, once that holds `text`.
    pub(crate) async fn said(&self, text: &str) -> String {
        self.until(&self.stdout, text).await
    }

    /// Its stderr so far, once that holds `text`.
    pub(crate) async fn logged(&self, text: &str) -> String {
        self.until(&self.stderr, text).await
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Sends `SIGTERM`, and waits for the end.
    pub(crate) async fn stop(self) -> Ran {
        self.signal(Signal::TERM);
        self.ended().await
    }

    /// Sends `SIGKILL`, and waits for the end.
    pub(crate) async fn kill(mut self) {
        in_time(self.child.kill()).await.unwrap();
    }

    pub(crate) async fn ended(mut self) -> Ran {
        let code = in_time(self.child.wait()).await.unwrap().code().unwrap();
        Ran { code, stdout: whole(self.stdout).await, stderr: whole(self.stderr).await }
    }

    async fn until(&self, output: &watch::Receiver<String>, text: &str) -> String {
        let found = in_time(output.clone().wait_for(|so_far| so_far.contains(text)))
            .await
            .map(|all| all.clone());
        match found {
            Ok(found) => found,
            Err(_) => {
                panic!("it ended without saying {text:?}: {}", whole(self.stderr.clone()).await)
            }
        }
    }
}

fn collect(pipe: impl AsyncRead + Unpin + Send + 'static) -> watch::Receiver<String> {
    let (sender, receiver) = watch::channel(String::new());
    tokio::spawn(async move {
        let mut lines = BufReader::new(pipe).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            sender.send_modify(|so_far| *so_far += &(line + "\n"));
        }
    });
    receiver
}

async fn whole(mut output: watch::Receiver<String>) -> String {
    let _ = in_time(output.wait_for(|_| false)).await;
    output.borrow().clone()
}
