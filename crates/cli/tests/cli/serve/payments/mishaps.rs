//! Kills, cancels and a facilitator that fails, at each step of a sale.

use serde_json::json;

use super::chain::{Chain, paying, said};
use super::{book, runs, states};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::admin::browser::browse;
use crate::serve::http::{Http, text, until};
use crate::serve::scratch::Scratch;

/// Kills the server at each step of a sale of its own.
async fn survive_kills(store: &str, is_read_only: bool) {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = store.to_owned()
        + &chain.config_with_node(&shell, &format!("read_only = {is_read_only}")).await;
    let mut served = Served::config(&shell, &config).await;
    for step in ["offer", "verify", "work", "before settling", "after settling", "end"] {
        let (http, ran, charged) = (Http::new(&served.url), runs(&shell), chain.charges().await);
        let (id, payment) = match step {
            "offer" => {
                let offer = http.say("goods").await;
                (
                    offer["task"]["id"].as_str().unwrap().to_owned(),
                    chain.sign(said(&offer, "required")).await,
                )
            }
            "work" => {
                shell.write("work/hold", "");
                (chain.pay(&http).await, until(async || runs(&shell) > ran).await).0
            }
            "end" => {
                let (id, payment) = chain.pay(&http).await;
                http.once(&id, "COMPLETED").await;
                (id, payment)
            }
            point => {
                let struck = chain.fault(point, "hang").await;
                let (id, payment) = chain.pay(&http).await;
                struck.await;
                assert_eq!(text(&http.get(&format!("/tasks/{id}")).await.json), "", "{step}");
                (id, payment)
            }
        };
        served.kill().await;
        let _ = std::fs::remove_file(shell.path("work/hold"));
        served = Served::config(&shell, &config).await;
        let http = Http::new(&served.url);
        if step == "offer" {
            http.send(paying(&json!({ "id": id }), &payment)).await;
        }
        let (end, result, more_runs, charge, entry) = match step {
            "work" if is_read_only => ("COMPLETED", "goods", 2, 1, "paid"),
            "work" => ("FAILED", "nothing was charged", 1, 0, "interrupted"),
            _ => ("COMPLETED", "goods", 1, 1, "paid"),
        };
        assert!(text(&http.once(&id, end).await).contains(result), "{step}");
        assert_eq!(
            said(&http.send(paying(&http.say("more").await, &payment)).await, "error"),
            "DUPLICATE_NONCE"
        );
        assert_eq!(
            (runs(&shell) - ran, chain.charges().await - charged),
            (more_runs, charge),
            "{step}"
        );
        assert_eq!(states(&shell).await.last().unwrap(), entry, "{step}");
    }
}

#[tokio::test]
async fn a_kill_at_any_step_charges_at_most_once_and_loses_no_result_that_was_paid_for() {
    survive_kills("", false).await;
}

#[tokio::test]
async fn read_only_work_is_run_again_for_the_same_payment() {
    survive_kills("", true).await;
}

#[tokio::test]
async fn so_it_is_when_another_replica_takes_over() {
    survive_kills(&format!("database = '{}'\n", Scratch::new().await.url()), false).await;
}

#[tokio::test]
async fn a_facilitator_that_fails_is_asked_again_and_no_cancel_comes_between_payment_and_result() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let served = Served::config(&shell, &chain.config(&shell, "").await).await;
    let http = Http::new(&served.url);
    drop(chain.fault("verify", "fail").await);
    let (id, payment) = chain.pay(&http).await;
    let waiting = http.once(&id, "INPUT_REQUIRED").await;
    assert_eq!((said(&waiting, "status"), runs(&shell)), (&json!("payment-required"), 0));

    let struck = chain.fault("before settling", "fail").await;
    drop((
        chain.fault("before settling", "fail").await,
        chain.fault("before settling", "fail").await,
    ));
    let cancel = async {
        struck.await;
        http.call(&format!("POST /tasks/{id}:cancel"), "{}").await.status
    };
    let (done, canceled) = tokio::join!(http.send(paying(&waiting, &payment)), cancel);
    assert_ne!(canceled, 200);
    assert_eq!((&*text(&done), runs(&shell), chain.charges().await), ("goods", 1, 1));
}

#[tokio::test]
async fn a_facilitator_s_own_trouble_is_not_taken_for_a_verdict_on_the_payment() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let served = Served::config(&shell, &chain.config_with_node(&shell, "").await).await;
    let http = Http::new(&served.url);
    drop(chain.fault("verify", "invalid_exact_evm_failed_to_check_nonce").await);
    let (id, payment) = chain.pay(&http).await;
    let waiting = http.once(&id, "INPUT_REQUIRED").await;
    assert_eq!(said(&waiting, "status"), "payment-required");

    drop(chain.fault("after settling", "invalid_exact_evm_failed_to_get_receipt").await);
    let done = http.send(paying(&waiting, &payment)).await;
    assert_eq!((&*text(&done), chain.charges().await), ("goods", 1));
}

#[tokio::test]
async fn work_that_could_not_be_settled_is_shown_to_the_operator_and_sold_without_a_second_run() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = format!("admin = '127.0.0.1:0'\nadmin_token = '{0}'\n", "t".repeat(32))
        + &chain.config_with_node(&shell, "").await;
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    http.once(&chain.pay(&http).await.0, "COMPLETED").await;

    // The buyer spends its payment elsewhere while the work is being done.
    shell.write("work/hold", "");
    let (id, payment) = chain.pay(&http).await;
    until(async || runs(&shell) == 2).await;
    chain.misuse("divert", &payment).await;
    std::fs::remove_file(shell.path("work/hold")).unwrap();
    let unpaid = http.once(&id, "INPUT_REQUIRED").await;
    assert_eq!((said(&unpaid, "status"), &*text(&unpaid)), (&json!("payment-failed"), ""));
    assert_eq!(book(&shell, "--open").await[0]["taskId"], id);
    let console = crate::serve::admin::console_address(&served).await;
    browse("payments.js", &[&format!("{console}/#token={}", "t".repeat(32))]).await;

    let done = http.send(paying(&unpaid, &chain.sign(said(&unpaid, "required")).await)).await;
    assert_eq!((&*text(&done), runs(&shell)), ("goods", 2));
    assert_eq!(states(&shell).await, ["paid", "replaced", "paid"]);
}
