//! `hide` and `fields` on an API, a command and a function, and an API's links to itself.

use duta::types::{Content, TaskState};
use duta::{Exec, Publisher, SkillSettings, Skills};
use serde_json::json;

use super::api::{EMAIL, Tracker};
use super::{as_ada, data, load_error, next_page, settings, stored};

fn hiding() -> SkillSettings {
    settings().hide(["user.email"])
}

#[tokio::test]
async fn a_hidden_field_is_in_no_kind_of_json_reply() {
    let api = Tracker::start().await;
    let publisher = ["listIssues", "raw"]
        .into_iter()
        .fold(api.publisher(), |it, id| it.configure(id, hiding().hide(["title"])));
    let ada = as_ada(publisher).await;
    let kinds = ["one", "search", "events", "lines", "file", "conflict"];
    let calls = kinds.map(|kind| format!("raw kind={kind}"));
    for call in calls.iter().map(String::as_str).chain(["listIssues duta_pages=2 duta_fields=*"]) {
        let task = ada.send(call).await;
        let all = stored(&task);
        assert!(all.contains("login") && all.contains("1.10"), "{all}");
        assert!(!all.contains(EMAIL) && !all.contains("Bug"), "{all}");
        assert_eq!(task.status.state == TaskState::Failed, call.ends_with("conflict"), "{all}");
    }
    let file = ada.send("raw kind=file").await;
    let Content::Raw(bytes) = &file.artifacts[0].parts.last().unwrap().content else { panic!() };
    assert!(str::from_utf8(bytes).unwrap().ends_with(r#""user":{"login":"ann"}}"#));
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_fails_its_task_unseen() {
    let api = Tracker::start().await;
    let ada = as_ada(api.publisher().configure("raw", hiding()).configure("post", hiding())).await;
    for kind in ["csv", "broken", "prose", "crash"] {
        let task = ada.send(format!("raw kind={kind}")).await;
        assert_eq!(task.status.state, TaskState::Failed);
        let why = if kind == "broken" { "cut off" } else { "not shown" };
        assert!(task.text().contains(why) && !stored(&task).contains(EMAIL), "{kind}");
        assert!(!task.text().contains("effect"));
    }
    assert!(ada.send("post kind=csv").await.text().contains("has had its effect"));
    assert_eq!(ada.send("post kind=empty").await.status.state, TaskState::Completed);
}

#[tokio::test]
async fn a_job_is_followed_by_fields_that_its_caller_never_sees() {
    let api = Tracker::start().await;
    let ada =
        as_ada(api.publisher().configure("export", hiding().hide(["status", "message"]))).await;
    let task = ada.send("export").await;
    assert_eq!(data(&task)["result"]["user"], json!({ "login": "ann" }));
    assert!(!stored(&task).contains(EMAIL) && !stored(&task).contains("running"));
}

#[tokio::test]
async fn fields_are_shown_by_default_and_a_caller_may_ask_for_others() {
    let api = Tracker::start().await;
    let short = hiding().fields(["user"]).fields(["number", "title"]);
    let ada =
        as_ada(api.publisher().configure("listIssues", short.clone()).configure("raw", short))
            .await;

    let task = ada.send("listIssues").await;
    assert_eq!(data(&task), json!([{ "number": 1, "title": "Bug" }]));
    assert!(task.text().contains("Only these fields are shown: number, title. For others"));
    let found = data(&ada.send("raw kind=search").await);
    assert_eq!(
        (&found["ok"], &found["bugs"][1]),
        (&json!(true), &json!({ "number": 2, "title": "Bug" }))
    );
    let lines = ada.send("raw kind=lines").await.text();
    assert!(!lines.contains("login") && lines.matches("Only these").count() == 1, "{lines}");

    let next = next_page(&ada.send("listIssues duta_fields=user,number").await);
    assert_eq!(data(&ada.send(&*next).await), json!([{ "number": 2, "user": { "login": "ann" } }]));
    let wrong = ada.send("listIssues duta_fields=user.email").await;
    assert_eq!(data(&wrong)[0]["user"], json!({ "login": "ann" }));
    assert!(wrong.text().contains("All fields are shown, since the result has no user.email"));
    assert!(api.requests().iter().all(|request| !request.contains("duta_")));
}

#[tokio::test]
async fn fields_leave_a_reply_that_is_not_json_as_it_is() {
    let api = Tracker::start().await;
    let ada = as_ada(api.publisher().configure("raw", settings().fields(["number"]))).await;
    assert_eq!(ada.send("raw kind=csv").await.text(), format!("email\n{EMAIL}"));
}

#[tokio::test]
async fn a_path_that_the_document_does_not_declare_stops_the_start() {
    let api = Tracker::start().await;
    for (wrong, said) in [
        (settings().hide(["user.emial"]), "did you mean `user.email`?"),
        (settings().hide(["email"]), "did you mean `user.email`?"),
        (settings().fields(["number", "titel"]), "did you mean `title`?"),
        (settings().hide(["[].user"]), "is not a field's path"),
    ] {
        let error = load_error(api.publisher().configure("listIssues", wrong)).await;
        assert!(error.contains(said), "{error}");
    }
    let ada = as_ada(api.publisher().configure("listIssues", settings().hide(["cost?"]))).await;
    assert!(!stored(&ada.send("listIssues").await).contains("cost"));
}

#[tokio::test]
async fn links_to_the_api_are_relative_by_default_but_a_file_is_left_alone() {
    let api = Tracker::start().await;
    let ada = as_ada(api.publisher().configure("export", settings())).await;
    assert_eq!(data(&ada.send("listIssues").await)[0]["url"], "/issues/1");
    for call in ["raw kind=events", "raw kind=lines", "raw kind=conflict", "export"] {
        let all = stored(&ada.send(call).await);
        assert!(all.contains("issues") && !all.contains("localhost"), "{all}");
    }
    let task = ada.send("raw kind=file").await;
    assert_eq!(data(&task)["url"], "/issues/1");
    let duta::types::Content::Raw(file) = &task.artifacts[0].parts[2].content else {
        panic!("{task:?}")
    };
    assert!(String::from_utf8_lossy(file).contains(&format!("localhost:{}", api.port)));
}

#[tokio::test]
async fn a_command_and_a_function_hide_fields_too() {
    let issue = json!({ "number": 1, "user": { "login": "ann", "email": EMAIL } });
    let returned = issue.clone();
    let function = Skills::new("", "")
        .read_only("get", "", move |(): ()| std::future::ready(Ok(returned.clone())));
    // The output comes in two chunks.
    let print = Exec::new(["sh", "-c", r#"printf ' '; sleep 0.1; cat"#]).skill("print");
    let shape = hiding().fields(["user"]);
    let publisher = Publisher::new().source(function).source(print);
    let ada = as_ada(publisher.configure("get", shape.clone()).configure("print", shape)).await;
    for call in ["get".to_owned(), json!({ "skill": "print", "input": issue }).to_string()] {
        let task = ada.send(call).await;
        assert_eq!(data(&task), json!({ "user": { "login": "ann" } }));
        assert!(!task.text().contains(EMAIL));
    }
    let prose = ada.send(json!({ "skill": "print", "input": "no JSON" }).to_string()).await;
    assert_eq!(prose.status.state, TaskState::Failed);
    assert!(prose.artifacts.iter().all(|artifact| artifact.name == "error"));
}
