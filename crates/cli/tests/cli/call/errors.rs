//! Exit codes and the error envelope.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::mock::*;
use super::shell::{Ran, Shell, in_time};

async fn code(shell: &Shell, line: &str) -> (i32, Value) {
    let (exit, mut error) = shell.error(line).await;
    (exit, error["code"].take())
}

#[tokio::test]
async fn a_failed_task_exits_zero_with_a_warning() {
    let mock = Mock::agent(&[REST], [ok(json!({ "task": task("FAILED", &[]) }))]).await;
    let ran = Shell::of(&mock.url).run("send hi").await;
    assert_eq!((ran.code, &*ran.stderr), (0, "Warning: the task failed (TASK_STATE_FAILED)\n"));
}

#[tokio::test]
async fn bad_usage_exits_two_before_any_request() {
    let mock = Mock::agent(&[REST], []).await;
    let shell = Shell::of(&mock.url);
    for line in [
        "send",
        "send hi --no-such-flag",
        "send hi --async --stream",
        "send hi --task-id ''",
        "send --media-type text/plain hi",
        "send --data '{broken'",
        "send --data missing.json",
        "send --file missing.pdf",
        "send hi --metadata [1]",
        "send hi --svc-param no-colon",
        "send hi --transport pigeon",
        "send hi --poll-interval 0",
        "send hi --egress-allow http://a",
        "send hi --trust-origin a",
        "send hi --config missing.env",
        "send hi --ca-cert missing.pem",
        "send hi --ca-cert .keep",
        "send hi --max-reply much",
        "send hi --extension 'two words'",
        "task get",
        "task download",
        "task push-config create t",
        "task push-config create t --url nowhere",
        "task push-config delete t",
        "task list --status asleep",
    ] {
        assert_eq!(code(&shell, line).await, (2, json!("A2ACLI_ERR_USAGE")), "{line}");
        let Ran { code, stdout, stderr } = shell.run(line).await;
        assert_eq!((code, stdout.is_empty(), stderr.is_empty()), (2, true, false), "{line}");
    }
    assert_eq!(code(&Shell::new(), "card get").await, (2, json!("A2ACLI_ERR_USAGE")));
    assert!(mock.seen().is_empty());
}

#[tokio::test]
async fn each_way_to_have_no_card_has_its_code() {
    let mock = Mock::start().await;
    let shell = Shell::of(&mock.url);
    assert_eq!(code(&shell, "card get").await, (3, json!("A2ACLI_ERR_CARD_NOT_FOUND")));
    mock.serve_card(json!([]));
    assert_eq!(code(&shell, "card get").await, (1, json!("A2ACLI_ERR_CARD_INVALID")));
    mock.serve_card(card(&mock.url, &[RPC]));
    let (exit, error) = shell.error("card get --validate").await;
    assert_eq!((exit, &error["code"]), (1, &json!("A2ACLI_ERR_CARD_INVALID")));
    assert!(error["message"].as_str().unwrap().contains("description, version"), "{error}");

    let (_socket, url) = closed_port();
    let closed = Shell::of(&url);
    assert_eq!(code(&closed, "card get").await, (3, json!("A2ACLI_ERR_UNREACHABLE")));
}

#[tokio::test]
async fn a_protocol_error_has_the_same_envelope_on_every_binding() {
    let details = json!([{ "reason": "TASK_NOT_FOUND" }]);
    let rest = status(404, json!({ "error": { "message": "no", "details": details } }));
    for (wire, reply) in [(RPC, ok(failure(-32001))), (REST, rest)] {
        let mock = Mock::agent(&[wire], [reply]).await;
        let hint = "add --debug to see the request and the agent's reply";
        let expected = json!({ "code": "TaskNotFoundError", "message": "no", "hint": hint, "a2aCode": -32001 });
        assert_eq!(Shell::of(&mock.url).error("send hi --task-id t").await, (1, expected));
        assert_eq!(mock.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_missing_credential_and_a_refused_one_exit_four() {
    let mock = Mock::agent(&[RPC], [status(401, json!({})), status(401, json!({}))]).await;
    let shell = Shell::of(&mock.url);
    assert_eq!(
        code(&shell, "send hi --svc-param X-Trace:1").await,
        (4, json!("A2ACLI_ERR_CREDENTIALS_MISSING"))
    );
    assert_eq!(code(&shell, "send hi --api-key k").await, (4, json!("A2ACLI_ERR_AUTH_FAILED")));
}

#[tokio::test]
async fn an_agent_of_0_3_only_needs_the_flag_and_the_error_says_so() {
    let mock = Mock::agent(&[OLD], [ok(result(old_task("completed")))]).await;
    let shell = Shell::of(&mock.url);
    let refused = shell.run("send hi").await;
    assert_eq!((refused.code, mock.calls().len()), (1, 0));
    for expected in ["VersionNotSupportedError", "--a2a-version 0.3"] {
        assert!(refused.stderr.contains(expected), "{refused:?}");
    }
    let sent = shell.json("send hi --a2a-version 0.3").await;
    assert_eq!(sent, json!({ "task": task("COMPLETED", &[]) }));
}

#[tokio::test]
async fn a_timeout_exits_five_and_says_how_to_follow_the_task() {
    let working = json!({ "task": task("WORKING", &[]) });
    let silent = sse(String::new(), Then::StayOpen);
    let mock = Mock::agent(&[REST], [ok(working), silent]).await;
    let (exit, error) = Shell::of(&mock.url).error("send hi --timeout 3s").await;
    assert_eq!((exit, &error["code"]), (5, &json!("A2ACLI_ERR_TIMEOUT")));
    assert!(error["hint"].as_str().unwrap().ends_with("--wait t"), "{error}");
}

#[tokio::test]
async fn a_send_whose_answer_is_lost_says_so_and_how_to_repeat_it_safely() {
    let replies = [sse(String::new(), Then::Break), ok(json!({ "task": task("COMPLETED", &[]) }))];
    let mock = Mock::agent(&[REST], replies).await;
    let shell = Shell::of(&mock.url);
    let (exit, error) = shell.error("send book").await;
    assert_eq!((exit, &error["code"]), (1, &json!("DUTA_ERR_OUTCOME_UNKNOWN")));
    let hint = error["hint"].as_str().unwrap();
    let id = hint.split_once("--message-id ").unwrap().1.split(',').next().unwrap();
    shell.text(&format!("send book --message-id {id}")).await;
    assert_eq!(mock.calls().len(), 2);
    assert_eq!(mock.calls()[0].body, mock.calls()[1].body);
}

#[tokio::test]
async fn a_send_that_is_stopped_before_any_answer_says_that_it_may_have_run() {
    let mock = Mock::agent(&[REST], [sse(String::new(), Then::StayOpen)]).await;
    let (exit, error) = Shell::of(&mock.url).error("send hi --timeout 3s").await;
    assert!(exit == 5 && error["hint"].as_str().unwrap().contains("may have acted"), "{error}");
}

#[tokio::test]
async fn an_interrupted_wait_says_how_to_follow_the_task() {
    let first = format!("data: {}\n\n", json!({ "task": task("WORKING", &[]) }));
    let mock = Mock::agent(&[REST], [sse(first, Then::StayOpen)]).await;
    let shell = Shell::of(&mock.url);
    let mut child = shell.command("send hi --stream").spawn().unwrap();
    in_time(child.stdout.as_mut().unwrap().read_u8()).await.unwrap();
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    let ran = Ran::of(child).await;
    assert!(ran.code == 130 && ran.stderr.ends_with("--wait t\n"), "{ran:?}");
}

#[tokio::test]
async fn an_error_that_ends_a_stream_is_its_last_line() {
    let first = format!("data: {}\n\n", result(json!({ "task": task("WORKING", &[]) })));
    let replies = [sse(first, Then::Break), ok(failure(-32001)), ok(failure(-32001))];
    let mock = Mock::agent(&[RPC], replies).await;
    let ran = Shell::of(&mock.url).run("send hi --stream -o json").await;
    let lines: Vec<Value> =
        ran.stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!((ran.code, lines.len()), (1, 2));
    assert_eq!(lines[1]["error"]["code"], "TaskNotFoundError");
}

#[tokio::test]
async fn no_diagnostic_shows_a_credential_even_if_the_agent_repeats_it() {
    let message = "secret-1 secret-2 secret-3";
    let refusal = status(401, json!({ "error": { "message": message } }));
    let mock = Mock::agent(&[RPC], [refusal]).await;
    let key = json!({ "type": "apiKey", "in": "query", "name": "key" });
    mock.edit_card(|card| card["securitySchemes"] = json!({ "key": key }));
    let flags = "--bearer secret-1 --api-key secret-2 --svc-param 'X-Own: Token secret-3'";
    let ran = Shell::of(&mock.url).run(&format!("send hi --debug --insecure {flags}")).await;
    assert!(ran.stderr.contains(r#""method":"SendMessage""#), "{ran:?}");
    assert!(ran.stderr.starts_with("Warning: --insecure"), "{ran:?}");
    assert!(!format!("{ran:?}").contains("secret"), "{ran:?}");
}

#[tokio::test]
async fn a_reader_that_has_gone_ends_the_command_quietly() {
    let mock = Mock::agent(&[RPC], []).await;
    let shell = Shell::of(&mock.url);
    for line in ["card get", "card get -o json"] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Ran::of(shell.command(line).stdout(closed).spawn().unwrap()).await;
        assert_eq!((ran.code, &*ran.stderr), (0, ""));
    }
}
