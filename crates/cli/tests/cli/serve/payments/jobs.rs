//! Nothing is paid or ordered while a job is still being followed, through a kill too, and its
//! buyer cannot cancel it.

use serde_json::json;

use super::chain::{Chain, paying, said};
use super::mandates::{Store, receipt};
use super::{states, work};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::replies::Service;
use crate::serve::http::{Http, message};

/// Sends the `answer` that starts a job, kills the server while it follows that, and starts another.
async fn kill_during_job(
    (shell, served): (&Shell, Served),
    service: &Service,
    answer: serde_json::Value,
) -> Served {
    let cancel = format!("POST /tasks/{}:cancel", answer["taskId"].as_str().unwrap());
    let request = json!({ "message": answer, "configuration": { "returnImmediately": true } });
    Http::new(&served.url).call("POST /message:send", request).await;
    service.next_look().await;
    served.kill().await;
    let served = Served::start(shell, "serve").await;
    service.next_look().await;
    assert_eq!(Http::new(&served.url).call(&cancel, "{}").await.reason(), "TASK_NOT_CANCELABLE");
    assert_eq!(states(shell).await, ["accepted"]);
    served
}

#[tokio::test]
async fn a_payment_is_settled_only_once_the_job_is_done() {
    let (chain, service, shell) = (Chain::start().await, Service::start().await, Shell::new());
    let config = chain.config(&shell, "").await.replace(&work(&shell), &service.source());
    let served = Served::config(&shell, &config.replace("skills.run", "skills.make_report")).await;
    let offer = Http::new(&served.url).say("make_report").await;
    let payment = chain.sign(said(&offer, "required")).await;
    let served = kill_during_job((&shell, served), &service, paying(&offer, &payment)).await;
    assert_eq!(chain.charges().await, 0);

    let jobs = service.control(json!({ "job": 0, "is": "done" })).await["jobs"].take();
    let task =
        Http::new(&served.url).once(offer["task"]["id"].as_str().unwrap(), "COMPLETED").await;
    assert_eq!((said(&task, "status"), chain.charges().await), (&json!("payment-completed"), 1));
    assert_eq!(jobs, json!(["done"]));
}

#[tokio::test]
async fn a_receipt_says_ordered_only_once_the_job_is_done() {
    let (mut store, service) = (Store::new("").await, Service::start().await);
    let command = format!("{}, skill = 'order'", work(&store.shell));
    store.config = (store.config.replace(&command, &service.source()))
        .replace("skills.order", "skills.make_report")
        .replace("order = 'order'", "order = 'make_report'");
    let (served, http) = store.serve().await;
    store.allow(json!([])).await;
    let offer = http.send(message(json!({ "text": "make_report" }))).await;
    let answer = store.answer(&offer, "--signing-key agent.pem --open open.json").await;
    let served = kill_during_job((&store.shell, served), &service, answer).await;

    let jobs = service.control(json!({ "job": 0, "is": "done" })).await["jobs"].take();
    let task =
        Http::new(&served.url).once(offer["task"]["id"].as_str().unwrap(), "COMPLETED").await;
    assert_eq!((&*receipt(&task), jobs), ("Success", json!(["done"])));
    assert_eq!(states(&store.shell).await, ["ordered"]);
}
