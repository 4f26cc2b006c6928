//! Servers on the official SDKs, and the reference server, on every transport.

use super::*;

fn parts(reply: &Value) -> &Value {
    &reply["task"]["artifacts"][0]["parts"]
}

async fn desk(line: &str) {
    let site = Site::new(line).await;
    // Only a child that is shared can tell of a change to its tools.
    let is_shared = line == "server.js stdio";
    let (_served, http) = site.serve(if is_shared { "stateful = false" } else { "" }).await;
    let say = async |text: &str| say_in(&http, "one", text).await;

    let sum = say("add a=2 b=3").await;
    assert!(result(&sum).contains('5'));
    assert_eq!(parts(&sum)[1]["data"], json!({ "sum": 5 }));
    assert!(text(&say("add a=2").await).contains("`b` is missing"));
    let picture = say("picture").await;
    assert_eq!(result(&picture), "Attached: file (image/png, 4 bytes).");
    assert_eq!(parts(&picture)[1], json!({ "raw": "iVBORw==", "mediaType": "image/png" }));
    assert_failed(&say("fail").await, "out of stock");

    let asked = say("book").await;
    assert_asks(&asked, "How many seats?");
    assert_asks(&answer(&http, &asked, "seats=many").await, "was not taken");
    assert_eq!(
        result(&follow_up(&http, &asked, json!({ "data": { "seats": "4" } })).await),
        "booked 4"
    );
    assert_eq!(result(&answer(&http, &say("book").await, "decline").await), "decline");

    let id = http.begin("wait mark=canceled").await;
    until(async || http.get(&format!("/tasks/{id}")).await.text.contains("waiting (1 of 2)")).await;
    assert!(!site.shell.path("work/canceled").exists());
    cancel(&http, &id).await;
    until(async || site.shell.path("work/canceled").exists()).await;

    assert_eq!(result(&say("grow").await), "grown");
    if line.starts_with("server_v1") {
        assert_eq!(
            (result(&say("count").await), result(&say("count").await)),
            ("1".into(), "2".into())
        );
        assert_eq!(result(&say_in(&http, "two", "count").await), "1");
    }
    // There the tool has grown in one context's own process.
    if is_shared || !line.ends_with("stdio") {
        once_listed(&http, "grown").await;
        assert!(result(&say("grown a=3 b=4").await).contains('7'));
    }
}

async fn reference(line: &str) {
    let site = Site::new(line).await;
    let (_served, http) = site.serve("").await;
    let say = async |text: &str| say_in(&http, "one", text).await;

    assert!(result(&say("get-sum a=2 b=3").await).contains('5'));
    let weather = say("get-structured-content location=Chicago").await;
    assert!(parts(&weather)[1]["data"]["temperature"].is_number(), "{weather}");
    assert_eq!(parts(&say("get-tiny-image").await)[1]["mediaType"], "image/png");
    let links = say("get-resource-links count=1").await;
    assert!(result(&links).contains(parts(&links)[1]["url"].as_str().unwrap()));
    let blob = say("get-resource-reference resourceType=Blob resourceId=1").await;
    assert!(parts(&blob)[1]["raw"].is_string(), "{blob}");

    let asked = say("trigger-elicitation-request").await;
    assert_asks(&asked, "name (string, required)");
    assert!(result(&answer(&http, &asked, "name=Quux").await).contains("Quux"));

    let asked = say("simulate-research-query topic=python ambiguous=true").await;
    assert_asks(&asked, "interpretation");
    assert!(result(&answer(&http, &asked, "snake").await).contains("snake"));
}

macro_rules! cases {
    ($($name:ident: $suite:ident $line:literal,)+) => {$(
        #[tokio::test]
        async fn $name() {
            $suite($line).await;
        }
    )+};
}

cases! {
    python_2_over_stdio: desk "server_v2.py stdio",
    python_2_over_http: desk "server_v2.py http",
    python_1_over_stdio: desk "server_v1.py stdio",
    python_1_over_http: desk "server_v1.py http",
    python_1_over_sse: desk "server_v1.py sse",
    python_1_behind_a_redirect: desk "server_v1.py slash",
    python_2_behind_a_redirect: desk "server_v2.py slash",
    typescript_over_stdio: desk "server.js stdio",
    typescript_over_http: desk "server.js http",
    the_reference_server_over_stdio: reference "everything.js stdio",
    the_reference_server_over_http: reference "everything.js http",
    the_reference_server_over_sse: reference "everything.js sse",
}
