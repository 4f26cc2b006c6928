//! A buyer who tries to stop what it has paid for, or to let its payment run out.

use serde_json::{Value, json};

use super::chain::{Chain, begin, paying, said};
use super::mandates::{Store, receipt};
use super::{hold, let_go, resolve, states, until_run};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state, text, until};
use crate::serve::scratch::Scratch;

async fn replicas(shell: &Shell, config: &str) -> [(Http, Served); 2] {
    let config = format!("database = '{}'\n{config}", Scratch::new().await.url());
    let both = [Served::config(shell, &config).await, Served::start(shell, "serve").await];
    both.map(|served| (Http::new(&served.url), served))
}

async fn assert_not_cancelable(http: &Http, id: &str) {
    let reply = http.call(&format!("POST /tasks/{id}:cancel"), "{}").await;
    assert_eq!(reply.reason(), "TASK_NOT_CANCELABLE");
}

/// Pays with the least time left that is taken.
async fn pay_briefly(chain: &Chain, http: &Http, order: &str) -> String {
    let offer = http.say(order).await;
    let mut brief: Value = said(&offer, "required").clone();
    brief["accepts"][0]["maxTimeoutSeconds"] = 34.into();
    begin(http, paying(&offer, &chain.sign(&brief).await)).await
}

#[tokio::test]
async fn no_replica_cancels_a_task_whose_settlement_has_begun() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = chain.config(&shell, "read_only = true").await;
    let [(runner, _a), (other, _b)] = replicas(&shell, &config).await;
    let settling = chain.fault("before settling", "wait").await;
    let (id, _) = chain.pay(&runner).await;
    settling.await;
    assert_not_cancelable(&other, &id).await;
    assert_not_cancelable(&runner, &id).await;
    chain.resume().await;
    assert_eq!((&*text(&other.once(&id, "COMPLETED").await), chain.charges().await), ("goods", 1));

    // Work without effects can still be canceled before then, and is not charged.
    hold(&shell);
    let (id, _) = chain.pay(&runner).await;
    until_run(&shell, 2).await;
    assert_eq!(
        state(&other.call(&format!("POST /tasks/{id}:cancel"), "{}").await.json),
        "CANCELED"
    );
    assert_eq!(chain.charges().await, 1);
}

#[tokio::test]
async fn paid_work_with_effects_is_stopped_by_no_cancel_and_no_deadline_of_its_buyer() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let [(runner, _a), (other, _b)] = replicas(&shell, &chain.config(&shell, "").await).await;
    hold(&shell);
    let offer = runner.say("goods").await;
    let mut message = paying(&offer, &chain.sign(said(&offer, "required")).await);
    let deadline = duta::types::Timestamp::now().after(std::time::Duration::from_secs(4));
    message["metadata"][duta::types::Budget::EXTENSION] =
        json!({ "budget": { "deadline": deadline } });
    let id = begin(&runner, message).await;
    until_run(&shell, 1).await;
    assert_not_cancelable(&runner, &id).await;
    assert_not_cancelable(&other, &id).await;
    let params = json!({ "name": "duta_task", "arguments": { "task_id": id, "action": "cancel" } });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let host = other.with("accept", "application/json").with("mcp-protocol-version", "2025-11-25");
    let reply = host.call("POST /mcp", request).await.text;
    assert!(reply.contains("cannot be canceled"), "{reply}");

    until(async || duta::types::Timestamp::now() > deadline).await;
    let_go(&shell);
    assert_eq!((&*text(&runner.once(&id, "COMPLETED").await), chain.charges().await), ("goods", 1));
}

#[tokio::test]
async fn an_order_under_a_mandate_cannot_be_canceled_once_it_is_being_placed() {
    let store = Store::new("").await;
    let (_served, http) = store.serve().await;
    store.allow(json!([])).await;
    hold(&store.shell);
    let id = begin(&http, store.close(&http, "green").await).await;
    until_run(&store.shell, 1).await;
    assert_not_cancelable(&http, &id).await;
    let_go(&store.shell);
    assert_eq!(receipt(&http.once(&id, "COMPLETED").await), "Success");
}

#[tokio::test]
async fn a_payment_that_nears_expiry_is_settled_during_the_work_and_listed_if_that_then_fails() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config =
        chain.config(&shell, "").await.replace("network = ", "max_unsettled = 2, network = ");
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    hold(&shell);
    let done = pay_briefly(&chain, &http, "goods").await;
    until_run(&shell, 1).await;
    let failed = pay_briefly(&chain, &http, "fail").await;
    until(async || states(&shell).await == ["paid", "paid"]).await;
    assert_eq!(chain.charges().await, 2);

    let_go(&shell);
    let (done, failed) = (http.once(&done, "COMPLETED").await, http.once(&failed, "FAILED").await);
    assert_eq!((&*text(&done), &said(&done, "receipts")[0]["success"]), ("goods", &json!(true)));
    assert!(text(&failed).contains("had already been settled"), "{failed}");
    assert_eq!(states(&shell).await, ["paid", "undelivered"]);
    resolve(&shell, "refunded").await;
    assert_eq!(chain.state().await["settlements"], 2);
}

#[tokio::test]
async fn work_that_outlasts_a_brief_payment_is_paid_for_and_a_kill_does_not_hide_that() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let served = Served::config(&shell, &chain.config(&shell, "").await).await;
    let http = Http::new(&served.url);
    hold(&shell);
    let id = pay_briefly(&chain, &http, "goods").await;
    until(async || states(&shell).await == ["paid"]).await;

    // The work is cut short after all, so the seller is shown that it has been paid for nothing.
    served.kill().await;
    let served = Served::start(&shell, "serve").await;
    let failed = Http::new(&served.url).once(&id, "FAILED").await;
    let_go(&shell);
    assert!(text(&failed).contains("had already been settled"), "{failed}");
    assert_eq!((states(&shell).await, chain.charges().await), (vec!["undelivered".to_owned()], 1));
}
