//! An AIP agent as an upstream.

use serde_json::json;

use super::{CODE, python, serve_over_mutual_tls};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::interop::sdk::Running;
use crate::serve::http::{Http, message, state, text, until};

#[tokio::test]
async fn the_sdks_partner_is_served_as_an_a2a_agent_through_a_restart() {
    let mut process = Running::start(&mut python("partner.py"));
    let (url, shell) = (process.url().await, Shell::new());
    let (partner, config) =
        (Http::new(&url), format!("[[agents.trips.sources]]\nupstream = '{url}/rpc'\naip = true"));
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);

    let parts = json!([{ "text": "hi" }, { "data": [1, 2] }, { "raw": "AAEC", "filename": "a", "mediaType": "b/c" }, { "url": "https://a.example/f" }]);
    let mut each_kind = message(json!({}));
    each_kind["parts"] = parts.clone();
    let done = http.send(each_kind).await;
    let echoed =
        done["task"]["artifacts"][0]["parts"].as_array().unwrap_or_else(|| panic!("{done}"));
    assert_eq!(
        (state(&done), json!(echoed[..4]), &echoed[4]["data"]["leader"]),
        ("COMPLETED", parts, &json!("trips"))
    );

    let asked = http.say("ask").await;
    let question = text(&asked["task"]["status"]);
    assert!(state(&asked) == "INPUT_REQUIRED" && question.starts_with("Which city?"), "{asked}");
    assert!(question.ends_with("Shanghai?"), "{question}");
    let mut answer = message(json!({ "text": "Beijing" }));
    answer["taskId"] = asked["task"]["id"].clone();
    assert_eq!(text(&http.send(answer).await), "Beijing");
    let failed = http.say("fail").await;
    assert!(state(&failed) == "FAILED" && text(&failed).contains("no such city"), "{failed}");

    let reaches = async |states: &[&str]| {
        until(async || partner.get("/states").await.json.as_array().unwrap()[3..] == *states).await;
    };
    let canceled = http.begin("slow").await;
    reaches(&["working"]).await;
    http.call(&format!("POST /tasks/{canceled}:cancel"), "{}").await;
    let resumed = http.begin("slow").await;
    reaches(&["canceled", "working"]).await;
    served.stop().await;
    partner.call("POST /release", "").await;
    let served = Served::config(&shell, &config).await;
    assert_eq!(text(&Http::new(&served.url).once(&resumed, "COMPLETED").await), "slow");
    let states = partner.get("/states").await.json;
    assert_eq!(
        [0, 1, 2, 4].map(|at| states[at].as_str().unwrap()),
        ["completed", "completed", "failed", "completed"]
    );
}

#[tokio::test]
async fn a_task_whose_start_has_had_no_answer_is_canceled_and_is_found_again_after_a_kill() {
    let mut process = Running::start(&mut python("partner.py"));
    let (url, shell) = (process.url().await, Shell::new());
    let config = format!("[[agents.trips.sources]]\nupstream = '{url}/rpc'\naip = true");
    let (partner, served) = (Http::new(&url), Served::config(&shell, &config).await);
    let http = Http::new(&served.url);
    let reaches = async |states| until(async || partner.get("/states").await.json == states).await;
    let canceled = http.begin("block").await;
    reaches(json!(["working"])).await;
    http.call(&format!("POST /tasks/{canceled}:cancel"), "{}").await;
    reaches(json!(["canceled"])).await;
    let resumed = http.begin("block").await;
    reaches(json!(["canceled", "working"])).await;
    served.kill().await;
    partner.call("POST /release", "").await;
    let served = Served::config(&shell, &config).await;
    assert_eq!(text(&Http::new(&served.url).once(&resumed, "COMPLETED").await), "block");
}

#[tokio::test]
async fn an_upstream_is_shown_the_client_certificate_and_its_refusal_is_named() {
    let (behind, front) = (Shell::new(), Shell::new());
    let partner = serve_over_mutual_tls(&behind).await;
    let [ca, leader] = ["work/ca.pem", "work/leader.pem"].map(|file| behind.path(file));
    let source = format!(
        "{{ upstream = '{}/a/aip', aip = true, ca_cert = {ca:?}, client_cert = {leader:?} }}",
        partner.url
    );
    let config = format!(
        "[agents.own]\naip_id = '{CODE}'\nsources = [{source}]\n[agents.forged]\nsources = [{source}]"
    );
    let served = Served::config(&front, &config).await;
    assert_eq!(text(&Http::new(&format!("{}/own", served.url)).say("hello").await), "hello");
    let refused = text(&Http::new(&format!("{}/forged", served.url)).say("hello").await);
    assert!(refused.contains("`senderId` must be"), "{refused}");
}
