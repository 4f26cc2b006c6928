//! What the flags make a command send.

use std::fs::File;

use serde_json::{Value, json};

use super::mock::*;
use super::shell::{Ran, Shell};

async fn agent() -> (Mock, Shell) {
    let mock = Mock::agent(&[REST], []).await;
    (0..4).for_each(|_| mock.reply(ok(json!({ "task": task("COMPLETED", &[]) }))));
    let shell = Shell::of(&mock.url);
    (mock, shell)
}

fn sent(mock: &Mock) -> Value {
    mock.calls().last().unwrap().json()
}

#[tokio::test]
async fn parts_keep_the_order_of_their_flags_and_a_media_type_binds_to_the_one_before() {
    let (mock, shell) = agent().await;
    shell.write("work/a.png", [0xfb, 0xff]);
    let url = "https://files.example/b.pdf?v=1";
    let parts = format!(
        "--file a.png first --media-type text/markdown --data [1] --text -2 --file {url} \
         --file a.png --media-type x/y"
    );
    shell.text(&format!("send {parts}")).await;
    let expected = json!([
        { "raw": "+/8=", "filename": "a.png", "mediaType": "image/png" },
        { "text": "first", "mediaType": "text/markdown" },
        { "data": [1] },
        { "text": "-2" },
        { "url": url, "filename": "b.pdf", "mediaType": "application/pdf" },
        { "raw": "+/8=", "filename": "a.png", "mediaType": "x/y" },
    ]);
    assert_eq!(sent(&mock)["message"]["parts"], expected);
}

#[tokio::test]
async fn data_is_exact_and_the_same_inline_from_stdin_and_from_a_file_saved_on_windows() {
    let (mock, shell) = agent().await;
    let json = r#"{"big":123456789012345678901234567890,"n":1.0,"é":"ü"}"#;
    let file = shell.write("work/in.json", format!("\u{feff}{}\r\n", json.replace(',', ",\r\n")));
    shell.text(&format!("send --data '{json}'")).await;
    shell.text("send --data in.json").await;
    Ran::of(shell.command("send --data -").stdin(File::open(file).unwrap()).spawn().unwrap()).await;
    let bodies: Vec<_> = mock.calls().into_iter().map(|call| call.body).collect();
    assert_eq!(bodies.iter().filter(|body| body.contains(json)).count(), 3, "{bodies:?}");
}

#[tokio::test]
async fn ids_skill_metadata_and_parameters_each_go_to_their_place() {
    let (mock, shell) = agent().await;
    let flags = r#"--task-id t --context-id c --metadata '{"k":[1]}' --svc-param 'X-Trace: a:b'"#;
    shell.text(&format!("send --skill quote {flags}")).await;
    let mut request = sent(&mock);
    request["message"]["messageId"].take();
    let message = json!({
        "messageId": null, "contextId": "c", "taskId": "t", "role": "ROLE_USER",
        "parts": [{ "data": {} }], "metadata": { "skill_id": "quote" },
    });
    assert_eq!(request, json!({ "message": message, "metadata": { "k": [1] } }));
    assert_eq!(mock.calls()[0].header("x-trace"), Some("a:b"));
}

#[tokio::test]
async fn async_returns_the_ids_at_once_and_wait_overrides_it_when_configured() {
    let working = || ok(json!({ "task": task("WORKING", &[]) }));
    let mock = Mock::agent(&[REST], [working(), working(), ok(task("COMPLETED", &[]))]).await;
    let shell = Shell::of(&mock.url).with("A2ACLI_ASYNC", "true");
    assert_eq!(shell.json("send hi").await, json!({ "task": task("WORKING", &[]) }));
    assert_eq!(sent(&mock)["configuration"], json!({ "returnImmediately": true }));
    assert_eq!(shell.json("send hi --wait").await, json!({ "task": task("COMPLETED", &[]) }));
}

#[tokio::test]
async fn get_with_wait_polls_through_an_unknown_state_and_stops_at_a_pause() {
    let states = ["WORKING", "UNSPECIFIED", "INPUT_REQUIRED", "COMPLETED"];
    let mock = Mock::agent(&[REST], states.map(|state| ok(task(state, &[])))).await;
    let got = Shell::of(&mock.url).json("task get t --wait --poll-interval 1ms --history 2").await;
    assert_eq!(got, task("INPUT_REQUIRED", &[]));
    assert_eq!(mock.lines(), ["GET /tasks/t?historyLength=2"; 3]);
}

#[tokio::test]
async fn list_sends_its_filters_and_a_stream_of_it_goes_through_every_page() {
    let page = |token| ok(json!({ "tasks": [task("WORKING", &[])], "nextPageToken": token }));
    let mock = Mock::agent(&[REST], [page("p"), page("p"), page(""), page("p"), page("p")]).await;
    let shell = Shell::of(&mock.url);
    let filters = "--status input-required --context-id c --since 2026-01-31T10:30:00+01:00";
    assert_eq!(shell.json(&format!("task list {filters}")).await["nextPageToken"], "p");
    assert_eq!(shell.json_lines("task list").await, [task("WORKING", &[]), task("WORKING", &[])]);
    let query = "contextId=c&status=TASK_STATE_INPUT_REQUIRED\
                 &statusTimestampAfter=2026-01-31T09%3A30%3A00.000Z";
    let expected = [&format!("GET /tasks?{query}"), "GET /tasks", "GET /tasks?pageToken=p"];
    assert_eq!(mock.lines(), expected);
    let circle = shell.run("task list --stream").await;
    assert!(circle.code == 1 && circle.stderr.contains("circle"), "{circle:?}");
}

#[tokio::test]
async fn transport_overrides_the_cards_order_and_skips_what_the_card_lacks() {
    let mock = Mock::agent(&[RPC, REST], [ok(task("CANCELED", &[]))]).await;
    Shell::of(&mock.url).text("task cancel t --transport grpc --transport rest").await;
    assert_eq!(mock.lines(), ["POST /tasks/t:cancel"]);
}

#[tokio::test]
async fn a_transport_that_the_card_lacks_is_replaced_with_a_warning() {
    let mock = Mock::agent(&[REST], [ok(task("CANCELED", &[]))]).await;
    let ran = Shell::of(&mock.url).run("task cancel t --transport grpc").await;
    let warning = "Warning: the card has no GRPC 1.0 to call; using HTTP+JSON instead\n";
    assert_eq!((ran.code, &*ran.stderr), (0, warning));
}

#[tokio::test]
async fn the_extensions_that_were_activated_are_told_from_those_that_were_not() {
    let reply = with_header(ok(task("WORKING", &[])), "a2a-extensions", "urn:a");
    let mock = Mock::agent(&[REST], [reply]).await;
    let ran = Shell::of(&mock.url).run("task get t --extension urn:a --extension urn:b").await;
    let said =
        "Activated extension: urn:a\nWarning: the agent did not confirm the extension urn:b\n";
    assert_eq!((ran.code, &*ran.stderr), (0, said));
}

#[tokio::test]
async fn a_webhook_is_sent_with_its_secrets_which_neither_text_nor_the_log_shows() {
    let authentication = json!({ "scheme": "Basic", "credentials": "secret\"2" });
    let config = json!({ "id": "w", "taskId": "t", "url": "https://hooks.example/a",
        "token": "secret-1", "authentication": authentication });
    let page = |token| ok(json!({ "configs": [config], "nextPageToken": token }));
    let mock = Mock::agent(&[REST], [ok(config.clone()), page("next"), page("")]).await;
    mock.edit_card(|card| card["capabilities"]["pushNotifications"] = json!(true));
    let shell = Shell::of(&mock.url);
    let create = "task push-config create t --id w --url https://hooks.example/a --debug \
                  --token secret-1 --auth-scheme Basic --auth-credentials 'secret\"2'";
    let ran = shell.run(create).await;
    assert_eq!(mock.calls()[0].json(), config);
    assert!(ran.stdout.starts_with("Webhook ID: w\n") && !format!("{ran:?}").contains("secret"));
    let listed = shell.json("task push-config list t").await;
    assert_eq!(listed, json!({ "configs": [config, config] }));
}

#[tokio::test]
async fn a_fresh_card_is_reused_by_the_next_command_and_card_get_asks_whether_it_changed() {
    let mock = Mock::start().await;
    let cacheable =
        |reply| with_header(with_header(reply, "etag", "\"1\""), "cache-control", "max-age=300");
    mock.reply(cacheable(ok(card(&mock.url, &[REST]))));
    mock.reply(ok(task("WORKING", &[])));
    mock.reply(cacheable(status(304, json!(null))));
    let shell = Shell::of(&mock.url);
    let first = shell.json("card get").await;
    shell.text("task get t").await;
    assert_eq!(shell.json("card get").await, first);
    assert_eq!(mock.seen()[1].line, "GET /tasks/t");
    assert_eq!(mock.seen()[2].header("if-none-match"), Some("\"1\""));
}

#[tokio::test]
async fn another_origin_gets_a_credential_only_when_it_is_named() {
    let ((b, _), a) = (agent().await, Mock::start().await);
    a.reply(redirect(&format!("{}{CARD}", b.url)));
    let shell = Shell::of(&a.url);
    let (code, error) = shell.error("card get").await;
    assert!(code == 3 && error["hint"].as_str().unwrap().contains("--egress-allow"), "{error}");
    a.reply(redirect(&format!("{}{CARD}", b.url)));
    shell.text("card get --egress-allow 127.0.0.0/8").await;

    a.serve_card(card(&b.url, &[REST]));
    let (code, error) = shell.error("send hi --bearer token").await;
    assert!(code == 1 && error["hint"].as_str().unwrap().contains("--trust-origin"), "{error}");
    assert!(b.calls().is_empty());
    shell.text(&format!("send hi --bearer token --trust-origin {}", b.url)).await;
    assert_eq!(b.calls()[0].header("authorization"), Some("Bearer token"));
}
