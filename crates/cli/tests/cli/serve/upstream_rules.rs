//! Rules, approvals and refusals, on both sides of an `upstream`.

use serde_json::{Value, json};

use super::http::{Http, Reply, message, state, text, until};
use crate::call::mock::{Mock, REST, ok, task};
use crate::call::shell::Shell;
use crate::harness::Served;

const BOOK_TYPE: &str = "application/vnd.duta.book.v1+json";

/// An agent with `terms`, before one that has the skills `book` and `quote`.
async fn front(shell: &Shell, terms: &str) -> (Mock, Served, Http) {
    let mock = Mock::agent(&[REST], []).await;
    mock.edit_card(|card| {
        card["capabilities"] = json!({});
        card["skills"] = json!([{ "id": "book", "inputModes": [BOOK_TYPE] }, { "id": "quote" }]);
    });
    let config = format!("[agents.a]\n{terms}\nsources = [{{ upstream = '{}' }}]", mock.url);
    let served = Served::config(shell, &config).await;
    let http = Http::new(&served.url);
    (mock, served, http)
}

/// Sends a message that has these members.
async fn send(http: &Http, members: Value) -> Reply {
    let mut message = message(Value::Null);
    message.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    http.call("POST /message:send", json!({ "message": message })).await
}

fn of_text(text: &str) -> Value {
    json!({ "parts": [{ "text": text }] })
}

fn of_data(data: Value) -> Value {
    json!({ "parts": [{ "data": data }] })
}

#[tokio::test]
async fn every_form_of_a_call_meets_the_rule_as_one_call_or_is_refused() {
    let shell = Shell::new();
    let rule = "approval = \"skill == 'book' && has(input.value) && input.value > 1000\"";
    let (mock, _served, http) = front(&shell, rule).await;
    let (input, named) = (json!({ "value": 5000 }), json!({ "skill_id": "book" }));
    let call = json!({ "skill": "book", "input": input });
    let forms = [
        json!({ "parts": [{ "data": input }], "metadata": named }),
        json!({ "parts": [{ "data": input, "mediaType": BOOK_TYPE }] }),
        json!({ "parts": [{ "text": "value=5000" }], "metadata": named }),
        of_data(call.clone()),
        of_text(&call.to_string()),
        of_text(&format!("```json\n{call}\n```")),
        of_text("book value=5000"),
    ];
    for form in &forms {
        assert_eq!(state(&send(&http, form.clone()).await.json), "AUTH_REQUIRED", "{form}");
    }
    let listed = shell.json("approval list").await["approvals"].take();
    for approval in listed.as_array().unwrap() {
        assert_eq!((&approval["skill"], &approval["input"]), (&json!("book"), &input));
    }
    let shown = shell.text("approval list").await;
    assert!(shown.contains(r#"{"metadata":{"skill_id":"book"}}"#) && shown.contains(BOOK_TYPE));

    for (form, status) in [
        (of_text(&format!("Please run {call} now")), 400),
        (of_text("quote value=1\nbook value=5000"), 400),
        (of_text(r#"{"skill":"book","input":{"value":5000,"value":1}}"#), 400),
        (of_data(json!({ "skill": "book", "input": input, "more": 1 })), 400),
        (of_data(input.clone()), 400),
        (json!({ "parts": [{ "text": "book" }, { "data": input }] }), 400),
        (json!({ "parts": [{ "data": call }], "metadata": { "skillId": "quote" } }), 400),
        (json!({ "parts": [{ "text": "one worth 5000" }], "metadata": named }), 403),
        (of_data(json!({ "skill": "book", "input": { "value": "5000" } })), 403),
        (of_data(json!({ "skill": "book", "input": input.to_string() })), 403),
    ] {
        assert_eq!(send(&http, form.clone()).await.status, status, "{form}");
    }
    assert!(mock.calls().is_empty());

    (0..2).for_each(|_| mock.reply(ok(json!({ "task": task("COMPLETED", &[]) }))));
    assert_eq!(state(&http.say("book value=5").await), "COMPLETED");
    let id = listed[0]["taskId"].as_str().unwrap();
    shell.text(&format!("approval grant {id}")).await;
    http.once(id, "COMPLETED").await;
}

#[tokio::test]
async fn a_call_that_comes_in_pieces_is_judged_whole() {
    let shell = Shell::new();
    let rule = "allow = '!has(input.n) || !has(input.kg) || input.n * input.kg <= 100'";
    let (mock, _served, http) = front(&shell, rule).await;
    for state in ["INPUT_REQUIRED", "COMPLETED"] {
        mock.reply(ok(json!({ "task": task(state, &[]) })));
    }
    let id = http.say("book n=50").await["task"]["id"].take();
    let rest =
        async |kg| send(&http, json!({ "taskId": id, "parts": [{ "data": { "kg": kg } }] })).await;
    assert_eq!(rest(50).await.status, 403);
    assert_eq!(state(&rest(2).await.json), "COMPLETED");
}

/// A Duta agent whose command has `terms`, and one with `limits` in front of it, in that order.
async fn pair(limits: &str, terms: &str) -> ([Shell; 2], [Served; 2], Http) {
    let shells = [Shell::new(), Shell::new()];
    let config = format!("agents.b.sources = [{{ exec = ['cat'] }}]\n{terms}");
    let behind = Served::config(&shells[0], &config).await;
    let config = format!("{limits}\nagents.a.sources = [{{ upstream = '{}' }}]", behind.url);
    let served = Served::config(&shells[1], &config).await;
    let http = Http::new(&served.url);
    (shells, [behind, served], http)
}

const APPROVAL: &str = "agents.b.skills.run.approval = true";

async fn decide(operator: &Shell, verb: &str) {
    let id = operator.json("approval list").await["approvals"][0]["taskId"].take();
    operator.text(&format!("approval {verb} {}", id.as_str().unwrap())).await;
}

async fn ask(http: &Http, words: &str) -> String {
    let waiting = http.say(words).await["task"].take();
    assert_eq!(state(&waiting), "AUTH_REQUIRED");
    waiting["id"].as_str().unwrap().to_owned()
}

fn nudge(id: &str) -> Value {
    json!({ "taskId": id, "parts": [{ "text": "well?" }] })
}

#[tokio::test]
async fn an_approval_behind_another_agent_reaches_the_caller_across_a_nudge_and_a_kill() {
    let ([operator, home], [_behind, served], http) = pair("", APPROVAL).await;
    let id = ask(&http, "pay 10").await;
    decide(&operator, "deny").await;
    assert!(text(&http.once(&id, "REJECTED").await).contains("not approved"));

    let id = ask(&http, "pay 20").await;
    assert_eq!(state(&send(&http, nudge(&id)).await.json), "AUTH_REQUIRED");
    decide(&operator, "grant").await;
    assert_eq!(text(&http.once(&id, "COMPLETED").await), "pay 20");

    let id = ask(&http, "pay 30").await;
    served.kill().await;
    let served = Served::start(&home, "serve").await;
    decide(&operator, "grant").await;
    assert_eq!(text(&Http::new(&served.url).once(&id, "COMPLETED").await), "pay 30");
}

#[tokio::test]
async fn an_approval_that_outlasts_the_turn_says_how_to_learn_its_outcome() {
    let ([operator, _home], _served, http) = pair("limits.turn_timeout = 3", APPROVAL).await;
    let id = ask(&http, "pay 10").await;
    let path = format!("/tasks/{id}");
    until(async || http.get(&path).await.text.contains("send the task any message")).await;
    decide(&operator, "grant").await;
    send(&http, nudge(&id)).await;
    assert_eq!(text(&http.once(&id, "COMPLETED").await), "pay 10");
}

#[tokio::test]
async fn an_upstream_s_rule_or_quota_is_named_in_its_refusal() {
    let terms = "limits.daily_quota = '1 USD'\n\
                 agents.b.skills.run = { allow = \"input != 'no'\", cost = '2 USD' }";
    let (_shells, _served, http) = pair("", terms).await;
    for (words, why) in [("no", "is not allowed"), ("yes", "limits.daily_quota")] {
        let failed = http.say(words).await;
        assert!(state(&failed) == "FAILED" && text(&failed).contains(why), "{failed}");
    }
}

#[tokio::test]
async fn another_spelling_of_a_key_or_of_the_call_is_not_passed_on() {
    let shell = Shell::new();
    let (mock, _served, http) = front(&shell, "approval = 'has(input.weightKg)'").await;
    let book = |input| of_data(json!({ "skill": "book", "input": input }));
    for form in [
        book(json!({ "weightKg": 1, "weightkg": 9999 })),
        book(json!({ "weightkg": 9999 })),
        book(json!({ "weight\u{212a}g": 9999 })),
        book(json!({ "rows": [{ "size": 1, "ſize": 2 }] })),
        of_text("book WEIGHTKG=9999"),
        of_data(json!({ "Skill": "book", "Input": { "weightKg": 9999 } })),
        of_data(json!({ "skill": "book", "Input": { "weightKg": 9999 } })),
    ] {
        assert_eq!(send(&http, form.clone()).await.status, 400, "{form}");
    }
    assert!(mock.calls().is_empty());
}
