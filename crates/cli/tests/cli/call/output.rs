//! What the commands print, as text and as JSON.

use axum::response::Response;
use serde_json::{Value, json};

use super::mock::*;
use super::shell::{Screen, Shell};

fn stream(events: &[Value], then: Then) -> Response {
    sse(events.iter().map(|event| format!("data: {event}\n\n")).collect(), then)
}

fn chunk(text: &str) -> Value {
    let artifact = json!({ "artifactId": "a", "parts": [{ "text": text }] });
    let update = json!({ "taskId": "t", "contextId": "c", "artifact": artifact, "append": true });
    json!({ "artifactUpdate": update })
}

fn update(state: &str) -> Value {
    let status = json!({ "state": format!("TASK_STATE_{state}") });
    json!({ "statusUpdate": { "taskId": "t", "contextId": "c", "status": status } })
}

#[tokio::test]
async fn a_task_is_fields_and_blocks_with_every_part_shown() {
    let mut done = task("COMPLETED", &[]);
    done["artifacts"] = json!([{ "artifactId": "a", "name": "quote", "parts": [
        { "text": "One\r\n\r\nState: " },
        { "text": "two" },
        { "data": { "n": 9007199254740993_u64 } },
        { "raw": "+/8=", "filename": "a.bin", "mediaType": "x/y" },
        { "url": "https://files.example/b" },
    ]}]);
    let mock = Mock::agent(&[REST], [ok(done)]).await;
    let expected = "Task ID: t\nContext ID: c\nState: TASK_STATE_COMPLETED\nArtifact: quote\n\
                    Text:\n  One\n  \n  State: two\n\n\
                    Data:\n  {\n    \"n\": 9007199254740993\n  }\n\n\
                    File: a.bin\nMedia type: x/y\nSize: 2 bytes\n\
                    File: (no name)\nURL: https://files.example/b\n";
    assert_eq!(Shell::of(&mock.url).text("task get t").await, expected);
}

#[tokio::test]
async fn text_that_only_spells_out_the_data_after_it_is_shown_with_verbose_alone() {
    let mut done = task("COMPLETED", &[]);
    let parts = json!([{ "text": "{ \"kg\": 2 }" }, { "data": { "kg": 2 } }]);
    done["artifacts"] = json!([{ "artifactId": "a", "parts": parts }]);
    let mock = Mock::agent(&[REST], [ok(done.clone()), ok(done)]).await;
    let shell = Shell::of(&mock.url);
    assert_eq!(shell.text("task get t").await.matches("kg").count(), 1);
    assert_eq!(shell.text("task get t --verbose").await.matches("kg").count(), 2);
}

#[tokio::test]
async fn a_paused_task_shows_its_question_and_a_command_in_which_the_id_stays_one_word() {
    let mut paused = task("INPUT_REQUIRED", &[]);
    paused["id"] = json!("t; $(x) 'y'");
    paused["status"]["message"] = json!({ "parts": [{ "text": "Which size?" }] });
    let mock = Mock::agent(&[REST], [ok(json!({ "task": paused }))]).await;
    let text = Shell::of(&mock.url).text("send hi").await;
    assert!(text.contains("Status:\n  Which size?\n\n"), "{text}");
    let resume = text.lines().find_map(|line| line.strip_prefix("Resume: ")).unwrap();
    let words = ["duta", "send", "-a", &mock.url, "--task-id", "t; $(x) 'y'", "<reply>"];
    assert_eq!(shlex::split(resume).unwrap(), words);
    assert!(!resume.contains("\"t; $(x)"), "a shell expands inside double quotes: {resume}");
}

#[tokio::test]
async fn streamed_text_runs_on_across_a_lost_connection_and_ends_with_the_ids() {
    let first = stream(&[json!({ "task": task("WORKING", &[]) }), chunk("a")], Then::Break);
    let again = [json!({ "task": task("WORKING", &["ab"]) }), chunk("c\n"), update("COMPLETED")];
    let mock = Mock::agent(&[REST], [first, stream(&again, Then::Close)]).await;
    let expected = "Task ID: t\nContext ID: c\nState: TASK_STATE_WORKING\n\
                    Artifact: a\nText:\n  abc\n\n\
                    Task ID: t\nContext ID: c\nState: TASK_STATE_COMPLETED\n";
    assert_eq!(Shell::of(&mock.url).text("send hi --stream").await, expected);
}

#[tokio::test]
async fn json_is_one_document_or_with_stream_a_line_an_event_up_to_the_pause() {
    let events = [json!({ "task": task("WORKING", &[]) }), chunk("a"), update("AUTH_REQUIRED")];
    let mock = Mock::agent(&[REST], [(); 3].map(|()| stream(&events, Then::StayOpen))).await;
    let shell = Shell::of(&mock.url);
    assert_eq!(shell.json_lines("send hi").await, events);
    assert_eq!(shell.json_lines("task subscribe t").await, events);
    assert_eq!(shell.json("task subscribe t").await, task("AUTH_REQUIRED", &["a"]));
    assert_eq!(shell.json_lines("card get").await, [shell.json("card get").await]);
}

#[tokio::test]
async fn a_card_shows_its_interfaces_sign_in_and_skills() {
    let mock = Mock::agent(&[RPC], []).await;
    mock.edit_card(|card| {
        card["securitySchemes"] =
            json!({ "key": { "type": "apiKey", "in": "header", "name": "K" } });
        card["description"] = json!("One.\nTwo.");
        let security = json!([{ "key": ["member"] }]);
        card["skills"] = json!([{ "id": "book", "examples": ["book kg=2"], "security": security }]);
    });
    let expected = format!(
        "Name: Mock\nDescription:\n  One.\n  Two.\n\n\
         Interface: JSONRPC 1.0 {}\nStreaming: yes\nPush notifications: no\n\
         Extended card: no\nSecurity scheme: key: API key in the header K\nSignature: absent\n\n\
         Skill: book\nSkill requires: key (member)\nExample: book kg=2\n",
        mock.url
    );
    assert_eq!(Shell::of(&mock.url).text("card get").await, expected);
}

#[tokio::test]
async fn no_control_character_of_a_peers_reaches_either_stream() {
    let hostile = "mark\u{1b}]0;x\u{7}\u{9b}2J\u{7f}\r\u{202e}\nState: forged";
    let mut done = task("COMPLETED", &[hostile]);
    done["contextId"] = json!(hostile);
    done["metadata"] = json!({ hostile: hostile });
    let mock = Mock::agent(&[REST], []).await;
    mock.edit_card(|card| card["name"] = json!(hostile));
    let shell = Shell::of(&mock.url);
    for flags in ["", "--verbose --debug", "-o json"] {
        mock.reply(ok(done.clone()));
        mock.reply(status(500, json!({ "error": { "message": hostile } })));
        for line in ["card get", "task get t", "task get t"] {
            let ran = shell.run(&format!("{line} {flags}")).await;
            let all = ran.stdout + &ran.stderr;
            let obeyed = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
            assert!(all.contains("mark") && !all.contains(obeyed), "{all:?}");
            assert!(!all.contains("\nState: forged"), "{all:?}");
        }
    }
    assert_eq!(shell.json("card get").await["name"], hostile);
}

#[tokio::test]
async fn a_terminal_shows_the_task_that_is_being_waited_for() {
    let working = [ok(json!({ "task": task("WORKING", &[]) })), ok(task("WORKING", &[]))];
    let mock = Mock::agent(&[REST], working).await;
    mock.reply(sse(String::new(), Then::StayOpen));
    let (screen, terminal) = Screen::open();
    let shell = Shell::of(&mock.url).with("TERM", "xterm");
    let _waiting = shell.command("send hi").stderr(terminal).spawn().unwrap();
    screen.shows("Task t TASK_STATE_WORKING").await;
}
