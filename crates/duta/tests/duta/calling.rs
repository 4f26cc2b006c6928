//! The forms in which a skill is called, and what is said when a message is none of them.

use duta::{Failure, Policy, Server, Skill, Skills};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::Host;
use crate::http::{message, state, text};

const CALL: &str = r#"{"skill": "quote", "input": {"weight_kg": 2, "mode": "air"}}"#;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Parcel {
    #[schemars(range(min = 5e-1))]
    weight_kg: f64,
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pieces: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fragile: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Sea,
    Air,
}

async fn same<T>(input: T) -> Result<T, Failure> {
    Ok(input)
}

pub(crate) fn desk() -> Skills {
    Skills::new("Desk", "Moves parcels.")
        .with_effects("book", "Book a shipment", same::<Parcel>)
        .read_only("quote", "Price a parcel", same::<Parcel>)
        .read_only("search", "Find a tariff by product name", same::<String>)
        .read_only("hours", "Opening hours", async |()| Ok("nine to five"))
}

/// The data of a completed task's result.
pub(crate) fn result(reply: &Value) -> &Value {
    assert_eq!(state(reply), "COMPLETED", "{reply}");
    &reply["task"]["artifacts"][0]["parts"][1]["data"]
}

/// The text of a reply that started no task.
fn lesson(reply: &Value) -> String {
    assert!(reply.get("message").is_some(), "{reply}");
    text(reply)
}

fn of_parts(parts: Value) -> Value {
    let mut message = message(Value::Null);
    message["parts"] = parts;
    message
}

#[tokio::test]
async fn every_form_of_a_call_gives_the_same_result() {
    let host = Host::start(Server::new(desk())).await;
    let expected = json!({ "weight_kg": 2.0, "mode": "air" });
    let texts = [
        CALL.to_owned(),
        format!("```json\r\n{CALL}\r\n```"),
        format!("Could you run {CALL} for me?"),
        format!("Context: {{'a': {{1}}}} {{\"b\": 2}}\n\n```\n{CALL}\n```\nThanks"),
        "quote weight_kg=2 mode=air".to_owned(),
        "\u{feff} quote\r\nweight_kg=2.0\r\nmode=\"air\"\r\n".to_owned(),
        "Context: none\n\nquote mode='air' weight_kg=2\nThank you".to_owned(),
        "Please run `quote weight_kg=2 mode=“air”` now.".to_owned(),
    ];
    for text in texts {
        assert_eq!(result(&host.http.say(&text).await), &expected, "{text}");
    }

    let input = json!({ "weight_kg": "2", "mode": "air" });
    let card = host.http.get("/.well-known/agent-card.json").await.json;
    let mut stated = message(json!({ "data": input }));
    stated["metadata"] = json!({ "skill_id": "quote" });
    let typed = message(json!({ "data": input, "mediaType": card["skills"][1]["inputModes"][2] }));
    for call in [
        stated,
        typed,
        of_parts(json!([{ "text": "Here:" }, { "data": { "skill": "quote", "input": input } }])),
    ] {
        let reply = host.http.send(call).await;
        assert_eq!(result(&reply), &expected);
        assert_eq!(serde_json::from_str::<Value>(&text(&reply)).unwrap(), expected);
        assert!(
            reply["task"]["artifacts"].as_array().unwrap().len() == 1
                && reply["task"]["status"].get("message").is_none()
        );
    }
    assert_eq!(text(&host.http.say("hours").await), "nine to five");

    for example in card["skills"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|skill| skill["examples"].as_array().unwrap())
    {
        assert_eq!(
            state(&host.http.say(example.as_str().unwrap()).await),
            "COMPLETED",
            "{example}"
        );
    }
    assert!(
        card["description"]
            .as_str()
            .unwrap()
            .contains(card["skills"][1]["examples"][0].as_str().unwrap())
    );
}

#[tokio::test]
async fn a_lone_skill_needs_no_name_and_if_it_takes_one_string_plain_text_is_that() {
    let host =
        Host::start(Server::new(Skills::new("One", "").read_only("quote", "", same::<Parcel>)))
            .await;
    for part in [
        json!({ "data": { "weight_kg": 2, "mode": "sea" } }),
        json!({ "text": "weight_kg=2 mode=sea" }),
    ] {
        assert_eq!(result(&host.http.send(message(part)).await)["mode"], "sea");
    }
    assert!(
        lesson(&host.http.say("two kilos by sea").await).contains("weight_kg (number, required)")
    );

    let host =
        Host::start(Server::new(Skills::new("One", "").read_only("search", "", same::<String>)))
            .await;
    for plain in
        ["running shoes", "search", "search x=5 in French", r#"{"a": 1}"#, "E=mc2", "{\"input\": "]
    {
        assert_eq!(text(&host.http.say(plain).await), plain);
    }
    for call in ["search value=shoes", "value=shoes", r#"{"skill": "search", "input": "shoes"}"#] {
        assert_eq!(text(&host.http.say(call).await), "shoes");
    }
}

#[tokio::test]
async fn coercion_loses_nothing_and_numbers_stay_exact() {
    let host = Host::start(Server::new(desk())).await;
    let quote = async |fields: &str| {
        host.http
            .say(&format!(r#"{{"skill":"quote","input":{{"weight_kg":2,"mode":"air",{fields}}}}}"#))
            .await
    };
    for (fields, name, value) in [
        (r#""pieces":"3""#, "pieces", json!(3)),
        (r#""pieces":3.0"#, "pieces", json!(3)),
        (r#""pieces":"9007199254740993""#, "pieces", json!(9_007_199_254_740_993_u64)),
        (r#""note":"007""#, "note", json!("007")),
        (r#""note":8471"#, "note", json!("8471")),
        (r#""fragile":"true""#, "fragile", json!(true)),
    ] {
        assert_eq!(result(&quote(fields).await)[name], value);
    }
    for fields in [
        r#""pieces":2.5"#,
        r#""pieces":"007""#,
        r#""pieces":true"#,
        r#""note":1.10"#,
        r#""fragile":"yes""#,
        r#""fragile":1"#,
    ] {
        assert!(
            lesson(&quote(fields).await)
                .contains(&format!("`{}` is wrong", fields.split('"').nth(1).unwrap())),
            "{fields}"
        );
    }
}

#[tokio::test]
async fn a_wrong_try_is_told_what_is_wrong_and_given_an_example_that_runs() {
    let host = Host::start(Server::new(desk())).await;
    let tries = [
        ("What is the price of a 2 kg parcel?", "names no skill", "quote"),
        ("I need the tariff for a product", "names no skill", "search"),
        ("qoute weight_kg=2 mode=air", "names no skill", "quote"),
        (r#"{"skill": "serach", "input": {}}"#, "no skill `serach`", "search"),
        ("quote weight_kg=2", "`mode` is missing", "quote"),
        ("quote weight_kg=2 mode=rail", "`mode` is wrong", "quote"),
        ("quote weight_kg=2 mode=air peices=2", "did you mean `pieces`", "quote"),
        ("quote weight_kg=2 mode=air note=two words", "double quotes", "quote"),
        ("quote weight_kg=2 weight_kg=3 mode=air", "given twice", "quote"),
        (r#"{"skill": "quote", "weight_kg": 2, "mode": "air"}"#, "inside \"input\"", "quote"),
        (r#"{"skill": "quote", "input": {weight_kg: 2}}"#, "JSON is not valid", "quote"),
    ];
    for (attempt, cause, skill) in tries {
        let lesson = lesson(&host.http.say(attempt).await);
        let example = lesson.lines().find(|line| line.starts_with('{')).unwrap();
        assert!(
            lesson.contains(cause) && example.contains(&format!("\"{skill}\"")),
            "{attempt}: {lesson}"
        );
        assert_eq!(state(&host.http.say(example).await), "COMPLETED");
    }
    assert_eq!(host.http.get("/tasks").await.json["totalSize"], tries.len());
}

#[tokio::test]
async fn a_transcript_cannot_run_an_old_call() {
    let host = Host::start(Server::new(desk())).await;
    let book = CALL.replace("quote", "book");
    for two in [
        json!([{ "text": format!("{CALL} and {CALL}") }]),
        json!([{ "text": "hours" }, { "text": CALL }]),
    ] {
        assert!(lesson(&host.http.send(of_parts(two)).await).contains("more than one call"));
    }
    for quoted in [
        format!("Do not run {book}"),
        "Earlier: book weight_kg=2 mode=air".to_owned(),
        format!("```\n{book}\n```\nwas wrong"),
    ] {
        assert!(lesson(&host.http.say(&quoted).await).contains("has effects"), "{quoted}");
    }
    let marked = |text| {
        of_parts(json!([{ "text": book }, { "text": text, "metadata": { "is_user_input": true } }]))
    };
    assert!(lesson(&host.http.send(marked("thanks")).await).contains("names no skill"));
    assert_eq!(host.http.get("/tasks").await.json["totalSize"], 0);

    assert_eq!(text(&host.http.send(marked("hours")).await), "nine to five");
    assert_eq!(state(&host.http.say(&format!("```json\n{book}\n```")).await), "COMPLETED");
}

#[tokio::test]
async fn a_continue_url_keeps_the_input_inside_its_place() {
    let quote = || Skill::new("quote", "", Policy::read_only(), |parcel: Parcel, _| same(parcel));
    let skill = quote()
        .with_continue_url("https://example.com/book/{note}?f={fragile}&kg={weight_kg}&n={pieces}")
        .unwrap();
    let host = Host::start(Server::new(Skills::new("One", "").skill(skill))).await;
    let reply = host.http.say(r#"weight_kg=2 mode=air note="../é a&b=#""#).await;
    assert!(
        text(&reply).ends_with(" https://example.com/book/..%2F%C3%A9%20a%26b%3D%23?kg=2"),
        "{reply}"
    );
    let error = quote().with_continue_url("https://example.com/?kg={weight}").unwrap_err();
    assert!(error.to_string().contains("did you mean `weight_kg`"));
}

#[tokio::test]
async fn nothing_runs_beside_a_call_that_cannot_be_read_or_input_that_would_be_dropped() {
    let host = Host::start(Server::new(desk())).await;
    let (old, file) = (json!({ "text": "book weight_kg=900 mode=air" }), json!({ "raw": "AA==" }));
    for (beside, cause) in [
        (json!({ "text": "book weight_kg=5 mode=sea note=New York" }), "double quotes"),
        (json!({ "text": r#"{"skill": "book", "input": {"weight_kg": 5}"# }), "JSON is not valid"),
        (json!({ "data": { "skill": "book", "weight_kg": 5 } }), "inside \"input\""),
        (json!({ "data": { "note": "gently" } }), "data beside its call"),
    ] {
        assert!(
            lesson(&host.http.send(of_parts(json!([old, beside]))).await).contains(cause),
            "{cause}"
        );
    }
    for (text, cause) in [
        (
            "Context: quote weight_kg=2 mode=air\nNow quote weight_kg=50 mode=sea please",
            "double quotes",
        ),
        ("quote note=bob, weight_kg=2 mode=air", "comma"),
        ("Please run search value=shoes.", "sentence's own mark"),
        ("hours\nday: Sunday", "names no skill"),
    ] {
        assert!(lesson(&host.http.say(text).await).contains(cause), "{text}");
    }
    assert!(
        host.http
            .send(of_parts(json!([old, file])))
            .await
            .to_string()
            .contains("CONTENT_TYPE_NOT_SUPPORTED")
    );
    assert_eq!(host.http.get("/tasks").await.json["totalSize"], 0);

    let name_then_data =
        of_parts(json!([{ "text": "quote" }, { "data": { "weight_kg": 2, "mode": "sea" } }]));
    assert_eq!(result(&host.http.send(name_then_data).await)["mode"], "sea");
}

#[tokio::test]
async fn a_broken_call_is_not_taken_for_the_one_string_of_a_skill_with_effects() {
    let host =
        Host::start(Server::new(Skills::new("One", "").with_effects("note", "", same::<String>)))
            .await;
    for broken in [
        r#"{"skill":"note","arguments":{"value":"hi"}}"#,
        "note txt=hi",
        "note",
        "{\n \"skill\":\"note\",\"input\":\"hi\",\n}",
    ] {
        assert!(lesson(&host.http.say(broken).await).contains("Send a message like"), "{broken}");
    }
    assert_eq!(text(&host.http.say("note to self: E=mc2").await), "note to self: E=mc2");
}

#[tokio::test]
async fn two_numbers_that_one_double_stands_for_are_both_taken() {
    let host =
        Host::start(Server::new(Skills::new("One", "").read_only("pair", "", same::<Vec<f64>>)))
            .await;
    let reply = host.http.say(r#"{"value": [0.1, "0.10000000000000000001"]}"#).await;
    assert_eq!(*result(&reply), json!([0.1, 0.1]));
}
