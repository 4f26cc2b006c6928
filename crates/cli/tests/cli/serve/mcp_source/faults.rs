//! Servers that hang, die, flood, answer with junk, or are down.

use super::*;

const ECHO: &str = "[[agents.a.sources]]\necho = true\n";

#[tokio::test]
async fn a_fault_fails_its_task_by_name_once_and_the_next_call_works() {
    for (line, secret, death) in [
        ("mock.py stdio new", "env = { TOKEN = 's3cret-token' }", "ended (exit status: 3)"),
        (
            "mock.py http new",
            "headers = { Authorization = 'Bearer s3cret-token' }",
            "closed the connection",
        ),
    ] {
        let site = Site::new(line).await;
        let (_served, http) =
            site.serve(&format!("{secret}\n{ECHO}[limits]\nmax_reply = 100000")).await;
        for (tool, cause) in [
            ("huge", "more than 100000 bytes (limits.max_reply)"),
            ("flood", "more than 100000 bytes (limits.max_reply)"),
            ("junk", "not valid MCP. The call was not sent again"),
            ("leak", "error -32602: [hidden] is refused"),
            ("forget", "has forgotten its task"),
            ("sample", "something other than a form"),
        ] {
            assert_failed(&http.say(tool).await, cause);
            until(async || state(&http.say("count").await) == "COMPLETED").await;
            assert_eq!(site.calls_of(tool), 1);
        }
        assert_failed(&http.say("stall").await, "put the call off");
        assert_failed(&http.say("die").await, death);
        assert_eq!(result(&http.say("echo").await), "echo");
        match site.child {
            Some(_) => assert_failed(&http.say("count").await, "cannot be reached"),
            None => until(async || text(&http.say("noisy").await) == "1").await,
        }
        assert_eq!(site.calls_of("die"), 1);
    }
}

#[tokio::test]
async fn a_call_that_hangs_times_out_and_the_server_is_told() {
    for line in ["mock.py stdio new", "mock.py http old"] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve("[limits]\nturn_timeout = 1").await;
        until(async || {
            assert_failed(&http.say("hang").await, "limits.turn_timeout");
            site.calls_of("hang") > 0
        })
        .await;
        until(async || !site.seen("notifications/cancelled").is_empty()).await;
        let canceled = &site.seen("notifications/cancelled")[0]["params"]["requestId"];
        assert!(site.seen("tools/call").iter().any(|call| call["id"] == *canceled));
    }
}

#[tokio::test]
async fn a_server_that_is_down_at_start_is_reported_and_tried_again() {
    for (line, cause) in
        [("mock.py stdio new", "the disk is on fire"), ("mock.py http old", "HTTP 503")]
    {
        let site = Site::new(line).await;
        let down = site.shell.write("work/down", "");
        let served = Served::config(&site.shell, &site.config("[agents.a.skills.count]")).await;
        served.logged("tried again in 500ms").await;
        let http = Http::new(&served.url);
        assert!(text(&http.say("count").await).contains("no skills at present"));

        let check = site.shell.run("serve --dry-run").await;
        assert!(check.code == 1 && check.stderr.contains(cause), "{check:?}");

        std::fs::remove_file(down).unwrap();
        once_listed(&http, "count").await;
        assert_eq!(result(&http.say("count").await), "1");
    }
}

#[tokio::test]
async fn numbers_reach_a_tool_as_they_were_written() {
    for line in ["mock.py stdio new", "mock.py http old"] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve("").await;
        for input in [
            r#"{"a":0.1,"b":[0.10000000000000001,123456789012345678901234567890]}"#,
            r#"{"n":9007199254740993}"#,
            r#"{"a":{"duta/exact":"1"},"duta/exact":"{}"}"#,
        ] {
            result(&http.say(&format!(r#"{{"skill": "count", "input": {input}}}"#)).await);
            let sent = site.seen("tools/call").pop().unwrap()["text"].take();
            assert!(sent.as_str().unwrap().contains(&format!(r#""arguments":{input}"#)), "{sent}");
        }
    }
}

#[tokio::test]
async fn half_a_surrogate_pair_in_a_result_is_replaced() {
    for line in ["mock.py stdio new", "mock.py http old"] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve("").await;
        let reply = http.say("cut").await;
        assert_eq!(result(&reply), "cut \u{fffd}");
        let data = &reply["task"]["artifacts"][0]["parts"][1]["data"];
        assert_eq!(data, &json!({ "\u{fffd}": "cut \u{fffd}" }));
    }
}

#[tokio::test]
async fn only_json_that_must_be_looked_into_is_bounded_in_its_values() {
    for line in ["mock.py stdio new", "mock.py http old"] {
        let site = Site::new(line).await;
        let (served, http) = site.serve("").await;
        let rows = site.shell.text(&format!("send -a {} -o json rows", served.url)).await;
        assert!(rows.contains("1000000000000000000000000000001") && rows.len() > 2_000_000);
        assert_failed(&http.say("crowd").await, "more than 1000000 JSON values");

        let half = format!("[{}0]", "0,".repeat(500_000));
        let refused = http.say(&format!("count a={half} b={half}")).await;
        assert!(text(&refused).contains("more values than the limit of 1000000"), "{refused}");
        assert_eq!(site.calls_of("count"), 0);
    }
}
