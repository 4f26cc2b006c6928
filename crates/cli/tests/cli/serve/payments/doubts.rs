//! A settlement whose outcome the facilitator leaves in doubt.

use std::time::Duration;

use duta::types::Timestamp;
use serde_json::{Value, json};

use super::chain::{Chain, paying, said};
use super::{book, hold, let_go, resolve, runs, states, until_run};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::admin::{browser::browse, console_address};
use crate::serve::http::{Http, state, text, until};
use crate::serve::scratch::Scratch;

const FAILED: &str = "invalid_exact_evm_transaction_failed";

async fn buy(chain: &Chain, http: &Http) -> Value {
    let offer = http.say("goods").await;
    http.send(paying(&offer, &chain.sign(said(&offer, "required")).await)).await["task"].take()
}

/// The first answer is lost, and then the facilitator finds no funds, as often as it is asked.
async fn lose_an_answer(chain: &Chain, refusals: usize) {
    drop(chain.fault("before settling", "fail").await);
    for _ in 0..refusals {
        drop(chain.fault("before settling", "insufficient_funds").await);
    }
}

#[track_caller]
fn assert_held(task: &Value) {
    assert_eq!((state(task), &*text(task)), ("AUTH_REQUIRED", ""), "{task}");
    assert!(said(task, "required").is_null(), "{task}");
}

#[tokio::test]
async fn a_failure_after_a_broadcast_asks_for_no_second_payment_and_is_held_across_restarts() {
    for store in [String::new(), format!("database = '{}'\n", Scratch::new().await.url())] {
        let (chain, shell) = (Chain::start().await, Shell::new());
        let served = Served::config(&shell, &(store + &chain.config(&shell, "").await)).await;
        drop(chain.fault("after broadcasting", FAILED).await);
        let held = buy(&chain, &Http::new(&served.url)).await;
        assert_held(&held);
        let id = held["id"].as_str().unwrap();

        served.stop().await;
        let served = Served::start(&shell, "serve").await;
        let http = Http::new(&served.url);
        assert_held(&http.once(id, "AUTH_REQUIRED").await);
        let cancel = http.call(&format!("POST /tasks/{id}:cancel"), "{}").await;
        assert_eq!(cancel.reason(), "TASK_NOT_CANCELABLE");
        assert_eq!(book(&shell, "--open").await[0]["state"], "unconfirmed");

        resolve(&shell, "paid --transaction 0xabc").await;
        let done = http.once(id, "COMPLETED").await;
        assert_eq!((&*text(&done), runs(&shell), chain.charges().await), ("goods", 1, 1));
        assert_eq!(said(&done, "receipts")[0]["transaction"], "0xabc");
        let trail = shell.text(&format!("audit export --task {id}")).await;
        assert!(trail.lines().any(|it| it.contains("ResolvePayment") && it.contains(r#""paid""#)));
        shell.text("audit verify").await;
    }
}

#[tokio::test]
async fn the_console_shows_a_payment_in_doubt_until_it_is_resolved() {
    let (chain, shell, token) = (Chain::start().await, Shell::new(), "t".repeat(32));
    let admin = format!("admin = '127.0.0.1:0'\nadmin_token = '{token}'\n");
    let served = Served::config(&shell, &(admin + &chain.config(&shell, "").await)).await;
    drop(chain.fault("after broadcasting", FAILED).await);
    assert_held(&buy(&chain, &Http::new(&served.url)).await);
    let address = format!("{}/#token={token}", console_address(&served).await);
    browse("doubt.js", &[&address, "open"]).await;
    resolve(&shell, "paid --transaction 0xabc").await;
    browse("doubt.js", &[&address, "resolved"]).await;
}

#[tokio::test]
async fn a_refusal_after_a_lost_answer_releases_nothing_until_an_operator_decides() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config =
        chain.config(&shell, "").await.replace("network = ", "max_timeout = 60, network = ");
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    lose_an_answer(&chain, 3).await;
    let held = buy(&chain, &http).await;
    assert_held(&held);
    let payment = book(&shell, "").await[0]["id"].take();
    let refused = shell.run(&format!("payment resolve {payment} refunded")).await;
    assert!(
        refused.code == 1 && refused.stderr.contains("paid or unpaid or waived"),
        "{refused:?}"
    );

    // Until the first payment has expired, a second one could make the buyer pay twice.
    let give_up = format!("payment resolve {payment} unpaid");
    let early = shell.run(&give_up).await;
    assert!(early.code == 1 && early.stderr.contains("can be mined until"), "{early:?}");
    let expiry = book(&shell, "").await[0]["minableUntil"].take();
    let expiry: Timestamp = serde_json::from_value(expiry).unwrap();
    let left = expiry.millis() - Timestamp::now().millis();
    tokio::time::sleep(Duration::from_millis(left.try_into().unwrap_or(0))).await;
    until(async || shell.run(&give_up).await.code == 0).await;
    let unpaid = http.once(held["id"].as_str().unwrap(), "INPUT_REQUIRED").await;
    let done = http.send(paying(&unpaid, &chain.sign(said(&unpaid, "required")).await)).await;
    assert_eq!((&*text(&done), runs(&shell), chain.charges().await), ("goods", 1, 1));
    assert_eq!(states(&shell).await, ["replaced", "paid"]);
}

#[tokio::test]
async fn the_token_says_whether_a_payment_in_doubt_was_transferred_canceled_or_diverted() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = chain.config_with_node(&shell, "read_only = true").await;
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    drop(chain.fault("after broadcasting", FAILED).await);
    let done = buy(&chain, &http).await;
    assert_eq!((&*text(&done), chain.charges().await), ("goods", 1));
    assert_eq!(said(&done, "receipts")[0]["transaction"].as_str().unwrap().len(), 66);

    for (how, why) in [("cancel", "canceled"), ("divert", "another transfer")] {
        hold(&shell);
        let ran = runs(&shell);
        let (id, payment) = chain.pay(&http).await;
        until_run(&shell, ran + 1).await;
        chain.misuse(how, &payment).await;
        let_go(&shell);
        let unpaid = http.once(&id, "INPUT_REQUIRED").await;
        assert!(text(&unpaid).is_empty() && unpaid["status"].to_string().contains(why), "{unpaid}");
    }
    assert_eq!(states(&shell).await, ["paid", "unpaid", "unpaid"]);
}

#[tokio::test]
async fn an_unused_payment_in_doubt_is_waited_for_until_it_is_mined_or_has_expired() {
    for is_mined in [true, false] {
        let (chain, shell) = (Chain::start().await, Shell::new());
        let served = Served::config(&shell, &chain.config_with_node(&shell, "").await).await;
        let http = Http::new(&served.url);
        lose_an_answer(&chain, 1).await;
        let asked_again = chain.fault("before settling", "wait").await;
        let (id, payment) = chain.pay(&http).await;
        asked_again.await;
        until(async || chain.state().await["struck"] == 3).await;
        let waiting = http.get(&format!("/tasks/{id}")).await.json;
        assert_eq!((state(&waiting), &*text(&waiting)), ("WORKING", ""));

        match is_mined {
            true => chain.settle(&payment).await,
            false => chain.misuse("outwait", &payment).await,
        }
        chain.resume().await;
        let end = http.once(&id, if is_mined { "COMPLETED" } else { "INPUT_REQUIRED" }).await;
        let (result, error) =
            if is_mined { ("goods", json!(null)) } else { ("", json!("SETTLEMENT_FAILED")) };
        assert_eq!((&*text(&end), said(&end, "error")), (result, &error));
        assert_eq!(chain.charges().await, u64::from(is_mined));
    }
}
