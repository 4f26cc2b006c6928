//! The method `stream`.

use serde_json::Value;

use super::{DESK, ask, command, request, signed_in, with_param};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Events, Http};

async fn open(http: &Http, command: Value) -> Events {
    http.events("POST /desk/aip/stream", request("stream", command)).await
}

/// The sequence number of each event up to the one that says `last`, with its state or its text.
async fn read_until(events: &mut Events, last: &str) -> Vec<(u64, String)> {
    let mut read = Vec::<(u64, String)>::new();
    while read.last().is_none_or(|(_, said)| said != last) {
        let (_, event) = events.next().await.unwrap_or_else(|| panic!("{read:?}"));
        let data = &event["result"]["eventData"];
        let said =
            data["status"]["state"].as_str().or(data["product"]["dataItems"][0]["text"].as_str());
        read.push((
            event["result"]["eventSeq"].as_u64().unwrap(),
            said.unwrap_or_default().to_owned(),
        ));
    }
    assert!(read.is_sorted_by(|one, next| one.0 < next.0), "{read:?}");
    read
}

#[tokio::test]
async fn a_stream_stays_open_through_each_round_until_its_leader_completes_the_task() {
    let shell = Shell::new();
    let served = Served::config(&shell, DESK).await;
    let ann = signed_in(&served, "ann");
    let mut events = open(&ann, command("start", "t", "one")).await;
    let first = read_until(&mut events, "awaiting-completion").await;
    assert!(first[0].1 == "accepted" && first.iter().any(|it| it.1 == "one"), "{first:?}");
    ask(&ann, command("continue", "t", "two")).await;
    let second = read_until(&mut events, "awaiting-completion").await;
    assert!(
        second[0].0 > first.last().unwrap().0 && second.iter().any(|it| it.1 == "two"),
        "{second:?}"
    );
    ask(&ann, command("complete", "t", "")).await;
    let end = read_until(&mut events, "completed").await;
    assert!(end.len() == 1 && events.next().await.is_none(), "{end:?}");

    let after = |sequence: u64| with_param(command("re-stream", "t", ""), "lastEventSeq", sequence);
    let replayed = read_until(&mut open(&ann, after(first[1].0)).await, "completed").await;
    assert_eq!(replayed, [second, end.clone()].concat());
    assert!(open(&ann, after(end[0].0)).await.next().await.is_none());
    let early = ann.call("POST /desk/aip", request("stream", after(u64::MAX))).await;
    assert!(early.text.contains("later than the task's last event"), "{early:?}");
}

#[tokio::test]
async fn a_stream_that_is_cut_goes_on_after_its_last_event() {
    let shell = Shell::new();
    let served = Served::config(&shell, DESK).await;
    let ann = signed_in(&served, "ann");
    let before = read_until(&mut open(&ann, command("start", "t", "slow")).await, "slow").await;
    let again = with_param(command("re-stream", "t", ""), "lastEventSeq", before.last().unwrap().0);
    let mut events = open(&ann, again).await;
    shell.write("work/go", "");
    let rest = read_until(&mut events, "awaiting-completion").await;
    assert!(
        rest[0].0 > before.last().unwrap().0 && rest.iter().all(|it| it.1 != "slow"),
        "{rest:?}"
    );
    assert_eq!(ask(&ann, command("cancel", "t", "")).await, "canceled slow");
    read_until(&mut events, "canceled").await;
    assert!(events.next().await.is_none());
}
