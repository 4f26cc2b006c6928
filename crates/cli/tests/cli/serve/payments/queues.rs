//! A paid call that waits for its source has not started, and its payment has not been used.

use serde_json::json;

use super::chain::{Chain, begin, paying, said};
use super::mandates::{Store, receipt};
use super::{hold, let_go, runs, states, until_run};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state, until};

async fn serve(shell: &Shell, config: &str) -> (Http, Served) {
    let served =
        Served::config(shell, &config.replacen("exec =", "max_calls = 1, exec =", 1)).await;
    (Http::new(&served.url), served)
}

async fn assert_canceled_unstarted(http: &Http, id: &str) {
    http.once(id, "SUBMITTED").await;
    let canceled = http.call(&format!("POST /tasks/{id}:cancel"), "{}").await;
    assert_eq!(state(&canceled.json), "CANCELED");
    assert!(canceled.text.contains("it never ran"), "{canceled:?}");
}

#[tokio::test]
async fn a_queued_payment_is_unused_until_its_turn_and_its_call_runs_after_a_kill() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = format!("limits.max_running = 6\n{}", chain.config(&shell, "").await)
        .replace("network =", "max_unsettled = 9, network =");
    let (http, served) = serve(&shell, &config).await;
    hold(&shell);
    chain.pay(&http).await;
    until_run(&shell, 1).await;
    let ((canceled, unused), (kept, _)) = (chain.pay(&http).await, chain.pay(&http).await);
    http.once(&kept, "SUBMITTED").await;

    // An offer needs no slot, but one more payment would pass half of the caller's tasks.
    let offer = http.say("goods").await;
    let payment = chain.sign(said(&offer, "required")).await;
    let refused = http.call("POST /message:send", json!({ "message": paying(&offer, &payment) }));
    assert!(refused.await.text.contains("at most 3 running tasks at one source"));
    assert_canceled_unstarted(&http, &canceled).await;
    assert_eq!(states(&shell).await, ["accepted"]);

    served.kill().await;
    let_go(&shell);
    let (http, _served) = serve(&shell, &config).await;
    http.once(&kept, "COMPLETED").await;
    assert_eq!(state(&http.send(paying(&offer, &unused)).await), "COMPLETED");
    assert_eq!((runs(&shell), chain.charges().await), (3, 2));
}

#[tokio::test]
async fn a_buyer_who_waits_for_credit_leaves_the_slot_to_others() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = chain.config(&shell, "").await;
    let (http, _served) = serve(&shell, &config).await;
    let settling = chain.fault("before settling", "wait").await;
    let (first, _) = chain.pay(&http).await;
    settling.await;
    let (second, _) = chain.pay(&http).await;
    until(async || http.get(&format!("/tasks/{second}")).await.text.contains("earlier work")).await;

    // This payment is refused only once its turn has had the slot.
    let offer = http.say("goods").await;
    assert_eq!(said(&http.send(paying(&offer, &json!({}))).await, "status"), "payment-failed");
    chain.resume().await;
    for task in [first, second] {
        http.once(&task, "COMPLETED").await;
    }
}

#[tokio::test]
async fn a_queued_order_uses_no_mandate_and_is_placed_after_a_kill() {
    let store = Store::new("").await;
    let (shell, (http, served)) = (&store.shell, serve(&store.shell, &store.config).await);
    let mut orders = Vec::new();
    for tea in ["green", "black", "white"] {
        store.allow(json!([])).await;
        orders.push(store.close(&http, tea).await);
    }
    hold(shell);
    begin(&http, orders.remove(0)).await;
    until_run(shell, 1).await;
    assert_canceled_unstarted(&http, &begin(&http, orders.remove(0)).await).await;
    let kept = begin(&http, orders.remove(0)).await;
    assert_eq!(states(shell).await.len(), 1);

    served.kill().await;
    let_go(shell);
    let (http, _served) = serve(shell, &store.config).await;
    assert_eq!((&*receipt(&http.once(&kept, "COMPLETED").await), runs(shell)), ("Success", 2));
}
