//! A job is followed to its end, as one task.

use serde_json::{Value, json};

use super::{Published, assert_says, call_in, data};
use crate::harness::Served;
use crate::serve::http::{Http, state, text, until};
use crate::serve::scratch::Scratch;

const EXPORT: &str = r#"agents.a.skills.export.job = { url = "'/exports/' + string(body.id)",
    done = "body.status == 'done'", failed = "body.status == 'broken'", result = "body.output",
    progress = "string(body.percent) + ' of 100'", cancel = "cancel_export" }
    agents.a.skills.cancel_export.publish = false"#;

/// Waits until the status message of the task `id` has `words`.
async fn shows(http: &Http, id: &str, words: &str) {
    let status = async || http.get(&format!("/tasks/{id}")).await.json["status"].to_string();
    until(async || status().await.contains(words)).await;
}

async fn finish(site: &Published, id: &str, job: usize, outcome: [&str; 2]) -> Value {
    site.service.control(json!({ "job": job, "is": outcome[0] })).await;
    site.http.once(id, outcome[1]).await
}

async fn outlives_a_kill(store: &str) {
    let more = |key| format!("{key}, headers.X-Tenant = 'north'");
    let site = Published::start(|it| it.config(store, &more(it.with_key()))).await;
    let id = site.http.begin("make_report").await;
    site.service.control(json!({ "percent": 40 })).await;
    shows(&site.http, &id, "progress: 40").await;

    let site = site.restart().await;
    site.service.next_look().await;
    assert_eq!(state(&site.http.get(&format!("/tasks/{id}")).await.json), "WORKING");
    let task = finish(&site, &id, 0, ["done", "COMPLETED"]).await;
    let result = json!({ "id": 0, "status": "pending", "tenant": "north", "keys": ["api_key"] });
    assert_eq!((data(&task), &site.service.state().await["jobs"]), (&result, &json!(["done"])));
    assert!(!task.to_string().contains("SECRET"));
    assert!(!store.is_empty() || !site.shell.has_stored("SECRET"));
}

#[tokio::test]
async fn a_202_is_followed_through_a_kill_and_started_once() {
    outlives_a_kill("").await;
}

#[tokio::test]
async fn so_it_is_on_postgresql() {
    let scratch = Scratch::new().await;
    outlives_a_kill(&format!("database = '{}'", scratch.url())).await;
}

#[tokio::test]
async fn a_drain_does_not_wait_for_a_job_and_the_next_start_follows_it() {
    let site =
        Published::start(|it| it.config("limits.drain_timeout = '1 h'", &it.with_key())).await;
    let id = site.http.begin("make_report").await;
    site.service.next_look().await;
    assert_eq!(site.served.stop().await.code, 0);

    let served = Served::start(&site.shell, "serve").await;
    let site = Published { http: Http::new(&served.url), served, ..site };
    finish(&site, &id, 0, ["done", "COMPLETED"]).await;
    assert_eq!(site.service.state().await["jobs"], json!(["done"]));
}

#[tokio::test]
async fn many_restarts_are_no_loop_of_crashes_while_the_job_answers() {
    let mut site = Published::plain().await;
    let id = site.http.begin("make_report").await;
    for percent in 1..=55 {
        site.service.control(json!({ "percent": percent })).await;
        shows(&site.http, &id, &format!("progress: {percent}")).await;
        site = site.restart().await;
    }
    finish(&site, &id, 0, ["done", "COMPLETED"]).await;
}

#[tokio::test]
async fn a_monitor_that_answers_200_is_followed_until_it_says_more_than_running() {
    let site = Published::plain().await;
    for (job, outcome) in [["done", "COMPLETED"], ["failed", "FAILED"]].into_iter().enumerate() {
        let id = site.http.begin("scan").await;
        shows(&site.http, &id, "status: running").await;
        let task = finish(&site, &id, job, outcome).await;
        assert!(text(&task).contains(outcome[0]), "{task}");
    }
}

#[tokio::test]
async fn a_monitor_that_has_moved_is_no_result_and_a_result_that_is_a_page_says_so() {
    let site = Published::plain().await;
    let id = site.http.begin("search").await;
    shows(&site.http, &id, "status: running").await;
    let page = text(&finish(&site, &id, 0, ["succeeded", "COMPLETED"]).await);
    assert!(page.starts_with("This is not the whole list."), "{page}");
    assert_eq!(data(&site.http.say(call_in(&page)).await)["results"][0], 10);
}

#[tokio::test]
async fn rules_say_where_to_look_what_is_done_or_failed_and_how_to_cancel() {
    let site = Published::start(|service| service.config(EXPORT, "")).await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(site.http.begin("export").await);
        shows(&site.http, ids.last().unwrap(), "0 of 100").await;
    }
    let site = site.restart().await;
    finish(&site, &ids[0], 0, ["done", "COMPLETED"]).await;
    let done = site.http.get(&format!("/tasks/{}", ids[0])).await.text;
    assert_says(&done, &[r#""data":{"rows":123456789012345678901234567890}"#]);
    assert_says(
        &text(&finish(&site, &ids[1], 1, ["broken", "FAILED"]).await),
        &["failed", "broken"],
    );

    site.http.call(&format!("POST /tasks/{}:cancel", ids[2]), "{}").await;
    until(async || site.service.state().await["jobs"] == json!(["done", "broken", "canceled"]))
        .await;
}

#[tokio::test]
async fn a_job_whose_task_is_canceled_before_the_api_has_answered_is_canceled_too() {
    let site = Published::start(|service| service.config(EXPORT, "")).await;
    let id = site.http.begin("export waits=true").await;
    let jobs_are = async |status| site.service.state().await["jobs"] == json!([status]);
    until(async || jobs_are("running").await).await;
    let cancel = format!("POST /tasks/{id}:cancel");
    tokio::join!(site.http.call(&cancel, "{}"), async {
        site.http.once(&id, "CANCELED").await;
        site.service.control(json!({ "step": "answer" })).await;
    });
    until(async || jobs_are("canceled").await).await;
}

#[tokio::test]
async fn a_status_in_the_apis_own_words_is_followed_while_it_lasts_and_is_never_called_done() {
    let site = Published::plain().await;
    let id = site.http.begin("import").await;
    shows(&site.http, &id, "status: aktiv").await;
    let task = finish(&site, &id, 0, ["fertig", "COMPLETED"]).await;
    assert_says(&text(&task), &[r#"status is now "fertig""#, "cannot tell", "export_status"]);
}

#[tokio::test]
async fn a_job_has_a_time_limit_of_its_own_and_then_the_task_says_how_to_check() {
    let limits = "limits = { turn_timeout = '4 s', job_timeout = '6 s' }";
    let site = Published::start(|service| service.config(limits, "")).await;
    let reply = site.http.say("make_report").await;
    assert_eq!(state(&reply), "FAILED");
    assert_says(&text(&reply), &["accepted, not finished", "limits.job_timeout"]);

    site.service.control(json!({ "job": 0, "is": "done" })).await;
    assert_eq!(data(&site.http.say(call_in(&text(&reply))).await)["id"], 0);
}

#[tokio::test]
async fn a_job_that_cannot_be_followed_is_said_to_be_accepted_and_not_finished() {
    let hidden = "agents.a.skills.report_status.publish = false";
    let site = Published::start(|service| service.config(hidden, "")).await;
    let mailed = site.http.say("mail").await;
    assert_eq!((state(&mailed), data(&mailed)), ("COMPLETED", &json!({ "id": 0 })));
    assert!(text(&mailed).starts_with("The request was accepted, not finished"), "{mailed}");

    let id = site.http.begin("make_report").await;
    shows(&site.http, &id, "progress").await;
    let lost = text(&finish(&site, &id, 1, ["gone", "FAILED"]).await);
    assert_says(&lost, &["accepted, not finished", "410 Gone", "read /reports/1?view=full"]);
}

#[tokio::test]
async fn rules_that_could_never_work_are_refused_at_start() {
    let site = Published::plain().await;
    for (job, why) in [
        ("done = 'reply.ok'", "no `reply`"),
        ("cancel = 'cancel_exprt'", "did you mean `cancel_export`"),
        ("result = 'body', result_url = 'body'", "remove one"),
    ] {
        let table = format!("agents.a.skills.export.job = {{ {job} }}");
        site.shell.write("work/other.toml", site.service.config(&table, ""));
        assert_says(&site.shell.run("serve other.toml --dry-run").await.stderr, &[why]);
    }
}
