//! A plain `duta send`, with its output piped, while the server restarts or the user gives up.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::mock::{Mock, REST, Then, ok, sse, task};
use super::shell::{Ran, Shell};
use crate::harness::Served;
use crate::relay::Relay;
use crate::serve::http::until;

const CONFIG: &str = r#"
auth.public = true
limits.drain_timeout = "1 ms"
[[agents.a.sources]]
exec = ["sh", "-c", "touch started; while [ ! -e go ]; do sleep 0.02; done; echo finished"]
read_only = true
"#;

#[tokio::test]
async fn a_send_outlasts_a_restart_and_so_does_the_library_s_blocking_one() {
    for by_library in [false, true] {
        let (home, relay) = (Shell::new(), Relay::start().await);
        let served = Served::config(&home, &format!("public_url = '{}'{CONFIG}", relay.url)).await;
        relay.lead_to(&served.url);
        let url = relay.url.clone();
        let sending = tokio::spawn(async move {
            if !by_library {
                return Shell::of(&url).text("send hi").await;
            }
            let client = duta::Client::builder(url).reconnect_for(Duration::from_secs(100));
            client.connect().await.unwrap().send("hi").await.unwrap().text()
        });
        until(async || home.path("work/started").exists()).await;
        if !by_library {
            relay.has_carried("GetTask").await;
        }
        served.stop().await;
        home.write("work/go", "");
        let served = Served::start(&home, "serve").await;
        relay.lead_to(&served.url);
        assert!(sending.await.unwrap().contains("finished"));
    }
}

#[tokio::test]
async fn ctrl_c_names_the_task() {
    let working = ok(json!({ "task": task("WORKING", &[]) }));
    let mock = Mock::agent(&[REST], [working, sse(String::new(), Then::StayOpen)]).await;
    let shell = Shell::of(&mock.url);
    let child = shell.command("send hi").spawn().unwrap();
    until(async || mock.calls().len() == 2).await;
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    let ran = Ran::of(child).await;
    assert!(ran.code == 130 && ran.stderr.contains("--wait t"), "{ran:?}");
    assert_eq!(mock.calls()[0].json()["configuration"]["returnImmediately"], true);
}
