//! A server with no sign-in serves its own user, and nobody who comes through the real nginx.
//!
//! The tests that need root are ignored. Run them with `scripts/test serve::local -- --ignored`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;

use duta::{Server, Skills};
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::{TcpListener, UnixStream};
use tokio::process::{Child, Command};

use super::admin::{console_address, installed};
use super::http::until;
use crate::call::shell::{Shell, in_time};
use crate::harness::Served;

const NOBODY: u32 = 65_534;
/// The paths under which nginx passes requests on: as it does by default, and in each version of HTTP.
const WAYS: [&str; 4] = ["default", "1.0", "1.1", "2"];
const RPC: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ListTasks","params":{}}"#;
const MCP: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

/// It listens on a Unix socket, and is stopped when this is dropped.
struct Nginx {
    socket: PathBuf,
    master: Child,
    shell: Shell,
}

impl Nginx {
    /// Only root can choose the `user` of the workers.
    async fn before(url: &str, user: &str) -> Self {
        let shell = Shell::new();
        let (socket, address) = (shell.path("nginx.sock"), url.trim_start_matches("http://"));
        let locations = WAYS.map(|way| {
            let version =
                if way == "default" { String::new() } else { format!("proxy_http_version {way};") };
            format!("location /{way}/ {{ proxy_pass {url}/; {version} }}")
        });
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let config = format!(
            "daemon off; pid nginx.pid; user {user}; events {{}}
             http {{ access_log off; {}
               server {{ listen unix:{}; http2 on; {}
                 location /lf.a2a.v1.A2AService/ {{ grpc_pass {address}; }} }} }}",
            folders.map(|name| format!("{name}_temp_path {name};")).concat(),
            socket.display(),
            locations.concat(),
        );
        let mut nginx = Command::new(installed("nginx", "sbin/nginx"));
        nginx.args(["-e", "stderr", "-c"]).arg(shell.write("nginx.conf", config));
        let mut master = nginx.arg("-p").arg(shell.path("")).spawn().unwrap();
        until(async || {
            assert!(master.try_wait().unwrap().is_none(), "nginx did not start");
            UnixStream::connect(&socket).await.is_ok()
        })
        .await;
        Self { socket, master, shell }
    }

    async fn ask(&self, path: &str, arguments: &[&str]) -> String {
        let mut command = Command::new("curl");
        command.arg("--unix-socket").arg(&self.socket).args(arguments);
        curl(&mut command, &format!("http://agents.example{path}")).await
    }

    /// The replies to a call on each binding and to a request for the card, by each way.
    async fn replies(&self) -> Vec<String> {
        let (json, mut replies) = ("content-type: application/json", Vec::new());
        for way in WAYS {
            for (path, arguments) in [
                ("", &["-H", json, "-d", RPC][..]),
                (
                    "mcp",
                    &["-H", json, "-H", "accept: application/json, text/event-stream", "-d", MCP],
                ),
                ("tasks", &[]),
                (".well-known/agent-card.json", &[]),
            ] {
                replies.push(self.ask(&format!("/{way}/{path}"), arguments).await);
            }
        }
        replies
    }

    async fn grpc(&self, body: &[u8]) -> String {
        let body = format!("@{}", self.shell.write("body", body).display());
        let grpc = "content-type: application/grpc";
        let arguments = ["--http2-prior-knowledge", "-H", grpc, "--data-binary", &body];
        self.ask("/lf.a2a.v1.A2AService/ListTasks", &arguments).await
    }

    async fn assert_refused(&self, why: &str) {
        for reply in self.replies().await {
            let says_all = reply.contains(why) && reply.contains("duta key create");
            assert!(reply.starts_with("HTTP/1.1 403") && says_all, "{reply}");
        }
    }
}

impl Drop for Nginx {
    /// A kill would leave its workers running.
    fn drop(&mut self) {
        if let Some(pid) = self.master.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process(pid, Signal::TERM);
        }
    }
}

/// The head and body of the reply.
async fn curl(command: &mut Command, url: &str) -> String {
    command.args(["--silent", "--include", "--noproxy", "*", "-H", "a2a-version: 1.0", url]);
    String::from_utf8_lossy(&in_time(command.output()).await.unwrap().stdout).into_owned()
}

async fn assert_own_user_is_served(url: &str) {
    for version in ["--http1.0", "--http1.1", "--http2-prior-knowledge"] {
        let reply = curl(Command::new("curl").arg(version), &format!("{url}/tasks")).await;
        assert!(reply.contains("totalSize"), "{version}: {reply}");
    }
}

/// Puts nginx in front of `url`, and checks that only its own user's direct calls are served.
async fn assert_only_nginx_is_refused(url: &str, user: &str, why: &str) -> Nginx {
    let nginx = Nginx::before(url, user).await;
    nginx.assert_refused(why).await;
    assert_own_user_is_served(url).await;
    nginx
}

/// Does that for `duta serve`, with gRPC and `duta send` too.
async fn serve_behind_nginx(shell: &Shell, user: &str, why: &str) -> Served {
    let served = Served::start(shell, "serve --echo --admin 127.0.0.1:0").await;
    let nginx = assert_only_nginx_is_refused(&served.url, user, why).await;
    // With a body still on its way, nginx resets the stream and curl drops the reply.
    let grpc = nginx.grpc(&[]).await;
    assert!(grpc.contains("grpc-status: 7"), "{grpc}");
    assert!(shell.text(&format!("send -a {} hello", served.url)).await.contains("hello"));
    served
}

#[tokio::test]
#[ignore = "only root can run nginx as another user"]
async fn nobody_is_local_through_an_nginx_of_another_user() {
    serve_behind_nginx(&Shell::new(), "daemon", "another user's").await;
    mount_behind_nginx("daemon", "another user's").await;
}

#[tokio::test]
async fn nobody_is_local_through_an_nginx_of_the_same_user_and_curl_still_is() {
    let shell = Shell::new();
    let served = serve_behind_nginx(&shell, "root", "from nginx").await;
    let console = console_address(&served).await;
    let nginx = Nginx::before(console.trim_end_matches('/'), "root").await;
    assert!(nginx.ask("/default/api/tasks", &[]).await.starts_with("HTTP/1.1 401"));
}

#[tokio::test]
async fn a_server_that_says_who_may_call_is_reached_through_nginx() {
    let shell = Shell::new();
    let served = Served::start(&shell, "serve --echo --public").await;
    let nginx = Nginx::before(&served.url, "root").await;
    for reply in nginx.replies().await {
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    }
    assert!(nginx.grpc(&[0; 5]).await.contains("grpc-status: 0"));
}

#[tokio::test]
async fn a_server_that_is_mounted_in_axum_refuses_nginx_too() {
    mount_behind_nginx("root", "from nginx").await;
}

async fn mount_behind_nginx(user: &str, why: &str) {
    let shell = Shell::new();
    let agent =
        Skills::new("A", "Repeats.").read_only("echo", "Repeats", async |it: String| Ok(it));
    let service = Server::new(agent).data_dir(shell.path("data")).service().await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = axum::Router::new().fallback_service(service.clone());
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    assert_only_nginx_is_refused(&url, user, why).await;
    service.shut_down().await;
}

#[tokio::test]
#[ignore = "only root can act as another user"]
async fn another_user_of_the_machine_may_only_ask_whether_the_server_is_up() {
    let shell = Shell::new();
    let served = Served::start(&shell, "serve --echo").await;
    for (path, status) in [("/tasks", "HTTP/1.1 403"), ("/ping", "HTTP/1.1 200")] {
        let reply = curl(Command::new("curl").uid(NOBODY), &format!("{}{path}", served.url)).await;
        assert!(reply.starts_with(status), "{reply}");
    }
}

#[tokio::test]
#[ignore = "it needs the right to make a PID namespace"]
async fn in_a_container_the_same_user_is_local_only_from_within_it() {
    let script = r#""$0" serve --echo --listen 127.0.0.1:0 | {
        read -r banner; echo "$banner"
        "$0" send -a "$(echo "$banner" | grep -o 'http://[0-9.:]*')" 'from within'; cat; }"#;
    let (shell, mut command) = (Shell::new(), Command::new("unshare"));
    command.args(["--pid", "--kill-child", "--mount-proc", "sh", "-c"]).kill_on_drop(true);
    command.args([script, env!("CARGO_BIN_EXE_duta")]).current_dir(shell.path("work"));
    command.env_clear().stdout(Stdio::piped()).stderr(Stdio::piped());
    let served = Served::spawn(command).await;
    served.said("from within").await;
    let reply = curl(&mut Command::new("curl"), &format!("{}/tasks", served.url)).await;
    assert!(reply.starts_with("HTTP/1.1 403") && reply.contains("another container"), "{reply}");
}
