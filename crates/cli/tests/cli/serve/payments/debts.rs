//! A buyer who has had an effect and has not paid for it.

use std::time::Duration;

use duta::types::Timestamp;
use serde_json::{Value, json};

use super::chain::{Chain, begin, paying, said};
use super::{hold, let_go, resolve, runs, states, until_run, work};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, text, until};
use crate::serve::mcp_source::Site;
use crate::serve::scratch::Scratch;

const KEYS: &str =
    "auth.api_keys = [{ caller = 'ann', key = 'of ann' }, { caller = 'bob', key = 'of bob' }]\n";

/// Moves the buyer's funds to its other wallet during the work, and returns the task that is unpaid.
async fn default_on(chain: &Chain, shell: &Shell, http: &Http) -> Value {
    hold(shell);
    let ran = runs(shell);
    let (id, _) = chain.pay(http).await;
    until_run(shell, ran + 1).await;
    chain.misuse("drain", &Value::Null).await;
    drop(chain.fault("before settling", "insufficient_funds").await);
    let_go(shell);
    http.once(&id, "INPUT_REQUIRED").await
}

async fn pay_for(chain: &Chain, http: &Http, offer: &Value, has_other_wallet: bool) -> Value {
    http.send(paying(offer, &chain.sign_as(said(offer, "required"), has_other_wallet).await)).await
}

#[track_caller]
fn assert_owes(reply: &Value) {
    let last = said(reply, "receipts").as_array().and_then(|all| all.last());
    assert_eq!(last.map(|it| &it["errorReason"]), Some(&json!("earlier_work_unpaid")), "{reply}");
}

#[tokio::test]
async fn an_unpaid_effect_holds_up_its_caller_and_its_wallet_until_it_is_paid_or_waived() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let config = KEYS.to_owned() + &chain.config(&shell, "").await;
    let served = Served::config(&shell, &config).await;
    let unpaid =
        default_on(&chain, &shell, &Http::new(&served.url).with("x-api-key", "of ann")).await;
    served.kill().await;

    let served = Served::start(&shell, "serve").await;
    let [ann, bob] = ["of ann", "of bob"].map(|key| Http::new(&served.url).with("x-api-key", key));
    let refused = pay_for(&chain, &ann, &ann.say("more").await, true).await;
    assert_owes(&refused);
    assert!(refused["task"]["status"].to_string().contains(unpaid["id"].as_str().unwrap()));
    chain.misuse("refill", &Value::Null).await;
    let of_wallet = pay_for(&chain, &bob, &bob.say("more").await, false).await;
    assert_owes(&of_wallet);
    assert!(!of_wallet.to_string().contains(unpaid["id"].as_str().unwrap()));
    assert_eq!(runs(&shell), 1);

    assert_eq!(text(&pay_for(&chain, &ann, &unpaid, false).await), "goods");
    assert_eq!(text(&pay_for(&chain, &ann, &refused, false).await), "more");

    let unpaid = default_on(&chain, &shell, &ann).await;
    resolve(&shell, "waived").await;
    assert_eq!(text(&pay_for(&chain, &ann, &ann.say("last").await, true).await), "last");
    let mut asking = message(json!({ "text": "and now?" }));
    asking["taskId"] = unpaid["id"].clone();
    assert_eq!((&*text(&ann.send(asking).await), chain.charges().await), ("goods", 3));
}

#[tokio::test]
async fn a_new_wallet_at_an_address_with_unpaid_work_pays_before_its_own_work_starts() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let served = Served::config(&shell, &chain.config(&shell, "").await).await;
    let http = Http::new(&served.url);
    default_on(&chain, &shell, &http).await;

    drop(chain.fault("before settling", "insufficient_funds").await);
    let refused = pay_for(&chain, &http, &http.say("more").await, true).await;
    assert_eq!((said(&refused, "error"), runs(&shell)), (&json!("INSUFFICIENT_FUNDS"), 1));

    hold(&shell);
    let payment = chain.sign_as(said(&refused, "required"), true).await;
    let id = begin(&http, paying(&refused, &payment)).await;
    until_run(&shell, 2).await;
    assert_eq!(chain.charges().await, 1);
    let_go(&shell);
    assert_eq!(text(&http.once(&id, "COMPLETED").await), "more");
    assert_eq!(states(&shell).await, ["unpaid", "void", "paid"]);
}

#[tokio::test]
async fn a_buyer_whose_work_was_cut_short_pays_before_its_next_work_starts() {
    for key in [Some("of ann"), None] {
        let (chain, shell) = (Chain::start().await, Shell::new());
        let served =
            Served::config(&shell, &(KEYS.to_owned() + &chain.config(&shell, "").await)).await;
        let anyone = Http::new(&served.url);
        let http = key.map_or(anyone.clone(), |key| anyone.with("x-api-key", key));
        for _ in 0..2 {
            pay_for(&chain, &http, &http.say("die").await, false).await;
        }
        assert_eq!((runs(&shell), chain.charges().await), (2, 1));
        assert_eq!(states(&shell).await, ["interrupted", "undelivered"]);
    }
}

#[tokio::test]
async fn calls_at_once_through_two_replicas_take_turns_and_leave_at_most_one_effect_unpaid() {
    let (chain, shell, database) = (Chain::start().await, Shell::new(), Scratch::new().await);
    let config = format!("database = '{}'\n", database.url()) + &chain.config(&shell, "").await;
    let servers = [Served::config(&shell, &config).await, Served::start(&shell, "serve").await];
    let http = Http::new(&servers[0].url);
    for (round, is_honest) in [(0, true), (1, false)] {
        hold(&shell);
        let pay = async |index: usize| chain.pay(&Http::new(&servers[index % 2].url)).await.0;
        let ids = futures_util::future::join_all((0..3).map(pay)).await;
        until(async || {
            let mut waiting = 0;
            for id in &ids {
                let task = http.get(&format!("/tasks/{id}")).await.json;
                waiting += usize::from(task["status"].to_string().contains("earlier work"));
            }
            assert!(runs(&shell) <= round * 3 + 1);
            waiting == 2 && runs(&shell) == round * 3 + 1
        })
        .await;
        if !is_honest {
            chain.misuse("drain", &Value::Null).await;
            drop(chain.fault("before settling", "insufficient_funds").await);
        }
        let_go(&shell);
        for id in &ids {
            http.once(id, if is_honest { "COMPLETED" } else { "INPUT_REQUIRED" }).await;
        }
    }
    assert_eq!((runs(&shell), chain.charges().await), (4, 3));
}

/// Sells an MCP tool that asks two questions.
async fn sell_questions(chain: &Chain, shell: &Shell, limits: &str) -> (Site, Served, Http) {
    let site = Site::new("mock.py stdio new").await;
    let source = format!("{}, allow_writes = true", site.config("").lines().nth(1).unwrap());
    let config = chain.config(shell, "").await.replace(&work(shell), &source);
    let config = limits.to_owned() + &config.replace("skills.run", "skills.twice");
    let served = Served::config(shell, &config).await;
    let http = Http::new(&served.url);
    until(async || http.get("/.well-known/agent-card.json").await.text.contains("Costs")).await;
    (site, served, http)
}

#[tokio::test]
async fn work_that_waits_for_an_answer_is_owed_and_is_paid_for_before_a_late_answer_is_used() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let (_site, _served, http) = sell_questions(&chain, &shell, "").await;
    let offer = http.say("twice").await;
    let mut brief = said(&offer, "required").clone();
    brief["accepts"][0]["maxTimeoutSeconds"] = 34.into();
    let payment = chain.sign(&brief).await;
    let due = Timestamp::now().after(Duration::from_secs(34 - 25));
    let asked = http.send(paying(&offer, &payment)).await;
    let id = asked["task"]["id"].as_str().unwrap();
    let cancel = http.call(&format!("POST /tasks/{id}:cancel"), "{}").await;
    assert_eq!(cancel.reason(), "TASK_NOT_CANCELABLE");
    assert_owes(&pay_for(&chain, &http, &http.say("twice").await, false).await);

    until(async || Timestamp::now() > due).await;
    for (answer, shown) in [("Oslo", "Which street?"), ("Storgata", "COMPLETED")] {
        let mut answer = message(json!({ "text": answer }));
        answer["taskId"] = id.into();
        let reply = http.send(answer).await;
        assert!(reply["task"]["status"].to_string().contains(shown), "{reply}");
        assert_eq!(chain.charges().await, 1);
    }
}

#[tokio::test]
async fn work_whose_question_is_never_answered_stays_owed() {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let (_site, _served, http) =
        sell_questions(&chain, &shell, "limits.input_timeout = '3 s'\n").await;
    pay_for(&chain, &http, &http.say("twice").await, false).await;
    until(async || states(&shell).await == ["unpaid"]).await;
    assert_owes(&pay_for(&chain, &http, &http.say("twice").await, false).await);
}
