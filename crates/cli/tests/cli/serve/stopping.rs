//! What a drain waits for, and restarts on a socket that stays open.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use rustix::process::Signal;
use tokio::process::Command;

use super::http::{Http, state, text, until};
use crate::call::shell::Shell;
use crate::harness::Served;

/// A drain that waited for a command here would outlast the tests' patience.
const HELD: &str = r#"
    limits.drain_timeout = "1 h"
    [agents.a]
    sources = [
        { skill = "read", read_only = true, exec = ["sh", "-c", "echo >> reads; until [ -e go ]; do sleep 0.05; done; echo read"] },
        { skill = "write", exec = ["sh", "-c", "echo >> writes; until [ -e go ]; do sleep 0.05; done; echo written"] },
    ]
"#;

async fn begin(shell: &Shell, http: &Http, skill: &str) -> String {
    let id = http.begin(&format!(r#"{{"skill": "{skill}", "input": "x"}}"#)).await;
    until(async || shell.path(&format!("work/{skill}s")).exists()).await;
    id
}

fn runs(shell: &Shell, skill: &str) -> usize {
    std::fs::read(shell.path(&format!("work/{skill}s"))).unwrap().len()
}

#[tokio::test]
async fn a_drain_leaves_a_stuck_read_for_the_next_start_which_runs_it_again() {
    let shell = Shell::new();
    let served = Served::config(&shell, HELD).await;
    let id = begin(&shell, &Http::new(&served.url), "read").await;
    assert_eq!(served.stop().await.code, 0);

    shell.write("work/go", "");
    let served = Served::start(&shell, "serve").await;
    assert_eq!(text(&Http::new(&served.url).once(&id, "COMPLETED").await), "read\n");
    assert_eq!(runs(&shell, "read"), 2);
}

#[tokio::test]
async fn a_drain_that_has_left_a_read_still_waits_for_a_write() {
    let shell = Shell::new();
    let served = Served::config(&shell, HELD).await;
    let http = Http::new(&served.url);
    let write = begin(&shell, &http, "write").await;
    let read = http.say(r#"{"skill": "read", "input": "x"}"#);
    let (refusal, ()) = tokio::join!(read, async {
        until(async || shell.path("work/reads").exists()).await;
        served.signal(Signal::TERM);
    });
    assert!(refusal.to_string().contains("ask for it later with GetTask"), "{refusal}");
    assert_eq!(state(&http.get(&format!("/tasks/{write}")).await.json), "WORKING");

    shell.write("work/go", "");
    assert_eq!(served.ended().await.code, 0);
    let served = Served::start(&shell, "serve").await;
    assert_eq!(text(&Http::new(&served.url).once(&write, "COMPLETED").await), "written\n");
    assert_eq!(runs(&shell, "write"), 1);
}

/// Passes `socket` as descriptor 3, and says so in the environment, as systemd does.
fn activated(shell: &Shell, socket: &TcpListener) -> Command {
    let script = r#"exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" serve"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_duta")]).current_dir(shell.path("work"));
    command.env_clear().stdin(OwnedFd::from(socket.try_clone().unwrap()));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

#[tokio::test]
async fn on_an_inherited_socket_a_call_between_two_processes_waits_and_no_command_gets_the_socket()
{
    let (shell, socket) = (Shell::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let config = "agents.a.sources = [{ exec = ['sh', '-c', 'ls -l /proc/$$/fd/; cat'] }]";
    shell.write("work/duta.toml", config);
    let first = Served::spawn(activated(&shell, &socket)).await;
    let url = format!("http://{}", socket.local_addr().unwrap());
    assert_eq!(first.url.trim_end_matches('/'), url);
    first.stop().await;

    let http = Http::new(&url);
    let (reply, _second) =
        tokio::join!(http.say("between"), Served::spawn(activated(&shell, &socket)));
    let shown = text(&reply);
    assert!(
        shown.ends_with("between") && shown.contains("pipe:") && !shown.contains("socket:"),
        "{shown}"
    );
}

#[tokio::test]
async fn an_inherited_socket_that_others_can_reach_needs_sign_in() {
    let (shell, socket) = (Shell::new(), tokio::net::TcpSocket::new_v4().unwrap());
    // It is only bound, so nobody can connect to it.
    socket.bind("0.0.0.0:0".parse().unwrap()).unwrap();
    let socket = TcpListener::from(std::os::fd::AsFd::as_fd(&socket).try_clone_to_owned().unwrap());
    shell.write("work/duta.toml", "agents.a.sources = [{ echo = true }]");
    let ran = crate::call::shell::Ran::of(activated(&shell, &socket).spawn().unwrap()).await;
    assert!(ran.code != 0 && ran.stderr.contains("0.0.0.0"), "{ran:?}");
}
