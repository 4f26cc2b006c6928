//! Questions in rounds, in tasks and in open requests.

use super::*;

#[tokio::test]
async fn the_questions_of_a_round_are_asked_in_turn_and_outlast_a_kill() {
    let site = Site::new("mock.py stdio new").await;
    let (served, http) = site.serve("").await;
    let asked = http.say("twice").await;
    assert_asks(&asked, "Which city?");
    for (wrong, why) in [
        ("town=Oslo", "no field `town`"),
        ("{}", "`city` is missing"),
        (r#"{"skill": "count"}"#, "takes a new task"),
    ] {
        assert_asks(&answer(&http, &asked, wrong).await, why);
    }
    assert_asks(&answer(&http, &asked, "Oslo").await, "Which street?");
    served.kill().await;

    let (_served, http) = site.serve("").await;
    let done = follow_up(&http, &asked, json!({ "data": { "action": "decline" } })).await;
    let city = json!({ "action": "accept", "content": { "city": "Oslo" } });
    assert_eq!(
        done["task"]["artifacts"][0]["parts"][1]["data"],
        json!(["kept", { "a": city, "b": { "action": "decline" } }])
    );
    assert_eq!(site.seen("tools/call").len(), 2);
}

#[tokio::test]
async fn a_task_is_followed_through_its_question_or_canceled_with_duta_s() {
    for line in ["mock.py stdio new", "mock.py http new"] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve("").await;
        let asked = http.say("task").await;
        assert_asks(&asked, "Which city?");
        assert!(asked["task"]["history"].to_string().contains("packing"), "{asked}");
        assert_eq!(result(&answer(&http, &asked, "task city=Oslo").await), "Oslo");
        assert_eq!((site.calls_of("task"), site.seen("tasks/cancel").len()), (1, 0));

        cancel(&http, http.say("task").await["task"]["id"].as_str().unwrap()).await;
        until(async || !site.seen("tasks/cancel").is_empty()).await;
        let last_polled = site.seen("tasks/get").pop().unwrap();
        assert_eq!(
            site.seen("tasks/cancel")[0]["params"]["taskId"],
            last_polled["params"]["taskId"]
        );
    }
}

#[tokio::test]
async fn an_open_request_is_freed_by_a_cancel_and_not_sent_again_after_a_kill() {
    let site = Site::new("server_v1.py http").await;
    let limit = "[limits]\nmax_sessions = 1";
    let (served, http) = site.serve(limit).await;
    let asked = http.say("book").await;
    assert_failed(&http.say("count").await, "limits.max_sessions");
    cancel(&http, asked["task"]["id"].as_str().unwrap()).await;
    until(async || state(&http.say("count").await) == "COMPLETED").await;

    let asked = http.say("book").await;
    assert_asks(&asked, "How many seats?");
    served.kill().await;
    let (_served, http) = site.serve(limit).await;
    assert_failed(&answer(&http, &asked, "2").await, "no longer waits for this answer");
}

#[tokio::test]
async fn an_answer_to_another_replica_goes_to_the_one_whose_child_has_asked() {
    let site = Site::new("server_v1.py stdio").await;
    let database = crate::serve::scratch::Scratch::new().await.url();
    let config = format!("database = \"{database}\"\n{}", site.config("allow_writes = true"));
    let mut replicas = Vec::new();
    for _ in 0..2 {
        let served = Served::config(&site.shell, &config).await;
        let http = Http::new(&served.url);
        once_listed(&http, "book").await;
        replicas.push((served, http));
    }
    let ((_second, b), (first, a)) = (replicas.pop().unwrap(), replicas.pop().unwrap());
    let asked = a.say("book").await;
    assert_asks(&answer(&b, &asked, "many").await, "How many seats?");
    assert!(result(&answer(&b, &asked, "2").await).contains('2'));

    let asked = a.say("book").await;
    first.stop().await;
    assert_failed(&answer(&b, &asked, "2").await, "no longer waits for this answer");
}
