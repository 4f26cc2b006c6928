//! `id` and `set`.

use duta::types::{ErrorKind, Message, Part, TaskState};
use duta::{Access, Agent, CallExpression, Exec, Publisher, SkillSettings};
use serde_json::{Value, json};

use super::api::Tracker;
use super::{as_ada, data, load_error, next_page, settings, stored};
use crate::fixtures::{serve, sums};

fn cel(text: &str) -> CallExpression {
    text.parse().unwrap()
}

fn own() -> SkillSettings {
    settings().set("owner", cel("caller.subject"))
}

fn call(skill: &str, input: Value) -> Message {
    Message::user([Part::data(json!({ "skill": skill, "input": input }))])
}

#[tokio::test]
async fn a_set_field_leaves_the_card_and_reaches_the_api_and_the_rules() {
    let api = Tracker::start().await;
    let rule = "input.owner == 'ada' && input.rank == 3".parse().unwrap();
    let create = own()
        .access(Access::new().allow(rule))
        .set_value("rank", 1)
        .set_value("rank", "3")
        .set("author.login", cel("caller.subject + '!'"));
    let publisher = || api.publisher().configure("createIssue", create.clone());
    let skills = publisher().publish().await.unwrap().profile().skills;
    let shown = skills.iter().find(|skill| skill.card.id == "createIssue").unwrap();
    let shown = format!("{:?} {:?}", shown.input_schema, shown.card.examples);
    assert!(
        shown.contains("email") && ["owner", "rank", "login"].iter().all(|it| !shown.contains(it)),
        "{shown}"
    );

    let ada = as_ada(publisher()).await;
    let asked = ada.send(call("createIssue", json!({}))).await;
    assert_eq!(asked.status.state, TaskState::InputRequired);
    assert!(!stored(&asked).contains("rank"), "{}", stored(&asked));
    data(&ada.reply(&asked, "title=Hi").await);
    let [request] = &api.requests()[..] else { panic!("{:?}", api.requests()) };
    let body: Value = request.strip_prefix("POST /repos/ada ").unwrap().parse().unwrap();
    assert_eq!(body, json!({ "title": "Hi", "rank": 3, "author": { "login": "ada!" } }));
    let refused = ada.signed_in("bo", &[]).try_send("createIssue title=Hi").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn a_caller_who_sends_a_set_field_in_any_spelling_is_refused() {
    let api = Tracker::start().await;
    let create = own().set_value("author.login", "bot");
    let ada =
        as_ada(api.publisher().configure("createIssue", create).configure("transfer", own())).await;
    for (key, value) in [
        ("owner", json!("ada")),
        ("OWNER", json!("bo")),
        ("owner[]", json!("bo")),
        ("author", json!({ "Login": "bo" })),
        ("Author", json!({ "login": "bo" })),
        ("author.login", json!("bo")),
    ] {
        let input = json!({ "title": "Hi", "rank": 1, key: value });
        let refused = ada.try_send(call("createIssue", input)).await.unwrap_err();
        assert!(refused.to_string().contains("this server sets"), "{key}: {refused}");
    }
    ada.try_send(call("transfer", json!({ "body": { "owner": "bo" } }))).await.unwrap_err();
    data(&ada.send("transfer").await);
    assert_eq!(api.requests(), [r#"PUT /repos/ada {"owner":"ada"}"#]);
}

#[tokio::test]
async fn a_value_is_worked_out_for_whoever_signs_in() {
    let api = Tracker::start().await;
    let ada = as_ada(api.publisher().configure("listIssues", own())).await;
    let waiting = ada.anonymous().send("listIssues").await;
    assert_eq!(waiting.status.state, TaskState::AuthRequired);
    data(&ada.reply(&waiting, "I have signed in").await);
    assert_eq!(api.requests(), ["GET /issues?owner=ada"]);
}

#[tokio::test]
async fn an_expression_with_no_valid_value_refuses_the_call() {
    let api = Tracker::start().await;
    for expression in ["null", "caller.scopes[0]", "'many'"] {
        let list = settings().set("page", cel(expression));
        let ada = as_ada(api.publisher().configure("listIssues", list)).await;
        let refused = ada.try_send("listIssues").await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::PermissionDenied, "{expression}");
    }
    assert!(api.requests().is_empty());
}

#[tokio::test]
async fn later_pages_keep_a_set_value_that_the_apis_link_drops() {
    let api = Tracker::start().await;
    let publisher =
        api.publisher().configure("listIssues", own().id("mine")).configure("feed", own());
    let ada = as_ada(publisher).await;
    let next = next_page(&ada.send("mine").await);
    assert_eq!(next.parse::<Value>().unwrap(), json!({ "skill": "mine", "input": { "page": 2 } }));
    assert_eq!(data(&ada.send(&*next).await)[0]["number"], 2);
    assert_eq!(data(&ada.send("mine duta_pages=2").await)[1]["number"], 2);
    assert!(ada.send("feed duta_pages=2").await.text().contains("No call for the next page"));
    assert!(api.requests().iter().all(|it| it.contains("owner=ada")), "{:?}", api.requests());
}

#[tokio::test]
async fn a_job_suggests_a_check_that_its_caller_can_send() {
    let api = Tracker::start().await;
    let publisher =
        api.publisher().configure("export", settings()).configure("getExport", own().id("check"));
    let ada = as_ada(publisher).await;
    let history = ada.send("export").await.history;
    let said = Vec::from_iter(history.iter().map(Message::text)).join("\n");
    let suggested = said.lines().find(|line| line.contains("\"check\"")).unwrap();
    assert_eq!(data(&ada.send(suggested).await)["status"], "done");
    // For another caller, that call would read another address.
    assert!(!stored(&ada.signed_in("bo", &[]).send("export").await).contains("send:"));
}

#[tokio::test]
async fn a_renamed_skill_is_known_only_by_its_new_id() {
    let api = Tracker::start().await;
    let publisher = || {
        api.publisher()
            .source(sums())
            .configure("raw", settings().id("fetch"))
            .configure("double", settings().id("twice"))
    };
    let card = format!("{:?}", publisher().publish().await.unwrap().profile().skills);
    assert!(card.contains("twice value=") && !card.contains("double"), "{card}");

    let client =
        duta::Client::connect(serve(publisher().publish().await.unwrap()).await).await.unwrap();
    let text = async |call: &str| client.send(call).await.unwrap().text();
    assert_eq!(text("twice value=2").await, "4");
    assert!(text("fetch kind=crash").await.starts_with("`fetch` failed"));
    assert!(
        text(r#"{"skill": "double", "input": {}}"#).await.starts_with("There is no skill `double`")
    );
}

#[tokio::test]
async fn a_wrong_id_field_or_constant_stops_the_start() {
    let api = Tracker::start().await;
    for (wrong, said) in [
        (settings().id("list issues"), "cannot be a skill's `id`"),
        (settings().id("duta_search"), "cannot be a skill's `id`"),
        (settings().set_value("onwer", "ada"), "did you mean `owner`?"),
        (settings().set_value("login", "ada"), "did you mean `author.login`?"),
        (settings().set_value("rank", "high"), "`rank` is wrong"),
    ] {
        let error = load_error(api.publisher().configure("createIssue", wrong)).await;
        assert!(error.contains(said), "{error}");
    }
    let command = Publisher::new().source(Exec::new(["cat"]).skill("cat")).configure("cat", own());
    assert!(load_error(command).await.contains("has no such field"));
}
