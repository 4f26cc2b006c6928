//! The client and its commands against Duta's own server.

use duta_client::Client;
use duta_types::{StreamResponse, Task, TaskState};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::mock::{REST, RPC, card};
use super::shell::{Shell, in_time};
use crate::harness::Served;

/// Relays connections to `server` while the switch that it returns is on, and cuts them when not.
async fn relay(server: &str) -> (String, watch::Sender<bool>) {
    let server = server.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (switch, on) = watch::channel(true);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut on) = (TcpStream::connect(&server).await.unwrap(), on.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = on.wait_for(|on| !on) => {}
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                }
            });
        }
    });
    (url, switch)
}

#[tokio::test]
async fn a_cut_stream_replays_exactly_what_it_missed_though_the_task_has_ended_since() {
    let shell = Shell::new();
    let script = "read -r gate; echo one
        while [ ! -e \"$gate\" ] && [ -e work.sh ]; do sleep 0.05; done; echo two";
    shell.write("work/work.sh", script);
    let server = Served::start(&shell, "serve --exec 'sh work.sh'").await;
    let direct = Client::connect(&server.url).await.unwrap();
    for (gate, wire) in [("rpc", RPC), ("rest", REST)] {
        let (url, switch) = relay(&server.url).await;
        let card = shell.write("card.json", card(&url, &[wire]).to_string());
        let client = Client::connect(card.to_str().unwrap()).await.unwrap();
        let (mut events, mut task) = (client.stream(gate).await.unwrap(), Task::default());
        while task.text() != "one\n" {
            task.apply(in_time(events.next()).await.unwrap().unwrap());
        }

        switch.send(false).unwrap();
        shell.write(&format!("work/{gate}"), "");
        let mut ending = direct.poll(task.id.as_str()).await.unwrap();
        while in_time(ending.next()).await.transpose().unwrap().is_some() {}
        switch.send(true).unwrap();

        while let Some(event) = in_time(events.next()).await.transpose().unwrap() {
            assert!(!matches!(event, StreamResponse::Task(_)), "no replay: {event:?}");
            task.apply(event);
        }
        assert_eq!((task.status.state, &*task.text()), (TaskState::Completed, "one\ntwo\n"));
    }
}

#[tokio::test]
async fn the_resume_line_of_a_task_that_needs_sign_in_completes_it() {
    let shell = Shell::new();
    let demo = Served::start(&shell, "demo").await;
    let banner = demo.said("duta_").await;
    let key = banner.split_whitespace().find(|word| word.starts_with("duta_")).unwrap();
    for flags in ["", "--stream", "--transport http+json", "--a2a-version 0.3"] {
        let paused = shell.text(&format!("send -a {} list_parcels {flags}", demo.url)).await;
        let resume = paused.lines().find_map(|line| line.strip_prefix("Resume: duta ")).unwrap();
        let done = shell.text(&resume.replace("<key>", key).replace("<reply>", "go on")).await;
        assert!(done.contains("State: TASK_STATE_COMPLETED"), "{done}");
    }
    assert_eq!(demo.stop().await.code, 0);
}
