//! Rules, approvals, budgets and quotas.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use duta::types::{
    Budget, ErrorKind, Json, Message, Part, SendMessageRequest, Task, TaskState, Timestamp,
};
use duta::{Client, Policy, Server, Skill, Skills, TaskLimits};
use serde_json::{Value, json};

use crate::host::{Host, WIRES, follow_up, keys, refusal, run};
use crate::http::{Http, text};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    kg: i64,
    value: Option<i64>,
}

/// Counts the orders that it books, and books none of zero weight before it is stopped.
#[derive(Clone, Default)]
pub(crate) struct Desk(Arc<AtomicUsize>);

impl Desk {
    pub(crate) fn server(&self, policy: Policy) -> Server {
        let desk = self.clone();
        let book = Skill::new("book", "Books.", policy, move |order: Order, _| {
            let desk = desk.clone();
            async move {
                if order.kg == 0 {
                    std::future::pending::<()>().await;
                }
                desk.0.fetch_add(1, Ordering::SeqCst);
                Ok(format!("{} kg worth {:?}", order.kg, order.value))
            }
        });
        Server::new(Skills::new("Desk", "Books freight.").skill(book)).auth(keys().public(true))
    }

    pub(crate) fn booked(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

fn data(input: Value) -> Message {
    Message::user([Part::data(Json::from(input))])
}

fn approval() -> Policy {
    Policy::effects().approval("input.value > 1000".parse().unwrap())
}

pub(crate) fn admin(host: &Host) -> Http {
    let access = std::fs::read(host.data.directory.path().join("admin.json")).unwrap();
    let access: Value = serde_json::from_slice(&access).unwrap();
    let token = format!("Bearer {}", access["token"].as_str().unwrap());
    Http::new(access["url"].as_str().unwrap()).with("authorization", &token)
}

async fn decide(admin: &Http, task: &Task, verb: &str) -> u16 {
    admin
        .call(&format!("POST /approvals/{}/{verb}", task.id), r#"{"reason":"Too dear."}"#)
        .await
        .status
}

async fn within(client: &Client, text: &str, budget: Budget) -> Task {
    let mut request = SendMessageRequest::from(text);
    budget.apply_to(&mut request);
    run(client, request).await
}

fn of_cost(cost: &str) -> Budget {
    let mut budget = Budget::default();
    budget.cost = Some(cost.parse().unwrap());
    budget
}

#[tokio::test]
async fn allow_sees_the_whole_coerced_input_and_denies_when_it_has_no_answer() {
    let desk = Desk::default();
    let rule = "input.kg + input.value <= 500 && caller.subject == 'a' && skill == 'book'";
    let host = Host::start(desk.server(Policy::effects().allow(rule.parse().unwrap()))).await;
    for wire in WIRES {
        let a = host.client_as("a", wire).await;
        assert_eq!(
            run(&a, data(json!({ "kg": "499", "value": 1.0 }))).await.text(),
            "499 kg worth Some(1)"
        );
        let b = host.client_as("b", wire).await;
        let asked = run(&a, data(json!({ "value": 400 }))).await;
        for denied in [
            a.send("book kg=501 value=0").await,
            a.send("book kg=1").await,
            b.send("book kg=1 value=1").await,
            a.send(follow_up(&asked, "kg=101")).await,
        ] {
            assert_eq!(refusal(denied), ErrorKind::PermissionDenied, "{wire:?}");
        }
    }
    assert_eq!(desk.booked(), WIRES.len());
}

#[tokio::test]
async fn an_approval_outlasts_a_restart_and_covers_exactly_that_input_once() {
    let desk = Desk::default();
    let host = Host::start(desk.server(approval())).await;
    let client = host.client_as("a", WIRES[0]).await;
    assert_eq!(run(&client, "book kg=1 value=1000").await.status.state, TaskState::Completed);
    let asked = run(&client, data(json!({ "value": "5000" }))).await;
    let waiting = run(&client, follow_up(&asked, "kg=2")).await;
    assert_eq!(waiting.status.state, TaskState::AuthRequired);
    for wire in WIRES {
        for words in ["approved", "", "book kg=9 value=1", r#"{"approved":true,"kg":9}"#] {
            let same = run(&host.client_as("a", wire).await, follow_up(&waiting, words)).await;
            assert_eq!(
                (same.status.state, same.history.len()),
                (TaskState::AuthRequired, waiting.history.len())
            );
        }
    }

    let host = Host::start_in(host.stop().await, desk.server(approval())).await;
    let admin = admin(&host);
    let listed = admin.get("/approvals").await.json["approvals"].take();
    assert_eq!((&listed[0]["taskId"], &listed[0]["caller"]), (&json!(waiting.id), &json!("key:a")));
    assert_eq!(
        (&listed[0]["input"], &listed[1]),
        (&json!({ "kg": 2, "value": 5000 }), &Value::Null)
    );
    assert_eq!(decide(&host.http_as("a"), &waiting, "grant").await, 404);
    assert_eq!(
        decide(&admin.with("authorization", "Bearer key of a"), &waiting, "grant").await,
        401
    );
    let earlier = json!({ "time": "2020-01-01T00:00:00Z" });
    let stale = admin.call(&format!("POST /approvals/{}/grant", waiting.id), earlier).await;
    assert_eq!((stale.status, desk.booked()), (400, 1));

    let (first, second) =
        tokio::join!(decide(&admin, &waiting, "grant"), decide(&admin, &waiting, "grant"));
    assert_eq!((first.min(second), first.max(second)), (200, 400));
    assert_eq!(
        text(&host.http_as("a").once(&waiting.id, "COMPLETED").await),
        "2 kg worth Some(5000)"
    );
    assert_eq!((decide(&admin, &waiting, "deny").await, desk.booked()), (400, 2));
    assert_eq!(admin.get("/approvals").await.json["approvals"], json!([]));
}

#[tokio::test]
async fn a_call_that_is_denied_canceled_or_no_longer_allowed_never_runs() {
    let desk = Desk::default();
    let host = Host::start(desk.server(approval())).await;
    let client = host.client_as("a", WIRES[0]).await;
    let ask = async || run(&client, "book kg=1 value=2000").await;
    let (denied, canceled, outlawed) = (ask().await, ask().await, ask().await);
    assert_eq!(decide(&admin(&host), &denied, "deny").await, 200);
    assert!(text(&host.http_as("a").once(&denied.id, "REJECTED").await).contains("Too dear."));
    client.cancel_task(&*canceled.id).await.unwrap();

    let stricter = approval().allow("input.value < 1500".parse().unwrap());
    let host = Host::start_in(host.stop().await, desk.server(stricter)).await;
    for task in [&denied, &canceled, &outlawed] {
        assert_eq!(decide(&admin(&host), task, "grant").await, 400);
    }
    host.http_as("a").once(&outlawed.id, "REJECTED").await;
    assert_eq!(desk.booked(), 0);
}

#[tokio::test]
async fn a_call_that_its_budget_does_not_cover_is_rejected_and_one_that_runs_reports_its_cost() {
    let desk = Desk::default();
    let host = Host::start(desk.server(Policy::effects().cost("0.1 USD".parse().unwrap()))).await;
    let mut late = Budget::default();
    late.deadline = Some(Timestamp::now());
    for wire in WIRES {
        let client = host.client_as("a", wire).await;
        for budget in [of_cost("0.099999999 USD"), of_cost("9 EUR"), late] {
            let rejected = within(&client, "book kg=1", budget).await;
            assert!(
                rejected.status.state == TaskState::Rejected && rejected.text().contains("budget")
            );
        }
        let done = within(&client, "book kg=1", of_cost("0.1 USD")).await;
        let report: Value = done.metadata[Budget::EXTENSION].to().unwrap();
        assert_eq!(
            report,
            json!({ "incurred": { "cost": { "amount": "0.1", "currency": "USD" } } })
        );
    }
    assert_eq!(desk.booked(), WIRES.len());

    let client = host.client_as("a", WIRES[0]).await;
    let mut short = SendMessageRequest::from(data(json!({})));
    of_cost("0.05 USD").apply_to(&mut short);
    let mut richer = SendMessageRequest::from(follow_up(&run(&client, short).await, "kg=1"));
    of_cost("5 USD").apply_to(&mut richer);
    assert_eq!(run(&client, richer).await.status.state, TaskState::Rejected);

    late.deadline = Some(Timestamp::now().after(Duration::from_millis(300)));
    assert!(within(&client, "book kg=0", late).await.text().contains("deadline"));
    let negative = json!({ "budget": { "cost": { "amount": "-1", "currency": "USD" } } });
    for entry in [negative, json!({ "cost": { "amount": "0.01", "currency": "USD" } })] {
        let mut wrong = SendMessageRequest::from("book kg=1");
        wrong.metadata.insert(Budget::EXTENSION.to_owned(), entry.into());
        assert_eq!(refusal(client.send(wrong).await), ErrorKind::InvalidParams);
    }
}

#[tokio::test]
async fn a_daily_quota_is_each_caller_s_own_and_survives_a_restart() {
    let desk = Desk::default();
    let server = || {
        let mut limits = TaskLimits::default();
        limits.daily_quota = Some("0.3 USD".parse().unwrap());
        desk.server(Policy::read_only().cost("0.1 USD".parse().unwrap())).task_limits(limits)
    };
    let host = Host::start(server()).await;
    let a = host.http_as("a");
    futures_util::future::join_all((0..8).map(|_| {
        a.rpc(
            "SendMessage",
            json!({ "message": crate::http::message(json!({ "text": "book kg=1" })) }),
        )
    }))
    .await;
    assert_eq!(desk.booked(), 3);

    let host = Host::start_in(host.stop().await, server()).await;
    let request = json!({ "message": crate::http::message(json!({ "text": "book kg=1" })) });
    let refused = host.http_as("a").call("POST /message:send", &request).await;
    assert!(refused.status == 429 && refused.headers.contains_key("retry-after"));
    assert!(refused.text.contains("limits.daily_quota"));
    assert_eq!(host.http_as("b").call("POST /message:send", &request).await.status, 200);
}
