//! `duta chat`.

use std::fs::File;

use serde_json::{Value, json};

use super::mock::*;
use super::shell::{Ran, Screen, Shell, in_time};

/// An agent that cannot stream, and gives these replies.
async fn agent<const N: usize>(replies: [Value; N]) -> (Mock, Shell) {
    let mock = Mock::agent(&[RPC], replies.map(ok)).await;
    mock.edit_card(|card| card["capabilities"] = json!({}));
    let shell = Shell::of(&mock.url);
    (mock, shell)
}

fn sent(state: &str, text: &str) -> Value {
    result(json!({ "task": task(state, &[text]) }))
}

async fn piped(shell: &Shell, line: &str, input: &str) -> Ran {
    let input = File::open(shell.write("input", input)).unwrap();
    Ran::of(shell.command(line).stdin(input).spawn().unwrap()).await
}

#[tokio::test]
async fn each_turn_carries_the_context_and_an_answer_its_task() {
    let greeting =
        json!({ "role": "ROLE_AGENT", "contextId": "c", "parts": [{ "text": "Hello." }] });
    for (flags, lines) in [("", None), ("-o json", Some(4)), ("-o json --stream", Some(4))] {
        let (mock, shell) = agent([
            result(json!({ "message": greeting })),
            sent("INPUT_REQUIRED", "Which?"),
            sent("COMPLETED", "Booked."),
            sent("COMPLETED", "Bye."),
        ])
        .await;
        let input = "\u{feff}hi\r\n\nbook\nlarge\nthanks\n/quit\nunsent\n";
        let ran = piped(&shell, &format!("chat {flags}"), input).await;
        assert!(
            ran.code == 0 && ran.stdout.contains("Booked.") && ran.stderr.is_empty(),
            "{ran:?}"
        );
        assert!(lines.is_none_or(|lines| ran.stdout.lines().count() == lines), "{ran:?}");
        let turns = mock.calls().into_iter().map(|call| {
            let message = &call.json()["params"]["message"];
            json!([message["parts"][0]["text"], message["contextId"], message["taskId"]])
        });
        let expected = json!([
            ["hi", null, null],
            ["book", "c", null],
            ["large", "c", "t"],
            ["thanks", "c", null],
        ]);
        assert_eq!(turns.collect::<Value>(), expected);
    }
}

#[tokio::test]
async fn an_error_ends_a_script_and_not_a_persons_chat() {
    let (mock, shell) =
        agent([failure(-32005), failure(-32005), sent("COMPLETED", "Booked.")]).await;
    assert_eq!((piped(&shell, "chat", "one\ntwo\n").await.code, mock.calls().len()), (1, 1));

    let (screen, terminal) = Screen::open();
    let same = || terminal.try_clone().unwrap();
    let mut chat =
        shell.command("chat").stdin(same()).stdout(same()).stderr(same()).spawn().unwrap();
    drop(terminal);
    screen.shows("> ").await;
    screen.enter("one");
    screen.shows("ContentTypeNotSupportedError").await;
    screen.enter("two");
    screen.shows("Booked.").await;
    screen.enter("/quit");
    assert!(in_time(chat.wait()).await.unwrap().success());
}

#[tokio::test]
async fn the_keyboard_is_not_waited_for_when_the_output_is_a_pipe() {
    let ((mock, shell), (_screen, terminal)) = (agent([]).await, Screen::open());
    let ran = Ran::of(shell.command("chat").stdin(terminal).spawn().unwrap()).await;
    assert_eq!((ran.code, mock.seen().len()), (2, 0));
}
