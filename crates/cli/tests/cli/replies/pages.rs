//! A list that FastAPI pages by a cursor.

use serde_json::{Value, json};

use super::{Published, assert_says, call_in, data};
use crate::serve::http::{state, text};

fn numbers(range: std::ops::Range<u8>) -> Value {
    range.collect()
}

#[tokio::test]
async fn each_page_gives_the_call_for_the_next_and_never_the_key_in_its_link() {
    let site = Published::start(|service| service.config("", &service.with_key())).await;
    let first = site.http.say("rows limit=20").await;
    assert!(text(&first).starts_with("This is not the whole list."), "{first}");
    let call = json!({ "skill": "rows", "input": { "limit": 20, "cursor": "20" } });
    assert_eq!(first["task"]["artifacts"][0]["parts"][0]["metadata"]["nextPage"], call);
    assert_says(data(&first)["next"].as_str().unwrap(), &["api_key=[hidden]"]);
    assert!(!site.shell.has_stored("SECRET"));

    let last = site.http.say(call_in(&text(&first))).await;
    assert_eq!(data(&last)["results"], numbers(20..25));
    assert!(text(&last).starts_with("This is the end of the list"), "{last}");
}

#[tokio::test]
async fn gathering_stops_at_the_number_asked_for_or_at_the_end() {
    let site = Published::start(|service| service.config("", &service.with_key())).await;
    let some = site.http.say("rows duta_pages=2").await;
    assert_eq!(data(&some)["results"], numbers(0..20));
    assert_eq!(data(&site.http.say(call_in(&text(&some))).await)["results"], numbers(20..25));

    let all = site.http.say("rows duta_pages=99").await;
    assert_eq!(data(&all), &json!({ "results": numbers(0..25), "next": null }));
    assert!(text(&all).starts_with("This is the whole list. It has 25 items, from 3 pages."));
}

#[tokio::test]
async fn the_pages_before_a_failure_are_kept_and_are_not_called_the_whole() {
    let site = Published::plain().await;
    site.service.control(json!({ "is_busy": true })).await;
    let some = site.http.say("rows duta_pages=5").await;
    assert_eq!(data(&some)["results"], numbers(0..10));
    assert_says(
        &text(&some),
        &["not the whole list", "429", "retry-after: 3600", r#""cursor":"10""#],
    );
}

#[tokio::test]
async fn gathering_finds_out_that_pages_count_from_0_and_that_a_total_is_the_pages_own() {
    let all = Published::plain().await.http.say("sheets duta_pages=9").await;
    assert_eq!(data(&all)["items"], numbers(0..25));
    assert!(text(&all).starts_with("This is the whole list. It has 25 items"), "{all}");
}

#[tokio::test]
async fn two_pages_of_zeros_are_not_one_page_twice() {
    let all = Published::plain().await.http.say("rainfall duta_pages=9").await;
    assert_eq!(data(&all)["values"], json!([0, 0, 0, 0, 7]));
}

#[tokio::test]
async fn a_page_that_is_an_error_or_never_comes_loses_none_of_those_before() {
    let site = Published::start(|service| service.config("limits.turn_timeout = '5 s'", "")).await;
    for (then, why) in [("complain", "quota exceeded"), ("stall", "no time")] {
        let some = site.http.say(&format!("sheets duta_pages=9 then={then}")).await;
        assert_eq!(data(&some)["items"], numbers(0..20));
        assert_says(&text(&some), &["the whole list", why, r#""page":2"#]);
    }
}

#[tokio::test]
async fn any_skill_takes_duta_pages_and_no_api_sees_it() {
    let site = Published::plain().await;
    let echoed = site.http.say("echo duta_pages=3").await;
    assert_eq!(state(&echoed), "COMPLETED");
    assert!(data(&echoed)["url"].as_str().unwrap().ends_with("/echo"));
    assert_says(&text(&site.http.say("rows duta_pages=all").await), &["a whole number"]);
}
