//! The listener keeps room for a caller who has signed in, for `/ping` and for cancels.

use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpStream;

use super::api::Api;
use super::{SETTINGS, Shared, assert_refused, begin, begin_with};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, state};

const CONNECTIONS: &str = "{budget=\"connections\"}";

#[tokio::test]
async fn more_idle_connections_than_descriptors_shut_nobody_out() {
    let (shell, api) = (Shell::new(), Api::start());
    let config = format!("{SETTINGS}\nlimits.header_timeout = 600\n{}", api.source(&shell));
    shell.write("work/duta.toml", config);
    let duta = shell.command("serve");
    let mut limited = tokio::process::Command::new("sh");
    limited.args(["-c", "ulimit -n 256 && exec \"$0\" serve --listen 127.0.0.1:0"]);
    limited.arg(duta.as_std().get_program()).current_dir(shell.path("work")).kill_on_drop(true);
    limited.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    let server = Shared::of(Served::spawn(limited).await).await;
    assert_eq!(server.metric(&format!("duta_budget_limit{CONNECTIONS}")).await, Some(96));

    let address = server.served.url["http://".len()..].trim_end_matches('/');
    let idle = join_all((0..400).map(|_| TcpStream::connect(address))).await;
    assert!(idle.iter().all(Result::is_ok));
    assert_eq!(Http::new(&server.served.url).get("/ping").await.status, 200);
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
    assert!(server.metric(&format!("duta_budget_used{CONNECTIONS}")).await <= Some(97));
}

#[tokio::test]
async fn a_caller_whose_calls_fill_its_connections_can_still_read_cancel_and_repeat() {
    let (shell, api) = (Shell::new(), Api::start());
    let server =
        Shared::start(&shell, &format!("limits.max_connections = 32\n{}", api.source(&shell)))
            .await;
    let booking = message(json!({ "text": "book" }));
    let booked = begin_with(&server.greedy, &booking).await.json["task"]["id"].take();
    let held = join_all((0..28).map(|_| server.greedy.say("hold")));
    let (replies, ()) = tokio::join!(held, async {
        api.until_calls(29).await;
        assert_refused(&begin(&server.greedy, "ok").await, 429, "limits.max_connections");
        assert_eq!(begin_with(&server.greedy, &booking).await.json["task"]["id"], booked);
        let path = format!("/tasks/{}", booked.as_str().unwrap());
        assert_eq!(state(&server.greedy.get(&path).await.json), "WORKING");
        assert_eq!(
            state(&server.greedy.call(&format!("POST {path}:cancel"), "").await.json),
            "CANCELED"
        );
        assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
        api.release(29);
    });
    assert!(replies.iter().all(|reply| state(reply) == "COMPLETED"));
}
